"""Heat maps of layer by head. The panels of a figure share one scale, and differences are centred on zero."""

import math
import textwrap
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from conv_attn.hashing import file_name
from conv_attn.report.plots import LABELS, Plot

PAPER_FIGURES = {("distance", True): 1, ("entropy", False): 4}
PANELS_A_ROW = 4


def heat_maps(heads: pa.Table, differences: pa.Table) -> Iterator[Plot]:
    for metric in ("distance", "entropy"):
        label = LABELS[metric]
        yield _figure(metric, f"{label} of each head", heads, metric, difference=False)
        for baseline in differences["baseline"].unique().to_pylist():
            table = differences.filter(pc.field("baseline") == baseline)
            name, caption = f"{metric}-minus-{file_name(baseline)}", f"{label} of each head, minus that on {baseline}"
            yield _figure(name, caption, table, metric, difference=True)


def grids(table: pa.Table, metric: str) -> dict[str, NDArray[np.float64]]:
    """Each domain's values as [layers, heads]."""
    result = {}
    for domain in table["domain"].unique().to_pylist():
        rows = table.filter((pc.field("domain") == domain) & (pc.field("metric") == metric))
        layer, head = rows["layer"].to_numpy(), rows["head"].to_numpy()
        result[domain] = np.full((layer.max() + 1, head.max() + 1), np.nan)
        result[domain][layer, head] = rows["value"].to_numpy()
    return result


def _figure(name: str, caption: str, table: pa.Table, metric: str, *, difference: bool) -> Plot:
    panels = grids(table, metric)
    limit = max(float(np.abs(grid).max()) for grid in panels.values()) or 1.0
    colours, low = ("RdBu_r", -limit) if difference else ("viridis", 0.0)
    columns, rows = min(len(panels), PANELS_A_ROW), math.ceil(len(panels) / PANELS_A_ROW)
    figure = Figure(figsize=(2.4 * columns + 1.2, 3.8 * rows), layout="constrained")
    for number, (domain, grid) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, number + 1)
        image = axes.imshow(
            grid, cmap=colours, vmin=low, vmax=limit, origin="lower", aspect="auto", interpolation="none"
        )
        axes.set_title(textwrap.fill(domain, 24), parse_math=False)
        axes.set(xlabel="Head", ylabel="" if number % columns else "Layer")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
    figure.colorbar(image, ax=figure.axes, label=LABELS[metric] + ", difference" * difference)
    original = PAPER_FIGURES.get((metric, difference))
    caption += f" (the paper's Figure {original})." if original else "."
    return Plot.of(name, caption, figure)
