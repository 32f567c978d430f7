"""`status.json`: what the commands that worked on a folder have used, and how far the latest one is."""

import time
from typing import Any

from conv_attn.errors import UserError
from conv_attn.io.storage import MANIFEST
from conv_attn.runs.folder import Folder
from conv_attn.runs.run import STATUS, RunFolder

BEAT_SECONDS = 15.0
SILENT_BEATS = 6
HOURS = {"node_hours": "nodes", "core_hours": "cores", "gpu_hours": "gpus"}


def read(folder: Folder) -> dict[str, Any]:
    return dict(folder.read_json(STATUS)) if folder.exists(STATUS) else {"commands": [], "step": None, "scans": {}}


def describe(location: str) -> dict[str, Any]:
    """The file, with the run's `state` and `stages`. It reads two small files, however large the run is."""
    run = RunFolder.at(location)
    if not (run.exists(STATUS) or run.exists(MANIFEST)):
        raise UserError(f"No run has begun in '{location}': it has no {STATUS} or {MANIFEST}. Give the --out of a run.")
    status = read(run)
    last: dict[str, Any] = status["commands"][-1] if status["commands"] else {"state": "unknown", "message": None}
    silence = max(0.0, time.time() - last["updated"]) if "updated" in last else None
    # A command that was killed has left `running` as its last word.
    state = "silent" if last["state"] == "running" and (silence or 0) > SILENT_BEATS * BEAT_SECONDS else last["state"]
    known = {"state": state, "seconds_since_update": silence, "message": last["message"]}
    stages = {name: stage["finished"] for name, stage in run.stages().items()}
    return known | {"stages": stages} | status | ({} if state == "running" else {"step": None})


def write(
    folder: Folder, earlier: dict[str, Any], command: dict[str, Any], step: dict[str, Any] | None, scans: dict[str, Any]
) -> None:
    commands = [*earlier["commands"], command]
    used = {name: sum(one[name] for one in commands) for name in HOURS}
    folder.write_json(STATUS, {"used": used, "step": step, "scans": scans or earlier["scans"], "commands": commands})


Snapshot = dict[str, Any]
