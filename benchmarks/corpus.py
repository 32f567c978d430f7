"""Scans of a corpus that is not WARC, on the real texts of CONV_ATTN_DATA.

    python -m benchmarks.corpus same|speed|driver --classifier CLASSIFIER

`same` scans one set of texts in each format, and kills one scan. `speed` reads 1 GB of Parquet beside WARC. `driver`
gives the driver's memory in `audit` and `export`, for a run and for one of ten times its shards.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import polars as pl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.commands import conv_attn
from benchmarks.pairing import Result, median, print_table, ratio, take_turns, timed
from benchmarks.real_corpora import read
from benchmarks.real_crawl import real_records, write_shards
from benchmarks.scale import run_case, watch
from conv_attn.classifier.folder import ClassifierFolder
from conv_attn.io.hashing import digest, rank
from conv_attn.io.storage import MANIFEST
from conv_attn.prevalence.results import Counts
from conv_attn.prevalence.scan import files as crawl
from conv_attn.prevalence.scan.ledger import build_ledger
from conv_attn.prevalence.scan.shard import screen_shard
from conv_attn.prevalence.scan.sources import list_sources
from conv_attn.prevalence.scan.strata import tally
from conv_attn.prevalence.settings import ScanSettings
from conv_attn.runs.run import RunFolder
from conv_attn.warc.extract import html_text
from conv_attn.warc.pages import Tally, read_pages
from conv_attn.warc.shards import Shard
from jobs.sample.crawl import warc_record

FILES = 12


def real_rows() -> pl.DataFrame:
    """Web documents and transcript pages, shuffled."""
    pages = [page | {"text": html_text(page["html"])} for page in read("web/transcript-pages.jsonl.gz")]
    rows = sorted([*read("web/documents.jsonl.gz"), *pages], key=lambda row: rank(0, "rows", row["id"]))
    return pl.DataFrame(
        {"id": row["id"], "url": f"http://{digest(row['id'])}.example/", "text": row["text"]} for row in rows
    )


def same(folder: Path, classifier: str) -> None:
    rows = real_rows()
    for number in range(FILES):
        part = rows.gather_every(FILES, number)
        records = b"".join(warc_record("conversion", url, text.encode()) for _, url, text in part.rows())
        for kind, write in (("parquet", part.write_parquet), ("jsonl", part.write_ndjson), ("wet", None)):
            (path := folder / kind / f"{number}.{kind}").parent.mkdir(exist_ok=True)
            write(path) if write else path.write_bytes(records)

    def scan(kind: str, out: str) -> list[str]:
        return [
            "scan",
            str(folder / kind),
            "--classifier",
            classifier,
            "--population=corpus",
            "--out",
            str(folder / f"{out}-run"),
        ]

    killed = _kill_half_way(scan("parquet", "killed"), RunFolder(str(folder / "killed-run")))
    runs: dict[str, tuple[pl.DataFrame, Any]] = {}
    table = []
    for kind, out in (("wet", "WET"), ("parquet", "Parquet"), ("jsonl", "JSONL"), ("parquet", "killed")):
        conv_attn(*scan(kind, out))
        run = RunFolder(str(folder / f"{out}-run"))
        pages = pl.read_parquet(run.path(crawl.SCAN.units), columns=["url", "screen_score", "score"]).sort("url")
        runs[out] = pages, run.read_json(crawl.PREVALENCE)
        counted, first = runs[out][1]["counted"], runs["WET"][0]
        gaps = (f"{max((pages[one] - first[one]).abs().drop_nulls()):.1e}" for one in ("screen_score", "score"))
        table.append([out, len(pages), *gaps, *(f"{counted[name]:.6%}" for name in ("value", "ci_low", "ci_high"))])
    print_table(["Scan", "Pages", "Largest gap from WET: screen", "BERT", "Counted", "Low", "High"], table)
    equal = runs["killed"][0].equals(runs["Parquet"][0]) and runs["killed"][1] == runs["Parquet"][1]
    print(f"Killed after {killed} of {FILES} shards; pages and prevalence.json equal the whole scan's: {equal}.")
    conv_attn("export", folder / "Parquet-run", folder / "scores.parquet", "--scores")
    scores = pl.read_parquet(folder / "scores.parquet")
    joined = rows.join(scores, left_on="id", right_on="source_id", validate="1:1")
    print(f"{len(rows):,} rows, {len(scores):,} scores, {len(joined):,} joined one to one.")


def _kill_half_way(arguments: list[str], run: RunFolder) -> int:
    command = psutil.Popen([sys.executable, "-m", "jobs", *arguments], stdout=subprocess.DEVNULL)
    while len(run.names(crawl.SCAN.units)) < FILES / 2:
        if command.poll() is not None:
            raise SystemExit("The scan ended before it was killed.")
        time.sleep(0.1)
    processes = [command, *command.children(recursive=True)]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    command.wait()
    return len(run.names(crawl.SCAN.units))


def speed(folder: Path, classifier: str) -> None:
    """The rows are the WARC's own pages, repeated. The file is one row group, which costs a reader the most."""
    [warc] = write_shards(folder / "crawl", real_records(), 1)
    pages = pa.Table.from_pylist([{"url": one.url, "text": one.text} for one in read_pages(warc, "all", Tally())])
    pq.write_table(pages, path := folder / "corpus.parquet", use_dictionary=False)
    rows = pa.concat_tables([pages] * (1 + 2**30 // path.stat().st_size))
    rows = rows.cast(pa.schema(dict.fromkeys(rows.column_names, pa.large_string())))
    pq.write_table(rows.append_column("id", pa.arange(0, len(rows))), path, len(rows), use_dictionary=False)
    print(f"{path.stat().st_size / 1e9:.2f} GB, {len(rows):,} rows, {rows['text'].nbytes / 1e9:.2f} GB of text.")
    del rows
    screen, settings = ClassifierFolder(classifier).screen(), ScanSettings(sources=(str(path),))
    shards = list(list_sources(settings).shards)

    def side(left: Iterator[Shard]) -> Result:
        found = timed(lambda: {"records": screen_shard(next(left), screen, settings)[1]["records"]})
        return {"seconds": found["seconds"] / found["records"]}

    sides = {"WARC": partial(side, cycle([Shard(warc.name, str(warc))])), "Parquet": partial(side, iter(shards))}
    found = take_turns(sides, len(shards))
    print_table(["Format", "Records a second"], [(name, f"{1 / median(one):,.0f}") for name, one in found.items()])
    print(f"Parquet is {ratio(found['WARC'], found['Parquet'])} times as fast.")
    _, peaks = watch("scan", path, "--classifier", classifier, "--shards", 2, "--out", folder / "run")
    print(f"Peaks in MB of a scan of 2 of its {len(shards)} shards: {dict(peaks)}")


def driver(folder: Path, classifier: str) -> None:
    """The runs' shards are cut from one real scan, 100 pages each, and get new ids."""
    real_rows().write_parquet(folder / "rows.parquet")
    conv_attn("scan", folder / "rows.parquet", "--classifier", classifier, "--dedup=off", "--out", folder / "seed")
    seed, table = RunFolder(str(folder / "seed")), []
    [counts] = crawl.shard_counts(seed)
    pages = seed.read_table(crawl.unit_name(counts["shard"]))
    for size in (1000, 10_000):
        run, shards = RunFolder(str(folder / str(size))), []
        run.write(MANIFEST, seed.read(MANIFEST))
        for number, start in enumerate(islice(cycle(range(0, len(pages) - 100, 100)), size)):
            name, unit = f"{number}.parquet", pages.slice(start, 100)
            unit = unit.set_column(0, "id", pa.array(digest(name, row) for row in range(100)))
            unit = unit.set_column(2, "shard", pa.array([name] * 100))
            shards.append(Counts({**counts, **tally(unit, 0.5), "shard": name}))
            run.write_table(crawl.unit_name(name), unit, shards[-1])
        run.write_json(crawl.LEDGER, build_ledger(shards, {}, size, None))
        for command in (
            ("audit", run.root, "--sheet", folder / f"{size}.csv"),
            ("export", run.root, folder / f"{size}-found"),
        ):
            seconds, peaks = watch(*command)
            table.append((command[0], f"{size:,}", f"{seconds:.0f}", peaks["driver"]))
    print_table(["Command", "Shards", "Seconds", "The driver's peak (MB)"], sorted(table, key=lambda row: row[0]))


if __name__ == "__main__":
    run_case(__doc__, {"same": same, "speed": speed, "driver": driver})
