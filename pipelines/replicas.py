"""A pool of actors that each hold a model, and work through units."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from pipelines.placement import Placement
from pipelines.tries import TRIES

Unit = TypeVar("Unit")


def work_through(
    units: Iterable[Unit],
    task: Callable[[Unit], Any],
    kind: type,
    arguments: Sequence[Any],
    placement: Placement,
    at_once: int = 1,
) -> Iterator[tuple[Unit, Any]]:
    """Yields each unit with the result of `kind(*arguments).work(task(unit))`, in the order in which they finish.

    `kind` should load its model on first use: an error in its constructor would reach the driver only as a dead actor.
    Each replica works on `at_once` units, in as many threads.
    """
    import ray

    # A replica may lose any number of spot nodes. It is a unit that keeps killing it that ends the run.
    options = {"max_restarts": -1, "max_task_retries": TRIES - 1, "max_concurrency": at_once}
    actor: Any = ray.remote(kind).options(**options, **placement.ray_options)
    replicas: list[Any] = [actor.remote(*arguments) for _ in range(placement.replicas)]
    queue = deque(units)
    busy: dict[Any, tuple[Any, Unit]] = {}

    def employ(replica: Any) -> None:
        if queue:
            unit = queue.popleft()
            busy[replica.work.remote(task(unit))] = replica, unit
        elif all(other is not replica for other, _ in busy.values()):
            # On a shared cluster, another of our replicas may be waiting for these very cores.
            ray.kill(replica)

    try:
        for replica in replicas * at_once:
            employ(replica)
        while busy:
            finished, _ = ray.wait(list(busy))
            for reference in finished:
                replica, unit = busy.pop(reference)
                result = ray.get(reference)
                employ(replica)
                yield unit, result
    finally:
        for replica in replicas:
            ray.kill(replica)
