"""The scan's files: one unit of pages for each shard, and the summaries derived from them."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from conv_attn.crawl.shards import Shard
from conv_attn.errors import UserError
from conv_attn.hashing import file_name
from conv_attn.store.run import UNITS, RunFolder

LEDGER = "crawl/ledger.json"
PREVALENCE = "crawl/prevalence.json"


def unit_name(shard: Shard) -> str:
    return f"{UNITS['scan']}/{file_name(shard.name)}.parquet"


def committed_shards(run: RunFolder, shards: Sequence[Shard]) -> list[Shard]:
    names = {f"{UNITS['scan']}/{name}" for name in run.names(UNITS["scan"], ".parquet")}
    return [shard for shard in shards if unit_name(shard) in names]


def count_units(run: RunFolder) -> int:
    return len(run.names(UNITS["scan"], ".parquet"))


def check_shards_unchanged(run: RunFolder, shards: Sequence[Shard]) -> None:
    """Only committed shards are held to their content, so that a damaged one can be replaced."""
    for shard in committed_shards(run, shards):
        try:
            now = shard.fingerprint()
        except OSError as error:
            raise UserError(f"Cannot read {shard.path}: {error.strerror}. Restore it to resume.") from error
        if now != (before := shard_counts(run, shard)["fingerprint"]):
            raise UserError(
                f"The shard {shard.path} has changed since {run.root} scanned it (was {before}; now {now}). "
                "Restore it to resume, or choose another --out."
            )


def shard_counts(run: RunFolder, shard: Shard) -> dict[str, Any]:
    return dict(run.read_footer(unit_name(shard)))


def count_duplicates(run: RunFolder, shards: Sequence[Shard]) -> int:
    """Pages whose words repeat those of another page. Holds 8 bytes a page."""
    chunks = [chunk for shard in shards for chunk in run.read_table(unit_name(shard), ["exact_key"])[0].chunks]
    keys = pa.chunked_array(chunks, pa.uint64())
    return int(len(keys) - pc.count_distinct(keys).as_py())
