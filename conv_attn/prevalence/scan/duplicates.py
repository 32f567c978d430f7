"""Deduplication's files, and the steps between them.

    pages' keys -> one file a partition of the keys -> one file a shard: its duplicates, and the tally of the rest

Which pages are duplicates depends on all shards. So each file is marked with its plan, and a run that grows makes them
anew. The partitions go once the shards' files are there.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from conv_attn.errors import UserError
from conv_attn.io.hashing import digest, file_name
from conv_attn.prevalence.audit.sampling import id_numbers
from conv_attn.prevalence.results import Counts, ShardSums
from conv_attn.prevalence.scan.files import shard_set, unit_name
from conv_attn.prevalence.scan.keys import BANDS, later_copies
from conv_attn.prevalence.scan.strata import TALLIED, tally
from conv_attn.runs.footers import Footers
from conv_attn.runs.run import RunFolder

DUPLICATES, PARTITIONS = "crawl/duplicates", "crawl/partitions"
KEYS_A_TASK = 4_000_000
"""About 100 MB."""
COPIES = pa.schema({"shard": pa.int32(), "row": pa.int32()})


def duplicate_ids(run: RunFolder, shard: str) -> list[str]:
    return list(run.read_table(_shard_file(shard))["id"].to_pylist())


def survivors(run: RunFolder, shards: Sequence[Counts]) -> list[ShardSums]:
    """Each shard's tally without its duplicates. For the command that holds the folder's lock."""
    tallies = {one["shard"]: one for one in Footers(run, DUPLICATES).save()}
    if missing := [shard["shard"] for shard in shards if shard["shard"] not in tallies]:
        raise UserError(f"{run.path(_shard_file(missing[0]))} is missing. Run the scan again to make it.")
    return [tallies[shard["shard"]] for shard in shards]


def _shard_file(shard: str) -> str:
    return f"{DUPLICATES}/{file_name(shard)}.parquet"


@dataclass(frozen=True)
class Plan:
    """Small enough to send to every task. Shards are known by their place in `shards`."""

    run: RunFolder
    method: str
    threshold: float
    shards: list[str]
    name: str
    partitions: int
    shards_a_batch: int

    @classmethod
    def of(cls, run: RunFolder, shards: Sequence[Counts], method: str, threshold: float) -> Plan:
        keys = sum(shard["pages"] for shard in shards) * (1 + BANDS * (method == "near"))
        tasks = max(1, math.ceil(keys / KEYS_A_TASK))
        names = [shard["shard"] for shard in shards]
        return cls(
            run, method, threshold, names, digest(method, threshold, shard_set(shards)), tasks, len(names) // tasks or 1
        )

    @property
    def batches(self) -> int:
        return math.ceil(len(self.shards) / self.shards_a_batch)

    def pending_batches(self) -> list[int]:
        done = {one["shard"] for one in Footers(self.run, DUPLICATES).read() if one["plan"] == self.name}
        return [batch for batch in range(self.batches) if any(self.shards[n] not in done for n in self._members(batch))]

    def pending_partitions(self) -> list[int]:
        present = {f"{PARTITIONS}/{name}" for name in self.run.names(PARTITIONS)}
        return [number for number in range(self.partitions) if self._partition_file(number) not in present]

    def read_keys(self, batch: int, partitions: list[int]) -> pa.Table:
        """`group, key, order, shard, row` for the batch's keys that lie in those partitions."""
        tables = []
        for number in self._members(batch):
            near = ["near_keys"] if self.method == "near" else []
            pages = self.run.read_table(unit_name(self.shards[number]), ["id", "exact_key", *near])
            keys, rows = [pages["exact_key"].to_numpy()], [np.arange(len(pages), dtype=np.int32)]
            if near:
                keys.append(pc.list_flatten(pages["near_keys"]).to_numpy())
                rows.append(np.repeat(rows[0], BANDS))
            key, row = np.concatenate(keys), np.concatenate(rows)
            # The high bits, since those of a product are the better mixed.
            group = ((key >> np.uint64(32)) % np.uint64(self.partitions)).astype(np.int32)
            columns = {"group": group, "key": key, "order": id_numbers(pages["id"])[row], "row": row}
            table = pa.table(columns | {"shard": np.full(len(key), number, np.int32)})
            tables.append(table.filter(np.isin(group, partitions)))
        return pa.concat_tables(tables)

    def commit_partition(self, partition: int, keys: pa.Table) -> None:
        self.run.write_table(self._partition_file(partition), later_copies(keys))

    def read_copies(self, partition: int, batches: list[int]) -> pa.Table:
        """`group, shard, row` for the partition's duplicates that lie in those batches."""
        copies = self.run.read_table(self._partition_file(partition))
        group = copies["shard"].to_numpy() // self.shards_a_batch
        return copies.append_column("group", pa.array(group, pa.int32())).filter(np.isin(group, batches))

    def commit_batch(self, batch: int, copies: pa.Table) -> None:
        shard, row = (copies[name].to_numpy() for name in COPIES.names)
        for number in self._members(batch):
            name = self.shards[number]
            pages = self.run.read_table(unit_name(name), ["id", *TALLIED])
            is_copy = np.zeros(len(pages), bool)
            is_copy[row[shard == number]] = True
            counts = {**tally(pages.filter(~is_copy), self.threshold), "shard": name, "plan": self.name}
            self.run.write_table(_shard_file(name), pages.select(["id"]).filter(is_copy), counts)

    def delete_partitions(self) -> None:
        for name in self.run.names(PARTITIONS, ".parquet"):
            self.run.delete(f"{PARTITIONS}/{name}")

    def _members(self, batch: int) -> range:
        return range(len(self.shards))[batch * self.shards_a_batch :][: self.shards_a_batch]

    def _partition_file(self, number: int) -> str:
        return f"{PARTITIONS}/{self.name}-{number:06}-of-{self.partitions:06}.parquet"
