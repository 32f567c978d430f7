"""Figures with a line or a cloud of points for each domain. Bands are 95% intervals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from conv_attn.report.figures.plots import GREY, Looks, Plot, few_ticks, label, panels, paper_name
from conv_attn.report.measurements import Measurement, distinct
from conv_attn.report.tables import VALUES, metric_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Panel = tuple[pl.DataFrame, str, str]
"""A table, the metric to take from it, and the label of the y axis."""
OVER = {"layer": "by layer, averaged over the heads", "head": "by head, averaged over the layers"}
BANDS = "Bands are 95% intervals."
WITHOUT_FIRST = ("entropy_no_first", "entropy_renormalized")
WEIGHTS = ("weight_given", "weight_given_no_first", "weight_received")


def distance_profiles(measurement: Measurement, looks: Looks) -> Iterator[Plot]:
    """Figures 2 and 3, for each baseline."""
    for number, axis in ((2, "layer"), (3, "head")):
        differences = measurement.table(f"by_{axis}_differences")
        for baseline in distinct(differences, "baseline"):
            panel = differences.filter(baseline=baseline), "distance", f"Minus {label(baseline, 18)}"
            name = paper_name(number, f"distance-by-{axis}-minus", baseline)
            caption = f"Attention distance {OVER[axis]}, minus that in {baseline}. {BANDS}"
            yield Plot(name, caption, partial(_lines, [[panel]], axis, looks), f"Figure {number}")


def entropy_profiles(measurement: Measurement, looks: Looks) -> Iterator[Plot]:
    """Figures 5, 6, 9 and 10. The domains' curves lie close, so their differences are drawn too."""
    for number, axis in ((5, "layer"), (6, "head"), (9, "layer"), (10, "head")):
        differences = measurement.table(f"by_{axis}_differences")
        tables = [(measurement.table(f"by_{axis}"), "")] + [
            (differences.filter(baseline=baseline), f"Minus {label(baseline, 18)}")
            for baseline in distinct(differences, "baseline")[:1]
        ]
        if number < 9:
            rows = [[(table, metric, side) for metric in WITHOUT_FIRST] for table, side in tables]
            name = f"entropy-without-first-by-{axis}"
            caption = f"Entropy without the first token {OVER[axis]}. The paper does not say whether it renormalises: "
            caption += "on the left the first token's term is left out, and on the right the other weights sum to 1."
        else:
            rows, name = [[(table, "entropy", side) for table, side in tables]], f"entropy-by-{axis}"
            caption = f"Entropy with the first token {OVER[axis]}."
        draw = partial(_lines, rows, axis, looks, shared=number < 9)
        yield Plot(paper_name(number, name), f"{caption} {BANDS}", draw, f"Figure {number}")


def weights(measurement: Measurement, looks: Looks) -> Plot:
    def draw() -> Figure:
        table = measurement.table("by_position")
        figure = _lines([[(table, metric, "") for metric in WEIGHTS]], "position", looks)
        # The first token receives a hundred times as much as the others.
        received = figure.axes[-1]
        received.set_yscale("symlog", linthresh=1, linscale=2)
        received.yaxis.set_major_formatter("{x:g}")
        received.set_ylim(0, max(1, received.get_ylim()[1]))
        return figure

    caption = (
        f"Attention by position, in the middle layer ({measurement.middle_layer}) and averaged over its heads. The "
        "paper does not say which way it sums, so all three readings are given. The last scale is logarithmic above 1. "
        f"{BANDS}"
    )
    return Plot(paper_name(7, "weight-by-position"), caption, draw, "Figure 7")


def positions(measurement: Measurement, looks: Looks) -> Plot:
    def draw() -> Figure:
        table = measurement.table("by_position")
        return _lines([[(table, metric, "") for metric in ("distance", "entropy")]], "position", looks)

    caption = f"Why length is a confound: distance and entropy by position, over all layers and heads. {BANDS}"
    return Plot("by-position", caption, draw)


def embeddings(measurement: Measurement, looks: Looks) -> Iterator[Plot]:
    """Nothing if the run has too few windows for it."""
    points = measurement.table("embeddings")
    if not points["x"].null_count():
        caption = "t-SNE of each window's mean hidden state. Distances in it are not to scale: see the table below."
        yield Plot(paper_name(8, "t-sne"), caption, partial(_clouds, points, looks), "Figure 8")


def _clouds(points: pl.DataFrame, looks: Looks) -> Figure:
    blocks = distinct(points, "block")
    legend: Looks = {name: looks[name] | {"linestyle": ""} for name in distinct(points, "domain")}
    figure, places = panels(
        1, len(blocks), 2.15, legend=legend, left=0.06, right=0.06, gap=0.12, below=0.06, wraps=True
    )
    size = min(4.5, max(1.5, (6000 / len(points)) ** 0.5))
    for axes, block in zip(places, blocks, strict=True):
        for domain, look in legend.items():
            cloud = points.filter(block=block, domain=domain)
            axes.plot(cloud["x"].to_numpy(), cloud["y"].to_numpy(), ms=size, mew=0, alpha=0.7, **look)
        axes.set(xticks=[], yticks=[], title=f"{block.capitalize()} layer ({cloud['layer'][0]})")
        axes.spines[:].set(visible=True, color="0.7")
    return figure


def _lines(rows: Sequence[Sequence[Panel]], axis: str, looks: Looks, *, shared: bool = False) -> Figure:
    """With `shared`, the panels of a row have one scale."""
    flat = [panel for row in rows for panel in row]
    legend = {name: looks[name] for table, _, _ in flat for name in distinct(table, "domain")}
    figure, places = panels(
        len(rows), len(rows[0]), 1.55, legend=legend, gap=0.68 if len(rows[0]) < 3 else 0.42, wraps=True
    )
    for axes, panel in zip(places, flat, strict=True):
        draw_lines(axes, panel, axis, looks)
    for start in range(0, len(places), len(rows[0])) if shared else ():
        share_scale(places[start : start + len(rows[0])])
    return figure


def draw_lines(axes: Axes, panel: Panel, axis: str, looks: Looks) -> None:
    """At most 16 points of a line have a marker, which tells the lines apart in grey."""
    table, metric, side = panel
    table = table.filter(metric=metric)
    for name in distinct(table, "domain"):
        rows = table.filter(domain=name)
        x, value, low, high = (rows[column].to_numpy() for column in (axis, *VALUES))
        axes.fill_between(x, low, high, color=looks[name]["color"], alpha=0.2, linewidth=0)
        size, width = (0, 0.5) if len(x) > 128 else (2.8, 1)
        axes.plot(x, value, ms=size, markevery=-(-len(x) // 16), linewidth=width, **looks[name])
    if side:
        axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    axes.set(title=metric_label(metric), xlabel=axis.capitalize(), ylabel=side)
    few_ticks(axes, integer="x" if axis != "depth" else "")


def share_scale(places: Sequence[Axes]) -> None:
    limits = [limit for axes in places for limit in axes.get_ylim()]
    for axes in places:
        axes.set_ylim(min(limits), max(limits))
