"""Summaries for which rows of all shards must meet: the share in each group of `--by`, and ids that repeat.

shards -> rows with a value -> a shuffle by that value -> one file a partition, with its summary in its footer
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import polars as pl
import pyarrow as pa

from conv_attn.corpus.columns import find
from conv_attn.io.hashing import digest
from conv_attn.io.threads import in_threads
from conv_attn.prevalence.counted import page_share
from conv_attn.prevalence.intervals import Read
from conv_attn.prevalence.results import Counts, Group, Groups, RepeatedIds, Share
from conv_attn.prevalence.scan.files import dropped_name, shard_set, unit_name
from conv_attn.prevalence.settings import ScanSettings
from conv_attn.rows.columns import HOST, Columns
from conv_attn.runs.run import RunFolder
from conv_attn.warc.extract import host

GROUPS, IDS = "crawl/groups", "crawl/repeated-ids"
ROWS_A_TASK = 1_000_000
LARGEST = 20
GROUP = pl.Schema(
    {"by": pl.String, "group": pl.String, "pages": pl.Int64, "hits": pl.Int64}
    | {name: pl.String if name == "assumption" else pl.Float64 for name in Share.__annotations__}
)


@dataclass(frozen=True)
class Regrouping:
    """Small enough to send to every task."""

    subfolder: ClassVar[str]
    run: RunFolder
    shards: list[str]
    partitions: int
    name: str
    """Identifies all that its files depend on."""

    @property
    def batches(self) -> int:
        return min(self.partitions, len(self.shards))

    @property
    def files(self) -> list[str]:
        return [f"{self.name}-{number:06}.parquet" for number in range(self.partitions)]

    def pending(self) -> list[int]:
        present = set(self.run.names(self.subfolder))
        return [number for number, name in enumerate(self.files) if name not in present]

    def read(self, batch: int, partitions: list[int]) -> pa.Table:
        """The batch's rows that lie in those partitions, with the partition as `group`."""
        numbers = range(batch, len(self.shards), self.batches)
        rows = pl.concat(self.rows(self.shards[one]).with_columns(shard=pl.lit(one, pl.Int32)) for one in numbers)
        group = (pl.col("value").hash() % self.partitions).cast(pl.Int32)
        return rows.with_columns(group=group).filter(pl.col("group").is_in(partitions)).to_arrow()

    def commit(self, partition: int, rows: pa.Table) -> None:
        table, footer = self.summarize(pl.DataFrame(rows))
        self.run.write_table(f"{self.subfolder}/{self.files[partition]}", table.to_arrow(), footer)

    def rows(self, shard: str) -> pl.DataFrame:
        raise NotImplementedError

    def summarize(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class ByGroup(Regrouping):
    subfolder = GROUPS
    by: str
    place: int | None
    """Among a page's `groups`. None for its host."""
    settings: ScanSettings
    corpus_read: Read
    pages: int
    """Of all groups."""

    def rows(self, shard: str) -> pl.DataFrame:
        pages = self.run.read_frame(unit_name(shard), ["url" if self.place is None else "groups", "inclusion", "score"])
        hosts = pl.col("url").map_elements(host, pl.String)
        certain, hit = pl.col("inclusion") == 1, (pl.col("score") >= self.settings.threshold).fill_null(False)
        sums = {"certain": certain, "certain_hits": certain & hit, "drawn_hits": ~certain & hit}
        groups = pages.group_by(value=hosts if self.place is None else pl.col("groups").list.get(self.place))
        return groups.agg(pages=pl.len(), **{name: one.sum() for name, one in sums.items()})

    def summarize(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, Any]:
        names = ("pages", "certain", "certain_hits", "drawn_hits")

        # Most hosts have the same few sums.
        @cache
        def share(*columns: tuple[int, ...]) -> Share:
            shards: Any = [dict(zip(names, one, strict=True)) for one in zip(*columns, strict=True)]
            read = self.corpus_read.of_group(sum(columns[0]) / self.pages)
            return page_share(shards, self.settings.random_share, read)

        groups = (
            {"by": self.by, "group": value, "pages": sum(sums[0]), "hits": sum(sums[2]) + sum(sums[3])}
            | share(*map(tuple, sums))
            for value, *sums in rows.sort("shard").group_by("value").agg(*names).iter_rows()
        )
        table = pl.DataFrame(groups, GROUP).sort("pages", "group", descending=[True, False])
        return table, {"by": self.by, "count": len(table), "largest": table.head(LARGEST).to_dicts()}


@dataclass(frozen=True)
class ById(Regrouping):
    subfolder = IDS

    def rows(self, shard: str) -> pl.DataFrame:
        names = [unit_name(shard), *filter(self.run.exists, [dropped_name(shard)])]
        return pl.concat(self.run.read_frame(name, ["source_id"]) for name in names).select(value="source_id")

    def summarize(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, Any]:
        ids = rows.group_by(source_id="value").len("rows").filter(pl.col("rows") > 1).sort("source_id")
        return ids, {"ids": len(ids), "rows": ids["rows"].sum(), "example": ids["source_id"].first()}


def regroupings(
    run: RunFolder, shards: Sequence[Counts], settings: ScanSettings, columns: Columns | None, read: Read
) -> list[Regrouping]:
    if not shards:
        return []
    partitions = max(1, math.ceil(sum(shard["records" if columns else "pages"] for shard in shards) / ROWS_A_TASK))
    # Another version of polars may hash a value to another partition.
    common, name = (run, [shard["shard"] for shard in shards], partitions), digest(shard_set(shards), pl.__version__)
    wanted: list[Regrouping] = [ById(*common, name)] if columns and columns.id else []
    kept = columns.by if columns else ()
    pages = sum(shard["pages"] for shard in shards)
    for by in dict.fromkeys(find(kept, one) or HOST for one in settings.by):
        own, place = digest(name, by, settings.threshold, read), kept.index(by) if by in kept else None
        wanted.append(ByGroup(*common, own, by, place, settings, read, pages))
    return wanted


def delete_others(run: RunFolder, wanted: Sequence[Regrouping]) -> None:
    """Those of fewer shards, another threshold or another `--by`."""
    kept = {f"{one.subfolder}/{name}" for one in wanted for name in one.files}
    for name in {*_files(run, GROUPS), *_files(run, IDS)} - kept:
        run.delete(name)


def read_groups(run: RunFolder) -> dict[str, Groups]:
    found: dict[str, Groups] = {}
    for part in in_threads(run.read_footer, _files(run, GROUPS)):
        earlier = found.get(part["by"], {"count": 0, "largest": []})
        largest = sorted(earlier["largest"] + part["largest"], key=_by_size)[:LARGEST]
        found[part["by"]] = {"count": earlier["count"] + part["count"], "largest": largest}
    return dict(sorted(found.items()))


def all_groups(run: RunFolder) -> pl.DataFrame:
    groups = pl.concat(list(in_threads(run.read_frame, _files(run, GROUPS))))
    return groups.sort("by", "pages", "group", descending=[False, True, False])


def repeated_ids(run: RunFolder) -> RepeatedIds | None:
    """None where they were not looked for."""
    if not (parts := list(in_threads(run.read_footer, _files(run, IDS)))):
        return None
    ids, rows = (sum(part[name] for part in parts) for name in ("ids", "rows"))
    return {"ids": ids, "rows": rows, "example": min((part["example"] for part in parts if part["ids"]), default=None)}


def _files(run: RunFolder, subfolder: str) -> list[str]:
    return [f"{subfolder}/{name}" for name in run.names(subfolder, ".parquet")]


def _by_size(group: Group) -> tuple[int, str]:
    return -group["pages"], group["group"] or ""
