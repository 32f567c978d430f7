"""A table of text, worded once for the terminal and the report, and the ways in which numbers are written in it."""

import math
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    labels: int = 1
    """How many columns, from the left, name a row and do not measure it."""


def interval(estimate: dict[str, Any], sign: str = "") -> str:
    """The value and the half-width, to two significant digits of the latter."""
    if estimate["value"] is None:
        return "n/a"
    if estimate["ci_high"] is None:
        return f"{estimate['value']:{sign}.4g} (no interval)"
    half_width = estimate["ci_high"] - estimate["value"]
    decimals = min(8, max(0, 1 - math.floor(math.log10(max(half_width, 1e-9)))))
    return f"{estimate['value']:{sign}.{decimals}f} ± {half_width:.{decimals}f}"


def counts_text(counts: dict[str, int], *, reasons: bool = False) -> str:
    return (
        some([f"{count:,} {name.replace('_', ' ') if reasons else name}" for name, count in counts.items()]) or "none"
    )


def some(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
