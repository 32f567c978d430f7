"""Shards made of the real pages in CONV_ATTN_DATA's crawl, repeated as often as a benchmark needs."""

import gzip
import random
from pathlib import Path

from fastwarc.warc import ArchiveIterator, WarcRecordType

from benchmarks.real_corpora import data_folder
from jobs.sample.crawl import http_response


def real_records() -> list[bytes]:
    """A gzip member for each page, in a fixed random order, so that any part of them is a fair sample."""
    records = []
    for path in sorted(data_folder().glob("crawl/repacked-*")):
        with path.open("rb") as file:
            for record in ArchiveIterator(file, record_types=WarcRecordType.response):
                records.append(as_member(record.headers["WARC-Target-URI"], record.reader.read()))
    random.Random(0).shuffle(records)
    return records


def as_member(url: str, body: bytes) -> bytes:
    """As in Common Crawl, the record names the page's type, which saves a reader from detecting it."""
    typed = b"WARC-Type: response\r\nWARC-Identified-Payload-Type: text/html\r\n"
    return gzip.compress(http_response(url, body).replace(b"WARC-Type: response\r\n", typed, 1), 6, mtime=0)


def write_shards(folder: Path, records: list[bytes], count: int) -> list[Path]:
    folder.mkdir(parents=True)
    paths = [folder / f"{number:03}.warc.gz" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(b"".join(records[number * len(records) // count : (number + 1) * len(records) // count]))
    return paths
