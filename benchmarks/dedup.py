"""Deduplication of synthetic keys on a local Ray: its time, the driver's memory, and whether it finds what was planted.

python -m benchmarks.dedup [--pages 10000000] [--method exact|near]
"""

import argparse
import resource
import tempfile
import time
from typing import Any

import numpy as np
import pyarrow as pa

from conv_attn.prevalence.audit.sampling import permanent_numbers
from conv_attn.prevalence.scan import duplicates
from conv_attn.prevalence.scan import files as crawl
from conv_attn.prevalence.scan.keys import BANDS
from conv_attn.runs.run import RunFolder
from pipelines.cluster import connect
from pipelines.dedup import deduplicate

SHARD_PAGES = 25_000


def write_shard(run: RunFolder, shard: int, shard_pages: int, pages: int, near: bool) -> Any:
    """Of every ten pages one copies a page half a crawl away, and another shares one band with one."""
    own = np.arange(shard * shard_pages, (shard + 1) * shard_pages, dtype=np.uint64)
    far = (own + np.uint64(pages // 20 * 10 + 5)) % np.uint64(pages)
    content = np.where(own % 10 == 0, far, own)
    bands = [permanent_numbers(np.where((own % 10 == 1) & (n == 3), far, content), (n + 1) << 40) for n in range(BANDS)]
    columns = {
        "id": [f"{number:016x}" * 2 for number in permanent_numbers(own, 1 << 60).tolist()],
        "url": [""] * shard_pages,
        "words": np.ones(shard_pages, np.int32),
        "exact_key": permanent_numbers(content, 0),
        "inclusion": np.full(shard_pages, 0.01),
        "in_training": np.zeros(shard_pages, bool),
        "score": pa.nulls(shard_pages, pa.float64()),
        "stratum": pa.nulls(shard_pages, pa.string()),
    }
    if near:
        columns["near_keys"] = pa.ListArray.from_arrays(np.arange(shard_pages + 1) * BANDS, np.stack(bands, 1).ravel())
    counts = {"shard": f"{shard:06}", "fingerprint": "synthetic", "pages": shard_pages, "strata": {}}
    run.write_table(crawl.unit_name(f"{shard:06}"), pa.table(columns), counts)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=10_000_000, help=f"a multiple of {SHARD_PAGES}")
    parser.add_argument("--method", choices=("exact", "near"), default="exact")
    arguments = parser.parse_args()
    pages, near = arguments.pages, arguments.method == "near"
    with tempfile.TemporaryDirectory() as folder:
        run = RunFolder(folder)
        shards = [write_shard(run, number, SHARD_PAGES, pages, near) for number in range(pages // SHARD_PAGES)]
        with connect():
            started = time.monotonic()
            deduplicate(duplicates.Plan.of(run, shards, arguments.method, 0.5))
            seconds = time.monotonic() - started
        found = pages - sum(shard["pages"] for shard in duplicates.survivors(run, shards))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{pages:,} pages, {pages * (1 + BANDS * near):,} keys: {seconds:.0f} s; the driver's peak is {peak:.0f} MB")
    print(f"planted {pages // 10 * (1 + near):,} duplicates, found {found:,}")


if __name__ == "__main__":
    main()
