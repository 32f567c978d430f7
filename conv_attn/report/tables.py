"""A table of text, worded once for the terminal and the report, and the ways in which numbers are written in it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from conv_attn.attention.sums import HEAD_LABELS
from conv_attn.wording import some

Row = Mapping[str, Any]
"""Of a table, whose columns name its keys."""
VALUES = ("value", "ci_low", "ci_high")
METRICS = {
    **HEAD_LABELS,
    "interdependency": ("Eq. 5", ""),
    "interdependency_total_no_first": ("Off-diagonal total without the first token", ""),
    "loss": ("Loss", "nats"),
    "weight_given": ("Weight given to other tokens", ""),
    "weight_given_no_first": ("Given, without the first token", ""),
    "weight_received": ("Received from later tokens", ""),
}
"""Each one's name in full, and its unit."""


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    labels: int = 1
    """How many columns, from the left, name a row or hold prose, and do not measure it."""
    original: str = ""
    """Its counterpart in the paper, such as `Table 2`."""
    folded: bool = False
    """Whether the page shows it only on a click."""


class Cell(str):
    """Text that remembers what it was written from, so that a table's CSV can hold the unrounded numbers."""

    raw: Row

    def __new__(cls, text: str, **raw: Any) -> Self:
        cell = super().__new__(cls, text)
        cell.raw = raw
        return cell


def number(value: float | None, style: str = ",.0f") -> Cell:
    return Cell("n/a" if value is None else f"{value:{style}}", value=value)


def chance(value: float, style: str) -> Cell:
    """A p-value or q-value, which is 0 only by underflow."""
    return number(value, style) if value else Cell("<1e-300", value=value)


def percent(share: float | None) -> Cell:
    """Three significant digits. The lower limit of an interval can have a hundred zeros before them."""
    if not share:
        return Cell("n/a" if share is None else "0%", value=share)
    return Cell("<0.00000001%" if share < 1e-10 else f"{share:.{max(0, -math.floor(math.log10(share)))}%}", value=share)


def interval(estimate: Row, sign: str = "") -> Cell:
    """The value and the half-width, to two significant digits of the latter."""
    raw = {name: estimate[name] for name in (*VALUES, "q_value", "effect_size") if name in estimate}
    if estimate["value"] is None:
        return Cell("n/a", **raw)
    if estimate["ci_high"] is None:
        return Cell(f"{estimate['value']:{sign}.4g} (no interval)", **raw)
    half_width = estimate["ci_high"] - estimate["value"]
    decimals = min(8, max(0, 1 - math.floor(math.log10(max(half_width, 1e-9)))))
    return Cell(f"{estimate['value']:{sign}.{decimals}f} ± {half_width:.{decimals}f}", **raw)


def span(estimate: Row, style: str = ".2f") -> Cell:
    """For an interval that is not symmetric, or has no width because everything was counted."""
    value, low, high = (estimate[name] for name in VALUES)
    limits = " (no interval)" if high is None else (f" ({low:{style}} to {high:{style}})" if low != high else "")
    return Cell("n/a" if value is None else f"{value:{style}}{limits}", value=value, ci_low=low, ci_high=high)


def across(row: Row) -> Row:
    """A row's estimate across corpora."""
    return {name: row[f"corpora_{name}"] for name in VALUES}


def counts_text(reasons: dict[str, int]) -> str:
    return some([f"{count:,} {reason.replace('_', ' ')}" for reason, count in reasons.items()]) or "none"


def metric_label(metric: str) -> str:
    name, unit = METRICS[metric]
    return f"{name} ({unit})" if unit else name
