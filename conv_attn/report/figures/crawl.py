"""Figures of the crawl: the funnel from records to conversations, and prevalence from dump to dump."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

from conv_attn.prevalence import results
from conv_attn.report.claims.paper import PAGES
from conv_attn.report.figures.plots import CHARACTER, GREY, ROLE_LOOKS, Look, Looks, Plot, label, panels
from conv_attn.report.measurements import Crawl
from conv_attn.report.tables import VALUES, Row, span
from conv_attn.warc import is_dump

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TALK = ROLE_LOOKS["conversation"][0]
TITLES = {"audited": "By the audit", "counted": "By the classifier's count, false alarms included"}
METHODS: Looks = {
    "Audited": {"color": TALK, "marker": "o", "linestyle": ""},
    "Audited (not verified)": {"color": TALK, "marker": "o", "linestyle": "", "markerfacecolor": "white"},
    "Counted": {"color": GREY, "marker": "s", "linestyle": ""},
}
EMPTY = 0.5
"""Where a bar starts, on its logarithmic scale."""


def funnel(crawl: Crawl) -> Plot:
    ledger, counted, audited = crawl.ledger, crawl.prevalence["counted"], crawl.prevalence.get("audited")
    steps = {"Records read": ledger["records"], "Pages with text in the language": ledger["pages"]}
    steps["Passed the screen"] = ledger["passed_screen"]
    if crawl.settings.score_all:
        steps["Called conversation, passed or not"] = counted["hits"]
    else:
        steps["Of those, called conversation"] = counted["hits"] - counted["screened_out_hits"]
    estimates = {
        f"{_method(name, one)}, of all pages": {key: one[key] and one[key] * ledger["pages"] for key in VALUES}
        for name, one in (("counted", counted), ("audited", audited))
        if one and ledger["pages"]
    }
    caption = (
        "From records to conversations, on a logarithmic scale. Grey bars are counts. The others are estimates with "
        "95% intervals, which allow for the pages that the screen left out."
    )
    return Plot("funnel", caption, partial(_funnel, steps, estimates))


def _funnel(steps: dict[str, int], estimates: Mapping[str, Row]) -> Figure:
    names = [*steps, *estimates]
    texts = [f"{count:,}" for count in steps.values()]
    texts += [span(one, ",.0f") if one["value"] is not None else "no value" for one in estimates.values()]
    right = 0.15 + CHARACTER * max(map(len, texts))
    figure, [axes] = panels(1, 1, 0.27 * len(names), left=2.15, right=right, above=0.08)
    sizes = [*steps.values(), *(one["value"] or 0 for one in estimates.values())]
    colours = ["0.72"] * len(steps) + [TALK if name.startswith("Audited,") else "#EAAE80" for name in estimates]
    axes.barh(range(len(names)), [max(0, size - EMPTY) for size in sizes], 0.7, EMPTY, color=colours)
    for y, one in enumerate(estimates.values(), len(steps)):
        axes.plot([max(EMPTY, one["ci_low"]), max(EMPTY, one["ci_high"])], [y, y], "k|-", linewidth=0.8, ms=5)
    for y, text in enumerate(texts):
        axes.text(1.02, y, text, va="center", transform=axes.get_yaxis_transform())
    axes.set(
        xscale="log", xlim=(EMPTY, 1.3 * max(10, *sizes)), ylim=(len(names) - 0.5, -0.5), xlabel="Records or pages"
    )
    axes.minorticks_off()
    axes.locator_params("x", numticks=4)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_yticks(range(len(names)), names)
    return figure


def prevalence_plots(name: str, crawls: Sequence[Crawl]) -> Iterator[Plot]:
    """Dumps stand at their dates, and anything else evenly. Nothing until one has a value."""
    dated = all(is_dump(crawl.name) for crawl in crawls)
    places = {crawl.name: _year(crawl.name) if dated else number for number, crawl in enumerate(crawls)}
    found: dict[str, dict[float, Row]] = {}
    for method, crawl in product(results.METHODS, crawls):
        if (one := crawl.prevalence.get(method)) and one["value"] is not None:
            found.setdefault(method, {})[places[crawl.name]] = one
    if found:
        caption = "The share of pages that are conversation, with 95% intervals."
        yield Plot(name, caption, partial(_prevalence, found, places, dated))


def _prevalence(found: dict[str, dict[float, Row]], places: dict[str, float], dated: bool) -> Figure:
    """Each method has its own scale, since the count can be a hundred times the audit's figure."""
    limit: Look = {"color": "0.3", "linestyle": ":", "marker": ""}
    shown = {_method(method, one) for method, points in found.items() for one in points.values()}
    legend = {name: look for name, look in METHODS.items() if name in shown} | {"The paper's upper limit": limit}
    slanted = len(places) > 3
    figure, rows = panels(len(found), 1, 1.6, legend=legend, left=0.9, below=0.95 if slanted else 0.42)
    names = [name.removeprefix("CC-MAIN-") if dated else label(name, 18 if slanted else 28) for name in places]
    first, last = min(places.values()), max(places.values())
    room = ((last - first) or 1) / len(places) / 2
    for axes, (method, points) in zip(rows, found.items(), strict=True):
        for place, one in points.items():
            arms = [[one["value"] - one["ci_low"]], [one["ci_high"] - one["value"]]]
            axes.errorbar(place, one["value"], arms, ms=4, capsize=2, clip_on=False, **METHODS[_method(method, one)])
        axes.axhline(PAGES.limit, linewidth=0.9, **limit)
        axes.set_xticks(list(places.values()), names, rotation=40 * slanted, ha="right" if slanted else "center")
        axes.set(title=TITLES[method], xlabel="Dump (year and week)" if dated else "", ylabel="Pages")
        axes.set(xlim=(first - room, last + room), ylim=(0, 1.05 * max(PAGES.limit, axes.get_ylim()[1])))
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    return figure


def _method(name: str, estimate: Row) -> str:
    return name.title() + (" (not verified)" if estimate.get("verified") is False else "")


def _year(dump: str) -> float:
    year, week = map(int, dump.split("-")[2:])
    return year + week / 53
