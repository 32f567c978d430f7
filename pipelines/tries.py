"""Admits shards to a scan, counts the tries at each, and keeps the pace of their downloads.

Ray Data retries a task whose worker died for ever, and reads ahead until the object store is full. So each step first
asks this actor, which lives on the driver's node and outlasts the workers.
"""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from conv_attn.errors import LostWorkError, UserError, WriteError, first_line
from conv_attn.warc.pace import Pace
from conv_attn.warc.shards import Shard
from conv_attn.warc.stream import DamagedShardError

log = logging.getLogger(__name__)

TRIES = 3


class Tries:
    def __init__(self, shards: Sequence[Shard], in_flight: int, pace: Pace | None = None) -> None:
        self.shards, self.room = shards, asyncio.Semaphore(in_flight)
        self.pace = pace or Pace()
        self.admitted = 0
        self.left: set[int] = set()
        self.unfinished: Counter[tuple[int, str]] = Counter()
        self.causes: dict[tuple[int, str], str] = {}

    async def admit(self, index: int) -> None:
        """Returns once there is room for the shard. They are admitted in order."""
        while self.admitted <= index:
            await self.room.acquire()
            self.admitted += 1

    async def begin(self, index: int, step: str) -> Shard | str:
        """The shard, or why it is set aside."""
        if self.unfinished[index, step] >= TRIES:
            return f"{step} it failed {TRIES} times ({self.causes[index, step]})"
        self.unfinished[index, step] += 1
        self.causes[index, step] = "its worker died"
        return self.shards[index]

    async def end(self, index: int, step: str, failure: str | None = None) -> None:
        """A step that ended well may be run again if its output is lost with a node. That starts a new count."""
        if failure:
            self.causes[index, step] = failure
        else:
            del self.unfinished[index, step]
            self.causes.pop((index, step), None)

    async def leave(self, index: int) -> None:
        if index not in self.left:
            self.left.add(index)
            self.room.release()

    async def paced(self, method: str, *arguments: object) -> object:
        return getattr(self.pace, method)(*arguments)


class SharedPace:
    """The actor's `Pace`, as a worker or the driver sees it."""

    def __init__(self, tries: Any, timeout: float | None = None) -> None:
        self.tries, self.timeout = tries, timeout

    def __getattr__(self, method: str) -> Any:
        import ray

        return lambda *arguments: ray.get(self.tries.paced.remote(method, *arguments), timeout=self.timeout)


def attempt(tries: Any, index: int, step: str, work: Callable[[Shard], Any], *, afresh: bool = False) -> Any:
    """In a worker: `work`'s result, or the error that ends the shard or the run. Ray Data would bury a raised one.

    With `afresh`, an unexpected error ends the process, and Ray makes the next try in a new one.
    """
    import ray

    while isinstance(shard := ray.get(tries.begin.remote(index, step)), Shard):
        try:
            result = work(shard)
        except (DamagedShardError, UserError, WriteError) as error:
            # A download has had its own retries, damage stays damage, and a full disk would fail every shard.
            result = error
        except Exception as error:
            log.exception("%s %s failed.", step, shard.location)
            kind = "" if isinstance(error, LostWorkError) else f"{type(error).__name__}: "
            ray.get(tries.end.remote(index, step, kind + first_line(error)))
            if afresh and kind:
                os._exit(1)
            continue
        ray.get(tries.end.remote(index, step))
        return result
    return DamagedShardError(shard)
