"""What all figures share: their colours, their legend, and how they become files."""

import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's palette, which colour-blind readers can tell apart, without its yellow.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LABELS = {
    "distance": "Attention distance (tokens)",
    "entropy": "Attention entropy (nats)",
    "entropy_no_first": "Entropy without the first token (nats)",
    "weight_given": "Weight given to other tokens",
    "weight_given_no_first": "Weight given, without the first token",
    "weight_received": "Weight received from later tokens",
}

Styles = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Plot:
    name: str
    """Safe as a file name."""
    caption: str
    images: dict[str, bytes]
    """By format: png and pdf."""

    @classmethod
    def of(cls, name: str, caption: str, figure: Figure) -> "Plot":
        images = {}
        with warnings.catch_warnings():
            # A domain's name in a script that the font lacks shows as boxes; the report's tables spell it out.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            for kind in ("png", "pdf"):
                figure.savefig(content := io.BytesIO(), format=kind, dpi=150)
                images[kind] = content.getvalue()
                # Laying out costs as much as drawing, and once is enough.
                figure.set_layout_engine("none")
        return cls(name, caption, images)


def styles(names: Iterable[str]) -> Styles:
    """A colour for each name, and once the colours run out another marker and dash."""
    looks = cycle(product(zip("os^D", ("-", "--", ":", "-."), strict=True), COLOURS))
    return {
        name: {"color": colour, "marker": marker, "linestyle": dash}
        for name, ((marker, dash), colour) in zip(names, looks, strict=False)
    }


def add_legend(figure: Figure, shown: Styles) -> None:
    handles = [Line2D([], [], **style) for style in shown.values()]
    columns = max(1, min(len(shown), int(figure.get_figwidth() * 11) // (max(map(len, shown)) + 8)))
    legend = figure.legend(handles, ["x"] * len(shown), loc="outside upper center", ncols=columns, frameon=False)
    # Set afterwards, so that matplotlib neither hides a name that starts with _ nor reads $ as mathematics.
    for text, name in zip(legend.get_texts(), shown, strict=True):
        text.set(text=name, parse_math=False)
