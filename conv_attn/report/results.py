"""What a run folder holds, read once for the terminal and the report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from conv_attn.store import attention, comparison, dumps, themes
from conv_attn.store.crawl import LEDGER, PREVALENCE
from conv_attn.store.run import RunFolder


@dataclass(frozen=True)
class Results:
    """An unfinished stage has no results: any summaries in its folder are from before it was extended."""

    stages: dict[str, Any]
    """The finished ones, as in run.json."""
    cautions: list[str]
    summary: dict[str, Any] | None
    comparison: dict[str, Any] | None
    """If there are several models or variants."""
    themes: dict[str, Any] | None
    ledger: dict[str, Any] | None
    prevalence: dict[str, Any] | None
    trend: list[dict[str, Any]] | None
    """If there are several dumps: each one's `dump`, `folder`, `counted` and `audited`."""

    @classmethod
    def read(cls, run: RunFolder) -> Results:
        stages = run.stages()
        finished = {name: stage for name, stage in stages.items() if stage["finished"]}
        cautions = [notice for stage in stages.values() for notice in stage["notices"]]
        cautions += [
            f"The {name} stage is unfinished, so its results are not shown. Run its command again to resume it."
            for name in stages
            if name not in finished
        ]
        members = dumps.members(run, stages[dumps.STAGE]) if dumps.STAGE in stages else {}
        trend = []
        for dump, folder in members.items():
            estimates = (_prevalence(folder) if folder else None) or {}
            trend.append({"dump": dump, "folder": stages[dumps.STAGE]["dumps"][dump]})
            trend[-1] |= {method: estimates.get(method) for method in ("counted", "audited")}
            cautions += folder.stages().get("scan", {}).get("notices", []) if folder else []
        return cls(
            stages=finished,
            cautions=list(dict.fromkeys(cautions)),
            summary=run.read_json(attention.SUMMARY) if "attention" in finished else None,
            comparison=run.read_json(comparison.SUMMARY) if comparison.STAGE in finished else None,
            themes=run.read_json(themes.SUMMARY) if "themes" in finished else None,
            ledger=run.read_json(LEDGER) if "scan" in finished else None,
            prevalence=_prevalence(run),
            trend=trend or None,
        )


def _prevalence(run: RunFolder) -> dict[str, Any] | None:
    finished = {name for name, stage in run.stages().items() if stage["finished"]}
    prevalence = run.read_json(PREVALENCE) if "scan" in finished else None
    if prevalence and "audit" not in finished:
        for estimates in filter(None, (prevalence, prevalence.get("deduplicated"))):
            estimates["audited"] = None
    return prevalence
