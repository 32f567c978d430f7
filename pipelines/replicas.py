"""A pool of actors that each hold a model, and work through units."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from pipelines.placement import Placement
from pipelines.tries import TRIES

Unit = TypeVar("Unit")


class Replica:
    """An actor. It builds its worker on first use: an error in a constructor would reach the driver as a dead actor."""

    def __init__(self, kind: type, arguments: Sequence[Any], placement: Placement) -> None:
        self.build, self.placement, self.lock = partial(kind, *arguments), placement, threading.Lock()
        self.worker: Any = None

    def work(self, task: Any) -> Any:
        with self.lock:
            if self.worker is None:
                self.placement.use_cores()
                self.worker = self.build()
        return self.worker.work(task)


def work_through(
    units: Iterable[Unit],
    task: Callable[[Unit], Any],
    kind: type,
    arguments: Sequence[Any],
    placement: Placement,
    at_once: int = 1,
) -> Iterator[tuple[Unit, Any]]:
    """Yields each unit with the result of `kind(*arguments).work(task(unit))`, in the order in which they finish.

    Each replica works on `at_once` units, in as many threads.
    """
    import ray

    # A replica may lose any number of spot nodes. It is a unit that keeps killing it that ends the run.
    options = {"max_restarts": -1, "max_task_retries": TRIES - 1, "max_concurrency": at_once}
    actor: Any = ray.remote(Replica).options(**options, **placement.ray_options)
    replicas: list[Any] = [actor.remote(kind, arguments, placement) for _ in range(placement.replicas)]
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
