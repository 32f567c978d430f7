"""Many small reads at once, since each one waits for S3 far longer than it computes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int = 16) -> Iterator[Result]:
    """As `map`. Unlike an executor's, it runs only a few items ahead, so that its memory is bounded."""
    with ThreadPoolExecutor(threads) as pool:
        started: deque[Future[Result]] = deque()
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) >= threads:
                yield started.popleft().result()
        yield from (one.result() for one in started)
