"""Figures 11 to 14: a text of each domain, coloured by its tokens' entropy in one head, for print."""

from __future__ import annotations

import math
import unicodedata
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from conv_attn.attention.examples import Example, ExampleText
from conv_attn.report.figures.plots import MONO, Plot, check_width, figure_width, label, paper_name, safe_name
from conv_attn.report.measurements import ROLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POINTS, ADVANCE = 7, 1233 / 2048
"""Every character of the font is ADVANCE times its size wide, so that the colours can be one image behind the text."""
COLUMNS, MOST_LINES, LINE = 116, 30, 0.145
SHADE = "#F0781E"
FIRST_FIGURE = 11


def token_figures(example: Example, roles: dict[str, str | None]) -> dict[str, Plot]:
    """By domain, on one scale. Each role's first domain has the paper's number."""
    top = max((max(text["entropy"]) for text in example["texts"]), default=0) or 1.0
    head, plots = f"layer {example['layer']}, head {example['head']}", {}
    numbers = {role: number for number, role in enumerate(ROLES, FIRST_FIGURE)}
    for text in example["texts"]:
        name = text["domain"]
        caption = f"A text of {name}, coloured by each token's entropy in {head}."
        draw = partial(_draw, text, f"{label(name, 50)}: {head}", top)
        if number := numbers.pop(roles[name] or "", None):
            plots[name] = Plot(paper_name(number, "tokens", name), caption, draw, f"Figure {number}")
        else:
            plots[name] = Plot(safe_name("tokens", name), caption, draw)
    return plots


def _draw(text: ExampleText, title: str, top: float) -> Figure:
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.figure import Figure

    cells = [
        (_shown(one), value) for token, value in zip(text["tokens"], text["entropy"], strict=True) for one in token
    ]
    lines = _wrap(cells)
    title += ", cut short" if len(lines) > MOST_LINES else ""
    lines = lines[:MOST_LINES]
    shades = np.array([[value for _, value in line] + [math.nan] * (COLUMNS - len(line)) for line in lines])

    width, height = COLUMNS * POINTS * ADVANCE / 72, len(lines) * LINE
    check_width(width)
    whole = figure_width()
    figure = Figure((whole, total := height + 0.48))
    axes = figure.add_axes(((1 - width / whole) / 2, 0.06 / total, width / whole, height / total))
    colours = LinearSegmentedColormap.from_list("entropy", ["white", SHADE])
    extent = (0, COLUMNS, len(lines), 0)
    image = axes.imshow(shades, colours, vmin=0, vmax=top, extent=extent, aspect="auto", interpolation="none")
    axes.set_axis_off()
    for number, line in enumerate(lines):
        axes.text(0, number + 0.74, "".join(character for character, _ in line), family=MONO, size=POINTS)
    heading = 1 - 0.19 / total
    figure.text(axes.get_position().x0, heading, title, family=MONO)
    figure.text(0.79, heading, "Entropy (nats)", family=MONO, ha="right")
    bar = figure.add_axes((0.805, heading, 0.165, 0.08 / total))
    figure.colorbar(image, bar, orientation="horizontal", ticks=[0, top], format="{x:.2g}")
    bar.tick_params(labelfontfamily=MONO, length=2, pad=1)
    return figure


def _wrap(cells: list[tuple[str, float]]) -> list[list[tuple[str, float]]]:
    """After a space or a line break, if there is one near the line's end."""
    lines = []
    while len(cells) > COLUMNS:
        end = next((end for end in range(COLUMNS, COLUMNS - 20, -1) if cells[end - 1][0] in " ↵"), COLUMNS)
        lines.append(cells[:end])
        cells = cells[end:]
    return [*lines, cells]


def _shown(character: str) -> str:
    """Anything that would not take exactly one cell, from left to right, becomes a box."""
    if character.isspace():
        return "↵" if character == "\n" else " "
    plain = not unicodedata.category(character).startswith(("C", "M")) and unicodedata.bidirectional(character) not in (
        "R",
        "AL",
        "AN",
    )
    return character if plain and ord(character) in _characters() else "□"


@cache
def _characters() -> set[int]:
    from matplotlib import font_manager

    return set(font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[MONO]))).get_charmap())
