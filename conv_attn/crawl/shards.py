"""Lists the shards of a crawl, and puts them in their seeded order."""

import hashlib
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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
    if listings := [path for path in listed if path.name.endswith(".paths.gz")]:
        raise UserError(f"{listings[0]} is a listing of shards, not a shard. Give local WARC or WET files.")
    paths = list({path.resolve(): path for path in listed}.values())
    if len(paths) < len(listed):
        log.info("%d shards were listed more than once; each is read once.", len(listed) - len(paths))
    root = os.path.commonpath([path.parent for path in paths])
    shards = [Shard(path.relative_to(root).as_posix(), path) for path in paths]
    return sorted(shards, key=lambda shard: rank(seed, "shards", shard.name))
