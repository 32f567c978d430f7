"""How far a run is, as tables of text."""

from collections.abc import Iterator
from datetime import timedelta

from conv_attn.report.prevalence_tables import value_and_limits
from conv_attn.report.tables import Table
from conv_attn.runs.status import Snapshot, Status

STATES = {
    "silent": "silent, and probably killed; run its command again to resume",
    "busy": "a command is starting, or writing its report",
}


def used_text(used: dict[str, float]) -> str:
    return "{node_hours:,.2f} node-hours, with {core_hours:,.2f} core-hours and {gpu_hours:,.2f} GPU-hours".format(
        **used
    )


def status_tables(status: Status) -> Iterator[Table]:
    state = STATES.get(status["state"], status["state"])
    rows = [["State", state]]
    if status["seconds_since_update"] is not None:
        rows.append(["Last heard", f"{_duration(status['seconds_since_update'])} ago"])
    rows += [[f"Stage {name}", "finished" if done else "unfinished"] for name, done in status["stages"].items()]
    if step := status["step"]:
        rows.append(["Now", f"{step['label']}: {step['done']:,} of {step['total']:,}"])
        rate, left = step["an_hour"], step["seconds_left"]
        rows.append(["Rate", "not known yet" if rate is None else f"{rate:,.0f} an hour"])
        rows.append(["ETA of this step", "not known yet" if left is None else _duration(left)])
    if status.get("used"):
        rows.append(["Used", used_text(status["used"])])
    yield Table("Status", ["", ""], rows, [status["message"]] if status["message"] else [], labels=2)
    if status["scans"]:
        yield _scans(status["scans"])


def _scans(scans: dict[str, Snapshot]) -> Table:
    rows, notes = [], []
    for name, scan in scans.items():
        counts = (scan["shards"], scan["done"], scan["failed"], scan["counted"]["pages"])
        rows.append([name, *(f"{count:,}" for count in counts), *value_and_limits(scan["counted"])])
        if waiting := scan.get("waiting"):
            notes.append(f"{name}: {waiting}.")
        notes += [f"{shard}: {cause}." for shard, cause in scan["failures"].items()]
        if more := scan["failed"] - len(scan["failures"]):
            notes.append(f"crawl/failures.json lists {more:,} more.")
    counted = [scan["counted"] for scan in scans.values() if scan["done"]]
    notes += dict.fromkeys(filter(None, (note for one in counted for note in (one["assumption"], *one["warnings"]))))
    notes.append("The count is of the shards that are done, and includes the classifier's false alarms.")
    return Table("Scan so far", ["Source", "Shards", "Done", "Failed", "Pages", "Counted", "95% interval"], rows, notes)


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
