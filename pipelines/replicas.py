"""A pool of actors that each hold a model, and work through units."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from pipelines.placement import Placement

log = logging.getLogger(__name__)

Unit = TypeVar("Unit")

RESTARTS = 2
QUIET_SECONDS = 120


def work_through(
    units: Iterable[Unit], task: Callable[[Unit], Any], kind: type, arguments: Sequence[Any], placement: Placement
) -> Iterator[tuple[Unit, Any]]:
    """Yields each unit with the result of `kind(*arguments).work(task(unit))`, in the order in which they finish.

    `kind` should load its model on first use: an error in its constructor would reach the driver only as a dead actor.
    """
    import ray

    actor: Any = ray.remote(kind).options(max_restarts=RESTARTS, max_task_retries=RESTARTS, **placement.ray_options)
    replicas: list[Any] = [actor.remote(*arguments) for _ in range(placement.replicas)]
    queue, busy = deque(units), {}

    def employ(replica: Any) -> None:
        if queue:
            unit = queue.popleft()
            busy[replica.work.remote(task(unit))] = replica, unit
        else:
            # On a shared cluster, another of our replicas may be waiting for these very cores.
            ray.kill(replica)

    try:
        for replica in replicas:
            employ(replica)
        while busy:
            finished, _ = ray.wait(list(busy), timeout=QUIET_SECONDS)
            if not finished:
                log.info("%d units are in flight, or waiting for the cluster or the model.", len(busy))
            for reference in finished:
                replica, unit = busy.pop(reference)
                result = ray.get(reference)
                employ(replica)
                yield unit, result
    finally:
        for replica in replicas:
            ray.kill(replica)
