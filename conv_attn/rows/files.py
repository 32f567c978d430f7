"""A corpus's files, on a disk, S3, a web server or the Hugging Face Hub: finding them, and opening them."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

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
from conv_attn.wording import some

ENDINGS = (".parquet", ".pq", ".jsonl", ".ndjson", ".json")
# Spark and Arrow keep what is not data under names that begin with an underscore.
_HOUSEKEEPING = re.compile(r"(^|/)(_[^/=]*(/|$)|(dataset_infos?|state)\.json$|(README|LICEN[CS]E)[^/]*$)")
_ON_THE_HUB = re.compile(r"hf://datasets/([^@]+)@(\w+)/(.*)")


@dataclass(frozen=True, slots=True)
class RowFile:
    location: str
    """An absolute path or a URL. One on the Hub names its commit."""
    size: int
    stamp: str = ""
    """What its server knows this version by."""
    encoding: str | None = None
    """Of JSON Lines, if the user named it."""

    @property
    def is_parquet(self) -> bool:
        return ending(self.location) in (".parquet", ".pq")

    @property
    def partition(self) -> dict[str, object]:
        """The columns that Hive's layout keeps in the folders' names, as in `source=news/`."""
        pairs = re.findall(r"(?<=/)([^/=]+)=([^/]*)(?=/)", self.location)
        return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}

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


class Found(NamedTuple):
    files: list[RowFile]
    """Empty if the source is a crawl's, or holds no such file."""
    passed_over: list[str]
    """The names of other files, which might hold rows."""


def find_row_files(source: str) -> Found:
    if source.startswith("hf:"):
        return _on_the_hub(source)
    if is_listing(source) or is_shard(source):
        return Found([], [])
    root, found = (source, [place(source)]) if is_http(source) else find_files(source)
    chosen, others = ([], []) if any(map(is_shard, found)) else _chosen(root, found)
    return Found(list(in_threads(_described, chosen)), others)


def _chosen(root: str, found: Sequence[str]) -> tuple[list[str], list[str]]:
    """A dataset's folder describes itself in plain .json files, so those count only where there is nothing else."""
    below = {one: one.removeprefix(root).lstrip("/") or one.rpartition("/")[2] for one in sorted(found)}
    if any("_delta_log" in name.split("/") for name in below.values()):
        raise UserError(f"{root} is a Delta table, whose folder keeps deleted rows too. Write it out as Parquet.")
    kept = [one for one, name in below.items() if one == root or not _HOUSEKEEPING.search(name)]
    rows = [one for one in kept if ending(one) in ENDINGS]
    chosen = [one for one in rows if not one.lower().endswith(".json")] or rows
    return chosen, [below[one] for one in sorted({*kept} - {*chosen})]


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


def _on_the_hub(source: str) -> Found:
    if source.startswith("hf://"):
        repository, _, found = find_hub_files(source)
    else:
        repository, found = data_files(source)
    paths, others = _chosen("", found)
    versions = repository.versions(paths)
    if not paths or len(versions) < len(paths):
        held = some([one for one in found if one not in versions], 3) or "no file"
        raise UserError(f"A scan reads Parquet and JSON Lines from a dataset's own files, and '{source}' names {held}.")
    return Found([RowFile(f"hf://datasets/{repository}/{path}", *versions[path]) for path in paths], others)
