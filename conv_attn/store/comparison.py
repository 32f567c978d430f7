"""A study of several models or variants: where each one's run folder lies, and their tables side by side."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from conv_attn.hashing import file_name
from conv_attn.store import attention
from conv_attn.store.run import MANIFEST, RunFolder

STAGE = "comparison"
SUMMARY = "comparison/summary.json"
TABLES = [f"{view}{kind}" for view in ("overall", "by_depth", "by_layer") for kind in ("", "_differences")]
_CHILD = re.compile(r"((models|variants)/[\w-]+/?)+")


@dataclass(frozen=True)
class Member:
    model: str
    variant: str
    folder: RunFolder


def child(run: RunFolder, kind: str, name: str) -> RunFolder:
    """A plain name stands as it is. Lower case only, since some file systems ignore case."""
    return replace(run, root=run.path(f"{kind}/{name if re.fullmatch(r'[a-z0-9_-]{1,60}', name) else file_name(name)}"))


def children(run: RunFolder, runs: Sequence[dict[str, Any]]) -> list[RunFolder]:
    """Those that a summary lists, and that are still there: a run may be shared without them."""
    folders = (replace(run, root=run.path(one["folder"])) for one in runs if _CHILD.fullmatch(one["folder"]))
    return [folder for folder in folders if folder.exists(MANIFEST)]


def table_name(name: str) -> str:
    return f"comparison/{name}.parquet"


def begin(run: RunFolder, members: Sequence[Member], notices: list[str]) -> None:
    runs = [_describe(run, member) for member in members]
    run.record(STAGE, {"runs": runs, "notices": notices, "finished": False})


def finish(run: RunFolder, members: Sequence[Member]) -> None:
    for name in TABLES:
        parts = []
        for member in members:
            table = member.folder.read_table(attention.table_name(name))
            for column in ("variant", "model"):
                table = table.add_column(0, column, pa.array([getattr(member, column)] * len(table), pa.string()))
            parts.append(table)
        run.write_table(table_name(name), pa.concat_tables(parts))
    runs = [_describe(run, member) | member.folder.read_json(attention.SUMMARY) for member in members]
    run.write_json(SUMMARY, {"runs": runs})
    run.finish(STAGE)


def _describe(run: RunFolder, member: Member) -> dict[str, str]:
    folder = member.folder.root.removeprefix(run.root).lstrip("/") or "."
    return {"model": member.model, "variant": member.variant, "folder": folder}
