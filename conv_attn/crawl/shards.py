"""Lists the shards of a crawl, and puts them in their seeded order."""

import hashlib
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from conv_attn.corpus.formats import is_document_file
from conv_attn.errors import UserError
from conv_attn.files import list_files
from conv_attn.hashing import rank

log = logging.getLogger(__name__)

FINGERPRINT_BYTES = 1 << 20


@dataclass(frozen=True)
class Shard:
    name: str
    """The path below the folder that all shards share, so that the crawl may move."""
    path: Path

    def fingerprint(self) -> str:
        """The size and a hash of both ends: reading a whole shard to recognise it would cost as much as scanning it."""
        with self.path.open("rb") as file:
            ends = hashlib.sha256(file.read(FINGERPRINT_BYTES))
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - FINGERPRINT_BYTES))
            ends.update(file.read())
        return f"{size} bytes, {ends.hexdigest()[:16]}"


def is_shard(path: Path) -> bool:
    return bool(re.search(r"\.(warc|wet)(\.gz|\.zst)?$", path.name, re.IGNORECASE))


def list_shards(sources: Sequence[str], seed: int) -> list[Shard]:
    """Every shard once, in an order of which any prefix is a random sample."""
    listed = [file.path for source in sources for file in list_files(source, is_shard, "WARC or WET files")]
    if others := [path for path in listed if path.name.endswith(".paths.gz") or is_document_file(path)]:
        raise UserError(f"{others[0]} is not a shard. Give WARC or WET files.")
    paths = list({path.resolve(): path for path in listed}.values())
    if len(paths) < len(listed):
        log.info("%d shards were listed more than once; each is read once.", len(listed) - len(paths))
    root = os.path.commonpath([path.parent for path in paths])
    shards = [Shard(path.relative_to(root).as_posix(), path) for path in paths]
    return sorted(shards, key=lambda shard: rank(seed, "shards", shard.name))


def warc_wet_twins(shards: Sequence[Shard]) -> list[str]:
    """The WET shards whose WARC is there too, by Common Crawl's naming. Their texts differ, so no key shows it."""
    names = {shard.path.name for shard in shards}
    return sorted(name for name in names if ".warc.wet" in name and name.replace(".warc.wet", ".warc") in names)
