"""Scans real web pages of known kinds, and says what share of each kind a classifier calls conversation.

    python -m benchmarks.wild_pages --classifier CLASSIFIER --out FOLDER [--part test|tuning|all]

The kinds are model-labelled. A host belongs to one part by a hash of its name: train and tune on `tuning` alone.
"""

import argparse
import gzip
import json
from html import escape
from pathlib import Path

import polars as pl

from benchmarks.commands import conv_attn
from benchmarks.pairing import print_table
from benchmarks.real_corpora import data_folder
from conv_attn import load_run
from conv_attn.attention.estimates import share_interval
from conv_attn.io.hashing import uniform
from conv_attn.prevalence.scan.strata import host
from jobs.sample.crawl import compress, http_response

CRAWLED = "weborganizer"
"""The source whose pages come from Common Crawl. Each of the others is one site or collection."""
TEST_SHARE, SHARDS = 0.5, 4
KINDS = ("authentic", "scripted", "monologue", "written", "none", "unread", "unsure")


def wild_pages() -> pl.DataFrame:
    """`kind`, `crawled`, `part` and `html`. The `url` is made up, and says nothing of the page."""
    rows = []
    for number, line in enumerate(gzip.decompress((data_folder() / "wild/pages.jsonl.gz").read_bytes()).splitlines()):
        page = json.loads(line)
        site = host(page["url"]) if page["source"] in (CRAWLED, "harvest") else page["source"]
        html = page.get("html") or "".join(f"<p>{escape(one)}</p>" for one in page["text"].splitlines())
        part = "test" if uniform(0, "wild-hosts", site) < TEST_SHARE else "tuning"
        rows.append((f"https://wild.example/{number}", page["kind"], page["source"] == CRAWLED, part, html))
    return pl.DataFrame(rows, ["url", "kind", "crawled", "part", "html"], orient="row")


def share(hits: int, total: int) -> str:
    low, high = share_interval(hits, total)
    return f"{hits:,} ({hits / total:.1%}; {100 * low:.1f} to {100 * high:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classifier", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--part", choices=("test", "tuning", "all"), default="tuning")
    options = parser.parse_args()
    pages = wild_pages() if options.part == "all" else wild_pages().filter(part=options.part)
    records = [http_response(url, html.encode()) for url, html in pages.select("url", "html").rows()]
    (options.out / "crawl").mkdir(parents=True, exist_ok=True)
    for number in range(SHARDS):
        (options.out / f"crawl/{number}.warc.gz").write_bytes(compress(records[number::SHARDS]))
    scan = ("scan", options.out / "crawl", "--classifier", options.classifier, "--dedup=off")
    conv_attn(*scan, "--out", options.out / "run")

    # A page that the scan dropped, or that reached BERT only in the random share, is not found.
    passed = pl.col("inclusion") == 1
    found = pages.join(load_run(options.out / "run").table("pages"), "url", "left")
    counts = found.group_by("kind", "crawled").agg(
        pl.len(), passed.sum(), (passed & (pl.col("score") >= 0.5)).sum().alias("hits")
    )
    counts = counts.sort(pl.col("kind").cast(pl.Enum(KINDS)), ~pl.col("crawled"))
    rows = [
        (kind, "Common Crawl" if crawled else "Sites", f"{total:,}", f"{screened:,}", share(hits, total))
        for kind, crawled, total, screened, hits in counts.rows()
    ]
    print_table(("Kind", "From", "Pages", "Pass the screen", "Called conversation"), rows)


if __name__ == "__main__":
    main()
