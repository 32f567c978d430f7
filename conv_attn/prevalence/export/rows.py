"""What a worker makes of a batch of units: the pages that an export selects, or every row's score."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from conv_attn.definition import AUTHENTIC
from conv_attn.errors import UserError
from conv_attn.prevalence.scan.duplicates import DUPLICATES
from conv_attn.prevalence.scan.files import DROPPED, SCAN
from conv_attn.prevalence.settings import ExportSettings, ScanSettings
from conv_attn.prevalence.turns import page_turns
from conv_attn.rows.shards import PART
from conv_attn.runs.run import RunFolder

TURNS = pa.list_(pa.struct({"speaker": pa.string(), "text": pa.string()}))
PAGES = pa.schema(
    {
        "id": pa.string(),
        "url": pa.string(),
        "shard": pa.string(),
        "offset": pa.int64(),
        "score": pa.float64(),
        "inclusion": pa.float64(),
        "words": pa.int32(),
        "text": pa.large_string(),
        "duplicate": pa.bool_(),
        "label": pa.bool_(),
        "labelled_by": pa.string(),
        "verified": pa.bool_(),
        "truncated": pa.bool_(),
        "source_id": pa.string(),
        "file": pa.string(),
        "row": pa.int64(),
        "title": pa.string(),
        "kind": pa.string(),
        "label_kind": pa.string(),
        "turns": TURNS,
    }
)
SCORES = pa.schema(
    {
        "source_id": pa.string(),
        "screen_score": pa.float64(),
        "score": pa.float64(),
        "kind": pa.string(),
        "dropped": pa.string(),
        "inclusion": pa.float64(),
        "duplicate": pa.bool_(),
        "file": pa.string(),
        "row": pa.int64(),
    }
)


@dataclass(frozen=True, eq=False)
class Exporter:
    run: RunFolder
    scan: ScanSettings
    settings: ExportSettings
    labels: pl.DataFrame
    """The audit's `best_labels`."""

    @property
    def schema(self) -> pa.Schema:
        return SCORES if self.settings.scores else PAGES

    def __call__(self, units: Sequence[str], counts: Counter[str]) -> Iterator[pa.Table]:
        tables = ((self._scores if self.settings.scores else self._pages)(unit, counts) for unit in units)
        return self.in_groups(tables)

    def in_groups(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """A shard has few hits. The last group may be empty, and then still gives a file its columns."""
        held, size = self.schema.empty_table(), 100_000 if self.settings.scores else 1000
        for table in filter(len, tables):
            held = pa.concat_tables([held, table.cast(self.schema)])
            while len(held) > size:
                yield held.slice(0, size)
                held = held.slice(size)
        yield held

    def _read(self, unit: str) -> pl.DataFrame:
        """Parquet's reader leaves out the columns that an earlier release did not store."""
        stored = [name for name in self.schema.names if name != "duplicate"]
        pages = self.run.read_frame(f"{SCAN.units}/{unit}", list(dict.fromkeys(["id", "shard", "record", *stored])))
        copies = None if self.scan.dedup == "off" else self.run.read_table(f"{DUPLICATES}/{unit}")["id"].to_pylist()
        return pages.with_columns(duplicate=None if copies is None else pl.col("id").is_in(copies))

    def _typed(self, rows: pl.DataFrame) -> pa.Table:
        rows = rows.with_columns(file=pl.col("shard").str.replace(PART, "")).rename({"record": "row"}, strict=False)
        return rows.select(name if name in rows else pl.lit(None).alias(name) for name in self.schema.names).to_arrow()

    def _scores(self, unit: str, counts: Counter[str]) -> pa.Table:
        rows = self._read(unit)
        if "source_id" not in rows:
            raise UserError(f"{self.run.root} was scanned by a release that kept no ids. For --scores, scan anew.")
        if self.run.exists(name := f"{DROPPED}/{unit}"):
            shard = self.run.read_footer(f"{SCAN.units}/{unit}")["shard"]
            rows = pl.concat([rows, self.run.read_frame(name).with_columns(shard=pl.lit(shard))], how="diagonal")
        counts.update(exported=len(rows), scored=rows["score"].count())
        return self._typed(rows.sort("record"))

    def _pages(self, unit: str, counts: Counter[str]) -> pa.Table:
        pages = self._read(unit).drop_nulls("score")
        pages = pages.join(self.labels.rename({"kind": "label_kind"}), "id", "left", maintain_order="left")
        pages = pages.with_columns(pl.col("verified").fill_null(False), *([] if "kind" in pages else [_NO_KIND]))
        found = pages.filter(*self._conditions())
        kept = found if self.settings.kind or self.settings.label else found.filter(~_REJECTED)
        turns = [[turn._asdict() for turn in one] if one else None for one in map(page_turns, kept["text"])]
        table = self._typed(kept).set_column(len(PAGES) - 1, "turns", pa.array(turns, TURNS))
        table = table.filter(table["turns"].is_valid()) if self.settings.with_turns else table
        counts.update(exported=len(table), rejected=len(found) - len(kept), with_turns=sum(map(bool, turns)))
        return table

    def _conditions(self) -> Iterator[pl.Expr]:
        """Without filters, the classifier's hits and a person's yeses. A judge's labels decide only if asked to."""
        settings, score, confirmed = self.settings, pl.col("score"), pl.col("verified") & pl.col("label")
        if settings.min_score is not None:
            yield score >= settings.min_score
        elif not (settings.kind or settings.label):
            yield (score >= self.scan.threshold) | confirmed
        if settings.kind:
            by_person = pl.when(confirmed).then(pl.lit(AUTHENTIC)).when("verified").then("label_kind")
            by_classifier = pl.when(~_REJECTED | (pl.col("kind") != AUTHENTIC)).then("kind")
            yield pl.coalesce(by_person, by_classifier).is_in(settings.kind)
        if settings.label:
            yield pl.col("label") == (settings.label == "yes")
        if settings.verified:
            yield pl.col("verified")


_REJECTED = pl.col("verified") & ~pl.col("label")
_NO_KIND = pl.lit(None, pl.String).alias("kind")
