"""Figures of several models, controls or crawls. A domain keeps its colour, so models differ by dash and marker."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING

import pyarrow as pa

from conv_attn.report.figures.curves import BANDS, line
from conv_attn.report.figures.looks import DASHES, GREY, Looks
from conv_attn.report.figures.plots import CHARACTER, Plot, few_ticks, label, panels, safe_name
from conv_attn.report.measurements import Model, distinct, where
from conv_attn.report.tables import Row, metric_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN = ("distance", "entropy")
MARKERS = "os^Dv"


def whole_model_differences(models: Sequence[Model], looks: Looks) -> Iterator[Plot]:
    """For each baseline, a row for each model and variant. Nothing if that is a single row."""
    by_baseline: dict[str, dict[str, Row]] = {}
    for model in models:
        for one in model.measurements:
            parts = [model.name] * (len(models) > 1) + [one.variant] * any(other.controls for other in models)
            for baseline, compared in one.summary["differences"].items():
                by_baseline.setdefault(baseline, {}).update({", ".join(parts): compared} if compared else {})
    for baseline, rows in by_baseline.items():
        if len(rows) > 1:
            caption = f"Each domain minus {baseline} over all heads, with 95% intervals."
            yield Plot(safe_name("side-by-side-minus", baseline), caption, partial(_forest, rows, baseline, looks))


def _forest(rows: dict[str, Row], baseline: str, looks: Looks) -> Figure:
    legend = {name: looks[name] | {"linestyle": "-"} for compared in rows.values() for name in compared}
    names = [label(name, 36) for name in rows]
    height, left = len(rows) * (0.14 + 0.075 * len(legend)), 0.2 + max(map(len, names)) * CHARACTER * 0.9
    figure, places = panels(1, len(SHOWN), height, legend=legend, left=left, gap=0.25)
    for axes, metric in zip(places, SHOWN, strict=True):
        for number, (domain, look) in enumerate(legend.items()):
            shift = 0.75 * ((number + 0.5) / len(legend) - 0.5)
            found = {y + shift: one[domain][metric] for y, one in enumerate(rows.values()) if domain in one}
            values = [one["value"] for one in found.values()]
            arms = [0 if one["ci_high"] is None else one["ci_high"] - one["value"] for one in found.values()]
            axes.errorbar(values, list(found), xerr=arms, ms=3, elinewidth=1, **look | {"linestyle": ""})
        for y in range(1, len(rows), 2):
            axes.axhspan(y - 0.5, y + 0.5, color="0.95", linewidth=0, zorder=0)
        axes.axvline(0, color=GREY, linewidth=0.6, zorder=1)
        few_ticks(axes)
        axes.set(title=metric_label(metric), xlabel=f"Minus {label(baseline)}", ylim=(len(rows) - 0.5, -0.5), yticks=[])
    places[0].set_yticks(range(len(rows)), names)
    return figure


def models_by_depth(models: Sequence[Model], looks: Looks) -> Iterator[Plot]:
    """For each comparison that two models have. Where they share none, the domains' own values are shown."""
    differences: dict[tuple[str, ...], dict[str, pa.Table]] = {}
    values: dict[tuple[str, ...], dict[str, pa.Table]] = {}
    for model in models:
        compared, own = (model.main.table(name) for name in ("by_layer_differences", "by_layer"))
        for baseline, names in model.main.summary["differences"].items():
            for name in names:
                table = where(compared, domain=name, baseline=baseline)
                differences.setdefault((name, "minus", baseline), {})[model.name] = table
        for name in distinct(own, "domain"):
            values.setdefault((name,), {})[model.name] = where(own, domain=name)
    shared = [{key: tables for key, tables in one.items() if len(tables) > 1} for one in (differences, values)]
    strokes = dict(zip((model.name for model in models), zip(cycle(DASHES), cycle(MARKERS)), strict=False))
    for key, tables in (shared[0] or shared[1]).items():
        legend = {name: looks[key[0]] | {"linestyle": strokes[name][0], "marker": strokes[name][1]} for name in tables}
        caption = f"Each model's layers by relative depth: {' '.join(key)}. {BANDS}"
        yield Plot(safe_name("by-depth", *key), caption, partial(_depths, tables, key, legend))


def _depths(tables: dict[str, pa.Table], key: Sequence[str], legend: Looks) -> Figure:
    figure, places = panels(1, len(SHOWN), 1.55, legend=legend, gap=0.68)
    for axes, metric in zip(places, SHOWN, strict=True):
        for name, table in tables.items():
            line(axes, where(table, metric=metric), "depth", legend[name])
        if len(key) > 1:
            axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        title = " ".join(label(part, 36 // min(2, len(key)) + 1) for part in key)
        axes.set(title=title, xlabel="Relative depth", ylabel=metric_label(metric), xlim=(0, 1))
        few_ticks(axes)
    return figure
