"""From a model's or a variant's run folder to the study that it belongs to. Only reads."""

import re
from typing import Any

from conv_attn.store import comparison
from conv_attn.store.run import RunFolder

_PLACES = (r"models/[\w-]+/variants/[\w-]+", r"(?:models|variants)/[\w-]+")


def members(run: RunFolder) -> list[tuple[dict[str, Any], RunFolder | None]]:
    """Each `model`, `variant` and `folder` that the run compares, and that folder if it is there."""
    runs = run.stages().get(comparison.STAGE, {}).get("runs", [])
    return [(one, run if one["folder"] == "." else next(iter(comparison.children(run, [one])), None)) for one in runs]


def study_of(run: RunFolder) -> RunFolder:
    """The folder above that compares this run with others, or else the run itself."""
    for place in _PLACES:
        if found := re.fullmatch(f"(.+)/({place})", run.root):
            above = RunFolder(found[1])
            if any(one["folder"] == found[2] for one in above.stages().get(comparison.STAGE, {}).get("runs", [])):
                return above
    return run
