"""The scan's files: one unit of pages for each shard, and the summaries derived from them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow.compute as pc

from conv_attn.crawl.shards import Shard
from conv_attn.errors import UserError
from conv_attn.hashing import digest, file_name
from conv_attn.store.run import UNITS, RunFolder

LEDGER = "crawl/ledger.json"
PREVALENCE = "crawl/prevalence.json"


def unit_name(shard: str) -> str:
    return f"{UNITS['scan']}/{file_name(shard)}.parquet"


def shard_counts(run: RunFolder) -> list[dict[str, Any]]:
    """The footer of every committed shard."""
    counts = [run.read_footer(f"{UNITS['scan']}/{name}") for name in run.names(UNITS["scan"], ".parquet")]
    if not all("strata" in shard for shard in counts):
        raise UserError(f"The pages in {run.root} have no strata, which this conv-attn needs. Scan into a new --out.")
    return counts


def shard_set(shards: Sequence[dict[str, Any]]) -> str:
    """Identifies the shards from which a side table was made."""
    return digest(*((shard["shard"], shard["fingerprint"]) for shard in shards))


def check_scanned(run: RunFolder) -> None:
    if not run.stages().get("scan", {}).get("finished"):
        raise UserError(f"{run.root} holds no finished scan. Run `conv-attn scan` into it, or run it again to resume.")


def check_shards_unchanged(run: RunFolder, shards: Sequence[Shard], counts: Sequence[dict[str, Any]]) -> None:
    """Only committed shards are held to their content, so that a damaged one can be replaced."""
    fingerprints = {shard["shard"]: shard["fingerprint"] for shard in counts}
    for shard in shards:
        try:
            now = shard.fingerprint() if shard.name in fingerprints else None
        except OSError as error:
            raise UserError(f"Cannot read {shard.path}: {error.strerror}. Restore it to resume.") from error
        if now != (before := fingerprints.get(shard.name)):
            raise UserError(
                f"The shard {shard.path} has changed since {run.root} scanned it (was {before}; now {now}). "
                "Restore it to resume, or choose another --out."
            )


def find_pages(run: RunFolder, wanted: Sequence[dict[str, str]], columns: list[str]) -> Iterator[dict[str, Any]]:
    """The `id` and the columns of the pages with a wanted `id` and `shard`, reading each shard once."""
    by_shard = defaultdict(list)
    for page in wanted:
        by_shard[page["shard"]].append(page["id"])
    for shard, ids in by_shard.items():
        yield from run.read_table(unit_name(shard), ["id", *columns]).filter(pc.field("id").isin(ids)).to_pylist()
