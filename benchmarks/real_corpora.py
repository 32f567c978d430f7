"""The real corpora in the folder that CONV_ATTN_DATA names, as the classifier's benchmarks use them."""

import gzip
import json
import os
import re
from pathlib import Path
from typing import Any

UNSEEN_WEB = ("c4-validation", "hplt-cc")
"""Never trained on. The second repeats pages of the crawl excerpts, so it is not tested on either."""
_RECORDINGS = {
    "cabnc": r"cabnc/[^_]+",
    "ami": r"ami/[A-Z]+\d+",
    "icsi": r"icsi/[A-Za-z]+",
    "earnings": r"earnings2.*",
    "earnings_remarks": r"earnings2.*",
    "plays": r"plays/[^/]+",
    "sotu": r"sotu/[^/]+",
}
"""The part of an id that documents with the same speakers, or of one work, share."""


def data_folder() -> Path:
    if "CONV_ATTN_DATA" not in os.environ:
        raise SystemExit("Set CONV_ATTN_DATA to the folder of real corpora; docs/development.md describes it.")
    return Path(os.environ["CONV_ATTN_DATA"]).resolve()


def read(pattern: str) -> list[dict[str, Any]]:
    """The records of the matching files, each with its `recording`."""
    paths = sorted(data_folder().glob(pattern))
    records = [json.loads(line) for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]
    for record in records:
        shared = re.search(_RECORDINGS.get(record["source"], ".*"), record["id"])
        record["recording"] = shared[0] if shared else record["id"]
    return records


def write_training_sources(folder: Path) -> dict[str, list[str]]:
    """`train`'s sources by setting. No transcript page and no crawl page is among them."""
    roles = {
        "positive": read("conversation/*/conversations.jsonl.gz"),
        "negative": [record for record in read("web/documents.jsonl.gz") if record["source"] not in UNSEEN_WEB],
        "look_alike": read("scripted/*/documents.jsonl.gz"),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for role, records in roles.items():
        (folder / f"{role}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return {role: [str(folder / f"{role}.jsonl")] for role in roles}
