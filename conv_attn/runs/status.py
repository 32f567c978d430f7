"""`status.json`: what the commands that worked on a folder have used, and how far the latest one is."""

import logging
import time
from contextlib import suppress
from typing import Any, TypedDict, cast

from conv_attn.errors import UserError
from conv_attn.io.storage import MANIFEST, STATUS
from conv_attn.runs.folder import Folder
from conv_attn.runs.lock import is_held
from conv_attn.runs.run import RunFolder

log = logging.getLogger(__name__)

BEAT_SECONDS = 15.0
SILENT_BEATS = 6
HOURS = {"node_hours": "nodes", "core_hours": "cores", "gpu_hours": "gpus"}


class Snapshot(TypedDict):
    """How far a scan is."""

    shards: int
    done: int
    failed: int
    failures: dict[str, str]
    waiting: str | None
    counted: Any


class Step(TypedDict):
    label: str
    done: int
    total: int
    an_hour: float | None
    seconds_left: float | None


class Status(TypedDict, total=False):
    """The file. `describe` adds the keys from `state` on."""

    used: dict[str, float]
    step: Step | None
    scans: dict[str, Snapshot]
    commands: list[dict[str, Any]]
    state: str
    seconds_since_update: float | None
    message: str | None
    stages: dict[str, bool]


def read(folder: Folder) -> Status:
    """It only describes the work, so a damaged one stops nothing."""
    if folder.exists(STATUS):
        with suppress(UserError):
            if isinstance(status := folder.read_json(STATUS), dict) and status.keys() >= {"commands", "step", "scans"}:
                return cast(Status, status)
        log.warning("%s is damaged, so earlier commands and their hours are unknown.", folder.path(STATUS))
    return {"commands": [], "step": None, "scans": {}}


def describe(location: str) -> Status:
    """The file, with the run's `state` and `stages`. It reads two small files, however large the run is."""
    run = RunFolder.at(location)
    held = is_held(run.root)
    if not (held or run.exists(STATUS) or run.exists(MANIFEST)):
        raise UserError(f"No run has begun in '{location}': it has no {STATUS} or {MANIFEST}. Give the --out of a run.")
    status = read(run)
    last: Any = status["commands"][-1] if status["commands"] else {"state": "unknown", "message": None}
    silence = max(0.0, time.time() - last["updated"]) if "updated" in last else None
    # A command that was killed has left `running` as its last word.
    state = "silent" if last["state"] == "running" and (silence or 0) > SILENT_BEATS * BEAT_SECONDS else last["state"]
    if held and last["state"] != "running":
        # A command holds the lock before it has anything to report, and again while it writes the report.
        state, last = "busy", last | {"message": None}
    stages = {name: stage["finished"] for name, stage in run.stages().items()}
    known = Status(state=state, seconds_since_update=silence, message=last["message"], stages=stages)
    return known | status | {"step": status["step"] if state == "running" else None}
