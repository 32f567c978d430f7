"""Figures with a line or a cloud of points for each domain or model. Bands are 95% intervals."""

import textwrap
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from conv_attn.hashing import file_name
from conv_attn.report.plots import LABELS, Plot, Styles, add_legend, styles

METRICS = ("distance", "entropy", "entropy_no_first")
WEIGHTS = ("weight_given", "weight_given_no_first", "weight_received")
PANEL = 3.3
PAPER_FIGURES = {"layer": ("Figures 9 and 5", "Figure 2"), "head": ("Figures 10 and 6", "Figure 3")}


def profiles(axis: str, values: pa.Table, differences: pa.Table, looks: Styles) -> Iterator[Plot]:
    """By layer or by head."""
    caption = f"By {axis}, averaged over the {'heads' if axis == 'layer' else 'layers'}"
    entropies, distance = PAPER_FIGURES[axis]
    figure = _panels(values, axis, [METRICS], looks)
    yield Plot.of(f"by-{axis}", f"{caption} (the entropies are the paper's {entropies}).", figure)
    for baseline in distinct(differences, "baseline"):
        figure = _panels(where(differences, baseline=baseline), axis, [METRICS], looks)
        name = f"by-{axis}-minus-{file_name(baseline)}"
        yield Plot.of(name, f"{caption}, minus {baseline} (the distance is the paper's {distance}).", figure)


def positions(values: pa.Table, looks: Styles) -> Plot:
    figure = _panels(values, "position", [METRICS, WEIGHTS], looks)
    # The first token receives a hundred times as much as the others.
    figure.axes[-1].set_yscale("symlog", linthresh=1)
    figure.axes[-1].set_ylim(bottom=0)
    caption = "By position. Above: all layers and heads. Below: the middle layer's heads (the paper's Figure 7)."
    caption += " The last panel's scale is logarithmic above 1."
    return Plot.of("by-position", caption, figure)


def embeddings(points: pa.Table, titles: dict[str, str], looks: Styles) -> Plot:
    """`titles` holds one for each block."""
    figure = Figure(figsize=(PANEL * len(titles), PANEL + 0.8), layout="constrained")
    size = min(30, max(3, 6000 / len(points)))
    for axes, (block, title) in zip(figure.subplots(1, len(titles)), titles.items(), strict=True):
        for domain, look in looks.items():
            cloud = where(points, block=block, domain=domain)
            options = {"color": look["color"], "marker": look["marker"], "alpha": 0.7, "linewidths": 0}
            axes.scatter(cloud["x"].to_numpy(), cloud["y"].to_numpy(), size, **options)
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, fontsize=10)
    add_legend(figure, {name: look | {"linestyle": ""} for name, look in looks.items()})
    caption = "t-SNE of each window's mean hidden state (the paper's Figure 8). Distances in it are not to scale."
    return Plot.of("t-sne", caption, figure)


def models_by_depth(differences: pa.Table, values: pa.Table) -> Iterator[Plot]:
    """Rows of by_layer for one variant. With a single domain there are no differences, so its values are shown."""
    looks = styles(distinct(values, "model"))
    panels = {name: (name, where(values, domain=name)) for name in distinct(values, "domain") if not len(differences)}
    for baseline in distinct(differences, "baseline"):
        compared = where(differences, baseline=baseline)
        for name in distinct(compared, "domain"):
            panels[f"{name}\0{baseline}"] = f"{name} minus {baseline}", where(compared, domain=name)
    for key, (title, table) in panels.items():
        figure = _panels(table, "depth", [METRICS], looks, by="model")
        yield Plot.of(f"by-depth-{file_name(key)}", f"Each model's layers by relative depth: {title}.", figure)


def where(table: pa.Table, **values: str) -> pa.Table:
    for column, value in values.items():
        table = table.filter(pc.equal(table[column], value))
    return table


def distinct(table: pa.Table, column: str) -> list[str]:
    return list(table[column].unique().to_pylist())


def _panels(table: pa.Table, axis: str, metrics: Sequence[Sequence[str]], looks: Styles, by: str = "domain") -> Figure:
    looks = {name: looks[name] for name in distinct(table, by)}
    difference = "baseline" in table.column_names
    figure = Figure(figsize=(PANEL * len(metrics[0]), 2.7 * len(metrics) + 0.4), layout="constrained")
    for row, names in zip(figure.subplots(len(metrics), len(metrics[0]), squeeze=False), metrics, strict=True):
        for axes, metric in zip(row, names, strict=True):
            for name, look in looks.items():
                _line(axes, where(table, metric=metric, **{by: name}), axis, look)
            if difference:
                axes.axhline(0, color="0.4", linewidth=0.8)
            axes.set_title(textwrap.fill(LABELS[metric] + ", difference" * difference, 40), fontsize=10)
            axes.set_xlabel("Relative depth" if axis == "depth" else axis.capitalize())
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=axis != "depth", steps=[1, 2, 5, 10]))
            axes.spines[["top", "right"]].set_visible(False)
    add_legend(figure, looks)
    return figure


def _line(axes: Axes, rows: pa.Table, axis: str, look: dict[str, str]) -> None:
    x, value, low, high = (rows[name].to_numpy() for name in (axis, "value", "ci_low", "ci_high"))
    axes.fill_between(x, low, high, color=look["color"], alpha=0.2, linewidth=0)
    dense = len(x) > 48
    axes.plot(x, value, markersize=0 if dense else 2.5, linewidth=0.7 if dense else 1.2, **look)  # type: ignore[arg-type]
