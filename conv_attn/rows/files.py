"""A corpus's files, on a disk, S3, a web server or the Hugging Face Hub: finding them, and opening them."""

import io
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conv_attn.corpus.remote.hub import Repository, find_hub_files, using_hub
from conv_attn.corpus.remote.hub_datasets import data_files
from conv_attn.errors import UserError, first_line
from conv_attn.io import s3
from conv_attn.io.endings import ending
from conv_attn.io.files import find_files
from conv_attn.io.threads import in_threads
from conv_attn.warc.download import BUFFER, Download, SeekableDownload, is_http, open_stream
from conv_attn.warc.listings import is_listing, place
from conv_attn.warc.shards import is_shard
from conv_attn.wording import plural, some

log = logging.getLogger(__name__)

ENDINGS = (".parquet", ".pq", ".jsonl", ".ndjson", ".json")
_ON_THE_HUB = re.compile(r"hf://datasets/([^@]+)@(\w+)/(.*)")


@dataclass(frozen=True, slots=True)
class RowFile:
    location: str
    """An absolute path or a URL. One on the Hub names its commit."""
    size: int
    stamp: str = ""
    """What its server knows this version by."""

    @property
    def is_parquet(self) -> bool:
        return ending(self.location) in (".parquet", ".pq")

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Parquet can be read in any order, and fetches little beyond what is read."""
        if on_hub := _ON_THE_HUB.fullmatch(self.location):
            repository, options = Repository(on_hub[1], on_hub[2]), {"cache_type": "none"} if self.is_parquet else {}
            with using_hub(repository.name), repository.open(on_hub[3], **options) as file:
                yield file
            return
        if self.is_parquet and s3.is_url(self.location):
            file = s3.File(self.location)
        elif self.is_parquet and is_http(self.location):
            file = io.BufferedReader(SeekableDownload(self.location, self.size), BUFFER)
        else:
            file = open_stream(self.location)
        with file:
            yield file


def find_row_files(source: str) -> list[RowFile]:
    """None of them if the source is a crawl's, or holds no such file."""
    if source.startswith("hf:"):
        return _on_the_hub(source)
    if is_listing(source) or is_shard(source):
        return []
    found = [place(source)] if is_http(source) else find_files(source)[1]
    return [] if any(map(is_shard, found)) else list(in_threads(_described, _chosen(source, found)))


def _chosen(source: str, found: Sequence[str]) -> list[str]:
    """A dataset's folder describes itself in plain .json files, so those count only where there is nothing else."""
    rows = sorted(one for one in found if ending(one) in ENDINGS)
    chosen = [one for one in rows if not one.lower().endswith(".json")] or rows
    if chosen and (others := sorted(one.rpartition("/")[2] for one in {*found} - {*chosen})):
        taken = plural(len(chosen), "file")
        log.warning("%s: taking %s of Parquet or JSON Lines, and passing over %s.", source, taken, some(others, 3))
    return chosen


def _described(location: str) -> RowFile:
    try:
        if s3.is_url(location):
            head = s3.File(location)
            return RowFile(location, head.size, head.stamp)
        if not is_http(location):
            return RowFile(location, Path(location).stat().st_size)
        with Download(location) as download:
            download.read(1)
            return RowFile(location, download.size, download.stamp or "")
    except OSError as error:
        raise UserError(
            f"Cannot read {location}: {error.strerror or first_line(error)}. Check that it is there."
        ) from error


def _on_the_hub(source: str) -> list[RowFile]:
    if source.startswith("hf://"):
        repository, _, found = find_hub_files(source)
    else:
        repository, found = data_files(source)
    paths = _chosen(source, found)
    versions = repository.versions(paths)
    if not paths or len(versions) < len(paths):
        held = some([one for one in found if one not in versions], 3) or "no file"
        raise UserError(f"A scan reads Parquet and JSON Lines from a dataset's own files, and '{source}' names {held}.")
    return [RowFile(f"hf://datasets/{repository}/{path}", *versions[path]) for path in paths]
