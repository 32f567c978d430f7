"""Work on all units of a run, in batches that each commit a file, so that it can be spread and resumed."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from conv_attn.io.threads import in_threads
from conv_attn.runs.folder import Folder

log = logging.getLogger(__name__)

BATCHES, MOST_A_BATCH = 32, 100
_PART = re.compile(r"[0-9a-f]{12}-\d+-of-\d+\.parquet")

Item = TypeVar("Item")
Spread = Callable[[str, Callable[[Any], None], Sequence[Any]], None]
"""Takes a label for the progress, and calls the function with each of the items, wherever it likes."""
Work = Callable[[Sequence[Item], Counter[str]], Iterable[pa.Table]]
"""Gives one or more tables for a batch, and may count things on the way."""


def here(_label: str, work: Callable[[Any], None], items: Sequence[Any]) -> None:
    """A `Spread` that needs no Ray."""
    for item in items:
        work(item)


@dataclass(frozen=True)
class Parts:
    folder: Folder
    names: list[str]

    @classmethod
    def make(
        cls, label: str, folder: Folder, plan: str, work: Work[Item], items: Sequence[Item], spread: Spread
    ) -> "Parts":
        """`plan` is a digest of all that they depend on. The parts of any other plan are deleted."""
        size = max(1, min(MOST_A_BATCH, len(items) // BATCHES))
        batches = [items[start : start + size] for start in range(0, len(items), size)] or [items]
        names = [f"{plan[:12]}-{number:05}-of-{len(batches):05}.parquet" for number in range(len(batches))]
        folder.sweep("")
        present = set(filter(_PART.fullmatch, folder.names("")))
        for name in present - set(names):
            folder.delete(name)
        left = [(name, batch) for name, batch in zip(names, batches, strict=True) if name not in present]
        if len(left) < len(names):
            log.info("%s: resuming; %d of %d are done.", label, len(names) - len(left), len(names))
        if left:
            spread(label, partial(_commit, folder, work), left)
        return cls(folder, names)

    def tables(self) -> Iterator[pa.Table]:
        for name in self.names:
            yield from self.folder.read_parts(name)

    def counts(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for counts in in_threads(self.folder.read_footer, self.names):
            total.update(counts)
        return total

    def delete(self) -> None:
        for name in self.names:
            self.folder.delete(name)
        with suppress(OSError):
            Path(self.folder.root).rmdir()


def _commit(folder: Folder, work: Work[Item], part: tuple[str, Sequence[Item]]) -> None:
    counts: Counter[str] = Counter()
    folder.write_parts(part[0], work(part[1], counts), counts)
