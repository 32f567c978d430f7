"""Numbered files that are only ever added to. They hold what cannot be computed again, so each has a spare copy."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from conv_attn.errors import UserError
from conv_attn.runs.run import RunFolder

log = logging.getLogger(__name__)

GIVEN_UP = ".lost"


@dataclass(frozen=True)
class Journal:
    run: RunFolder
    subfolder: str
    """Of `audit`."""

    def __len__(self) -> int:
        names = (name for place in self._places for name in self.run.names(place))
        # A copy of a run without its whole audit folder starts afresh.
        recorded = self._recorded.get(self.subfolder, 0) if self.run.exists("audit") else 0
        return max([recorded, *(int(name[:6]) for name in names if name[:6].isdigit())])

    def __iter__(self) -> Iterator[pa.Table]:
        return (table for _, table, _ in self._files())

    def append(self, table: pa.Table) -> None:
        length = len(self) + 1
        for place in self._places:
            self.run.write_table(f"{place}/{length:06}.parquet", table)
        self._record_length(length)

    def mend(self) -> None:
        """Writes each copy that is missing or damaged from the other. For the command that holds the folder's lock."""
        for name, table, unreadable in self._files():
            for place in unreadable:
                self.run.write_table(f"{place}/{name}", table)
        self._record_length(len(self))

    @property
    def _recorded(self) -> dict[str, int]:
        """In run.json, or the loss of both copies of the last file would not show."""
        return self.run.stages().get("audit", {}).get("journals", {})

    def _record_length(self, length: int) -> None:
        if length and (record := self.run.stages().get("audit")):
            self.run.record("audit", record | {"journals": record.get("journals", {}) | {self.subfolder: length}})

    @property
    def _places(self) -> tuple[str, str]:
        return self.subfolder, self.subfolder.replace("/", "/spare/", 1)

    def _files(self) -> Iterator[tuple[str, pa.Table, list[str]]]:
        """Each with the places whose copy could not be read."""
        for name in (f"{number:06}.parquet" for number in range(1, len(self) + 1)):
            tables, path = {}, self.run.path(f"{self.subfolder}/{name}")
            for place in self._places:
                with suppress(UserError):
                    tables[place] = self.run.read_table(f"{place}/{name}")
            if not tables and self.run.exists(f"{self.subfolder}/{name}{GIVEN_UP}"):
                continue
            if not tables:
                raise UserError(
                    f"{path} is missing or damaged, and so is its spare copy. It cannot be computed again: restore it "
                    f"from a backup. If there is none, put an empty file {name}{GIVEN_UP} beside it, and repeat the "
                    "`audit` command that made it, with the same file of labels."
                )
            first, *others = tables.values()
            if not all(map(first.equals, others)):
                spare = self.run.path(f"{self._places[1]}/{name}")
                raise UserError(f"{path} and {spare} differ, so one is damaged. Copy the sound one over the other.")
            if self.subfolder not in tables:
                _warn_once(path)
            yield name, first, [place for place in self._places if place not in tables]


@cache
def _warn_once(path: str) -> None:
    log.warning("%s is missing or damaged, so its spare copy is read. `audit` restores it.", path)
