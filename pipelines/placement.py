"""How many replicas a stage gets, and of what size. Ray would wait for ever on a request that cannot be met."""

import logging
import math
import os
import platform
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from conv_attn.errors import UserError
from conv_attn.runs.settings import Resources
from conv_attn.wording import plural
from pipelines.cluster import NODE_ID, started_here

log = logging.getLogger(__name__)

SCALING_POLICY = "RAY_DATA_CLUSTER_AUTOSCALER"


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int = 0
    memory: float = float("inf")
    useless: tuple[str, str] | None = None
    """The node's id and the reason, if Ray counts GPUs there that torch cannot use. They are not among `gpus`."""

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
    sharing: int = 1
    """How many replicas share each GPU."""
    barred: tuple[str, ...] = ()
    """Nodes on whose GPUs no replica may land."""

    @property
    def device(self) -> str:
        return "cpu" if self.cores else "cuda"

    @property
    def ray_options(self) -> dict[str, Any]:
        # Ray counts in ten-thousandths, and shares that it rounded up would not fit.
        gpus = 0 if self.cores else 1000 * self.gpus // self.sharing / 1000
        return {"num_cpus": self.cores, "num_gpus": gpus} | _keeping_off(self.barred)

    def use_cores(self) -> None:
        """Called in the worker."""
        import torch

        torch.set_num_threads(max(1, self.cores))

    def __str__(self) -> str:
        each = plural(self.cores, "core") if self.cores else plural(self.gpus, "GPU")
        return plural(self.replicas, "replica") + (f", {self.sharing} a GPU" if self.sharing > 1 else f" of {each}")


def cluster_nodes() -> list[Node]:
    """All that the cluster can ever give: its autoscaler's limits if they are known, or else its live nodes."""
    import ray

    up = {node["NodeID"]: Node.of(node["Resources"]) for node in ray.nodes() if node["Alive"]}
    # Ray's autoscalers do not report their limits, but `ray up` leaves its file on the head, where jobs run.
    path = Path.home() / "ray_bootstrap_config.yaml"
    config = YAML(typ="safe", pure=True).load(path) if path.exists() and not started_here() else None
    declared = nodes_of(config or {})
    # A file that offers less than is up does not know its nodes: that of `provider: local` lists no resources at all.
    if declared and all(have >= need for have, need in zip(_totals(declared), _totals(up.values()), strict=True)):
        return declared
    for node, reason in useless_gpus([node for node in up if up[node].gpus]).items():
        up[node] = replace(up[node], gpus=0, useless=(node, reason))
    return list(up.values())


def _totals(nodes: Collection[Node]) -> tuple[int, int]:
    return sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)


def _keeping_off(nodes: Sequence[str]) -> dict[str, dict[str, str]]:
    return {"label_selector": {NODE_ID: f"!in({','.join(nodes)})"}} if nodes else {}


def nodes_of(config: Mapping[str, Any]) -> list[Node]:
    """Of a cluster file, with the resources that `ray up` has filled in."""
    kinds, most = config.get("available_node_types", {}), config.get("max_workers", 0)
    workers = [
        Node.of(kind.get("resources", {})) for kind in kinds.values() for _ in range(kind.get("max_workers", most))
    ]
    # If the overall limit is lower than their sum, GPUs must not be the ones that are overlooked.
    workers = sorted(workers, key=lambda node: -node.gpus)[:most]
    return [Node.of(kinds[config["head_node_type"]].get("resources", {})), *workers] if workers else []


def beside_readers(placement: Placement, nodes: Sequence[Node], replica_bytes: float) -> dict[str, Any]:
    """Ray's options for the actors of a scan.

    If they reserved cores, they could leave none for the tasks that feed them, and the job would hang. So on CPUs
    they reserve memory, which spreads them over the nodes, and they keep off a head that offers no cores.
    """
    import ray

    if not placement.cores:
        return placement.ray_options
    barred = [node["NodeID"] for node in ray.nodes() if node["Alive"] and not node["Resources"].get("CPU")]
    options = {"num_cpus": 0, "memory": int(min(replica_bytes, max(node.memory for node in nodes if node.cpus) / 2))}
    return options | _keeping_off(barred)


@contextmanager
def scaling_within(dataset: Any, cpus: int, gpus: int) -> Iterator[None]:
    """While the dataset runs, it asks for no node beyond these limits.

    Ray Data's default policy doubles whatever is in full use, limits or not, and would start GPU nodes that get no
    work. Its second one keeps to them.
    """
    options = dataset.context.execution_options
    options.resource_limits = options.resource_limits.copy(cpu=cpus, gpu=gpus)
    before = os.environ.get(SCALING_POLICY)
    os.environ[SCALING_POLICY] = before or "V2"
    try:
        yield
    finally:
        if not before:
            del os.environ[SCALING_POLICY]


def place(
    stage: str,
    asked: Resources,
    nodes: Sequence[Node],
    units: int,
    replica_bytes: float,
    gpus_each: int = 1,
    shares: tuple[int, int] = (1, 1),
) -> Placement:
    """As many replicas as the GPUs allow, or without GPUs the cores and memory; never more than there are units.

    `shares` is how many replicas a GPU takes by default, and at most.
    """
    all_cores, all_gpus = _totals(nodes)
    gpus = all_gpus if asked.gpus is None else asked.gpus
    useless = dict(node.useless for node in nodes if node.useless)
    why_not = "; ".join(dict.fromkeys(useless.values()))
    if gpus > all_gpus and useless:
        raise UserError(f"{stage} asks for {plural(gpus, 'GPU')}, and can use {all_gpus}: {why_not}. Lower --gpus.")
    if useless and asked.gpus is None:
        where = f"leaves out the GPUs of {plural(len(useless), 'node')}" if gpus else "runs on CPUs"
        log.warning("%s %s: %s.", stage, where, why_not)
    if gpus > all_gpus:
        raise UserError(
            f"{stage} asks for {plural(gpus, 'GPU')}, and the cluster can give {all_gpus}. Lower --gpus, or add GPUs. "
            "Only the autoscaler of `ray up` is waited for; under another, start the GPU nodes first."
        )
    on_gpus = min(gpus // gpus_each, sum(node.gpus // gpus_each for node in nodes))
    if gpus_each > 1 and not on_gpus:
        most = min(gpus, max((node.gpus for node in nodes), default=0))
        raise UserError(
            f"{stage} asks for {gpus_each} GPUs a replica, and can have {most} on one node. Lower --gpus-per-replica."
        )
    if not (gpus or all_cores):
        raise UserError(f"{stage} needs a CPU, and the cluster offers none. Add a worker node.")
    if asked.replicas and asked.replicas > (possible := on_gpus * shares[1] or all_cores):
        each = "core" if not gpus else "GPU" if gpus_each == 1 else f"{gpus_each} GPUs of a node"
        raise UserError(
            f"{stage} asks for {asked.replicas} replicas, and the cluster can give {possible}, "
            f"{shares[1] if gpus and shares[1] > 1 else 'one'} for each {each}. Lower --replicas, or leave it out."
        )
    if gpus:
        # Ray may spread shares over more GPUs than --gpus allows, or pack an uneven number onto fewer than there are.
        each_gpu = max(1, min(shares[0], units // on_gpus)) if gpus == all_gpus else 1
        replicas = max(1, min(asked.replicas or on_gpus * each_gpu, units))
        return Placement(replicas, 0, gpus_each, sharing=math.ceil(replicas / on_gpus), barred=tuple(useless))

    if asked.gpus is None and not (useless or started_here()):
        log.warning(
            "%s runs on CPUs, since the cluster shows no GPU. --gpus 0 says so, and --gpus 1 forbids it.", stage
        )
    fitting = sum(int(min(node.cpus, node.memory / replica_bytes)) for node in nodes)
    replicas = max(1, min(asked.replicas or fitting, units))
    sizes = range(1, max(node.cpus for node in nodes) + 1)
    return Placement(replicas, max(size for size in sizes if sum(node.cpus // size for node in nodes) >= replicas))


def check_has_cpu(nodes: Sequence[Node], stage: str, purpose: str) -> None:
    """Ray Data's tasks would wait for one for ever."""
    if not any(node.cpus for node in nodes):
        raise UserError(f"{stage} needs a CPU to {purpose}, and the cluster offers none. Add a worker node.")


def useless_gpus(nodes: Sequence[str]) -> dict[str, str]:
    """Takes the ids of nodes with GPUs. Gives the reason for each on which CUDA does not work."""
    import ray

    if started_here():
        return {node: reason for node in nodes if (reason := why_no_cuda())}
    # The task reserves no GPU, so it does not wait for one, and its process ends, so it keeps none.
    ask = ray.remote(num_cpus=0, max_calls=1)(why_no_cuda)
    answers = {node: ask.options(label_selector={NODE_ID: node}).remote() for node in nodes}
    reasons = {}
    for node, answer in answers.items():
        try:
            if reason := ray.get(answer):
                reasons[node] = reason
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.TaskUnschedulableError):
            reasons[node] = "a node was lost while it was asked about its GPUs"
    return reasons


def why_no_cuda() -> str | None:
    """Ray counts Apple's and Intel's GPUs too, and never asks torch."""
    import torch

    if torch.cuda.is_available():
        return None
    if platform.system() == "Darwin":
        return "Ray counts Apple's GPU, but conv-attn uses only CUDA, and not MPS"
    if not torch.backends.cuda.is_built():
        return f"Ray counts a GPU, but torch {torch.__version__} was built without CUDA"
    return f"Ray counts a GPU, but torch {torch.__version__} finds none for CUDA (its driver may be too old)"
