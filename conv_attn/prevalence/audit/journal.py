"""Numbered files that are only ever added to. They hold what cannot be computed again, so each has a spare copy."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from conv_attn.errors import UserError
from conv_attn.runs.folder import Folder

log = logging.getLogger(__name__)

GIVEN_UP = ".lost"


@dataclass(frozen=True)
class Journal:
    run: Folder
    subfolder: str
    """Of `audit`."""

    def __len__(self) -> int:
        names = (name for place in self._places for name in self.run.names(place))
        return max((int(name[:6]) for name in names if name[:6].isdigit()), default=0)

    def __iter__(self) -> Iterator[pa.Table]:
        return (self._read(name)[0] for name in self._names())

    def append(self, table: pa.Table) -> None:
        name = f"{len(self) + 1:06}.parquet"
        for place in self._places:
            self.run.write_table(f"{place}/{name}", table)

    def mend(self) -> None:
        """Writes each copy that is missing or damaged from the other. For the command that holds the folder's lock."""
        for name in self._names():
            table, unreadable = self._read(name)
            for place in unreadable:
                self.run.write_table(f"{place}/{name}", table)

    @property
    def _places(self) -> tuple[str, str]:
        return self.subfolder, self.subfolder.replace("/", "/spare/", 1)

    def _names(self) -> list[str]:
        present = set(self.run.names(self.subfolder))
        names = (f"{number:06}.parquet" for number in range(1, len(self) + 1))
        return [name for name in names if name + GIVEN_UP not in present]

    def _read(self, name: str) -> tuple[pa.Table, list[str]]:
        """With the places whose copy could not be read."""
        tables, path = {}, self.run.path(f"{self.subfolder}/{name}")
        for place in self._places:
            with suppress(UserError):
                tables[place] = self.run.read_table(f"{place}/{name}")
        if not tables:
            raise UserError(
                f"{path} is missing or damaged, and so is its spare copy. It cannot be computed again: restore it "
                f"from a backup. If there is none, put an empty file {name}{GIVEN_UP} beside it, and repeat the "
                "`audit` command that made it, with the same file of labels."
            )
        if self.subfolder not in tables:
            _warn_once(path)
        return next(iter(tables.values())), [place for place in self._places if place not in tables]


@cache
def _warn_once(path: str) -> None:
    log.warning("%s is missing or damaged, so its spare copy is read. `audit` restores it.", path)
