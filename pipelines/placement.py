"""How many replicas a stage gets, and of what size. Ray would wait for ever on a request that cannot be met."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from conv_attn.errors import UserError
from conv_attn.settings import Resources

UNLIMITED_NODES = 1000


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int = 0
    memory: float = float("inf")

    @classmethod
    def of(cls, resources: Mapping[str, float]) -> "Node":
        return cls(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), resources.get("memory") or float("inf"))


@dataclass(frozen=True)
class Placement:
    replicas: int
    cores: int
    """For each replica; 0 if it has GPUs instead."""
    gpus: int = 1
    """For each replica that has no cores."""

    @property
    def device(self) -> str:
        return "cpu" if self.cores else "cuda"

    @property
    def ray_options(self) -> dict[str, int]:
        return {"num_cpus": self.cores, "num_gpus": 0 if self.cores else self.gpus}

    def use_cores(self) -> None:
        """Called in the worker."""
        import torch

        torch.set_num_threads(max(1, self.cores))

    def __str__(self) -> str:
        each = _count(self.cores, "core") if self.cores else _count(self.gpus, "GPU")
        return f"{_count(self.replicas, 'replica')} of {each}"


def cluster_nodes() -> list[Node]:
    """All that the cluster can ever give: its autoscaler's limits if it has one, or else its live nodes."""
    import ray

    # Ray has no public call for the autoscaler's limits. Ray Data reads them in the same way.
    config = ray._private.state.state.get_cluster_config()
    groups = config.node_group_configs if config else []
    possible = [
        Node.of(group.resources)
        for group in groups
        for _ in range(UNLIMITED_NODES if group.max_count < 0 else group.max_count)
    ]
    return possible or [Node.of(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def place(
    stage: str, asked: Resources, nodes: Sequence[Node], units: int, replica_bytes: float, gpus_each: int = 1
) -> Placement:
    """As many replicas as the GPUs allow, or without GPUs the cores and memory; never more than there are units."""
    all_gpus, all_cores = sum(node.gpus for node in nodes), sum(node.cpus for node in nodes)
    gpus = all_gpus if asked.gpus is None else asked.gpus
    if gpus > all_gpus:
        raise UserError(
            f"{stage} asks for {_count(gpus, 'GPU')}, and the cluster can give {all_gpus}. Lower --gpus, or add GPUs."
        )
    on_gpus = min(gpus // gpus_each, sum(node.gpus // gpus_each for node in nodes))
    if gpus_each > 1 and not on_gpus:
        most = min(gpus, max((node.gpus for node in nodes), default=0))
        raise UserError(
            f"{stage} asks for {gpus_each} GPUs a replica, and can have {most} on one node. Lower --gpus-per-replica."
        )
    if not (gpus or all_cores):
        raise UserError(f"{stage} needs a CPU, and the cluster offers none. Add a worker node.")
    if asked.replicas and asked.replicas > (on_gpus or all_cores):
        each = "core" if not gpus else "GPU" if gpus_each == 1 else f"{gpus_each} GPUs of a node"
        raise UserError(
            f"{stage} asks for {asked.replicas} replicas, and the cluster can give {on_gpus or all_cores}, "
            f"one for each {each}. Lower --replicas, or leave it out."
        )
    if gpus:
        return Placement(max(1, min(asked.replicas or on_gpus, units)), cores=0, gpus=gpus_each)

    fitting = sum(int(min(node.cpus, node.memory / replica_bytes)) for node in nodes)
    replicas = max(1, min(asked.replicas or fitting, units))
    sizes = range(1, max(node.cpus for node in nodes) + 1)
    return Placement(replicas, max(size for size in sizes if sum(node.cpus // size for node in nodes) >= replicas))


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number > 1)}"
