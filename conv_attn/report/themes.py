"""The themes stage's summary as tables of text."""

import math

from conv_attn.report.tables import Row, Table, counts_text, number, span
from conv_attn.themes.summary import ThemesSummary
from conv_attn.wording import plural

HEADLINE = {"interdependency": "Eq. 5, weighted", "interdependency_binary": "Eq. 5, 0/1"}
DETAIL = {"cuts": "Cuts in 1,000 words", "changes": "Theme changes in 1,000 words", "themes_used": "Themes used"}
SHOWN_WORDS = 8


def theme_tables(summary: ThemesSummary) -> list[Table]:
    """The headline first. It carries the cautions, since it may be shown alone."""
    documents, themes = next(iter(summary["domains"].values()))["documents"], len(summary["themes"])
    notes = [
        f"{plural(documents, 'document')} of {summary['words']:,} words a domain; {themes:,} themes. "
        "Brackets hold 95% intervals over documents or groups, and over the clustering.",
        f"Weighted, Eq. 5 is the number of theme changes over {themes**2 - themes:,}; as 0/1, it is the share of the "
        "possible changes that occur. Both grow with the amount of text, so compare them within this run only. "
        "A difference can come and go with the number of themes: try another --themes, which embeds nothing again.",
        "Tested on known joins, the splitter missed far more in speech than in web text: see docs/themes.md.",
        *summary["cautions"],
    ]
    detail = "A cut is a theme change if the segments on its two sides have different themes."
    return [
        _figures_table("Interdependency of themes", summary, HEADLINE, notes),
        _figures_table("Cuts and theme changes", summary, DETAIL, [detail]),
        _themes_table(summary),
        _sample_table(summary),
    ]


def _figures_table(title: str, summary: ThemesSummary, metrics: dict[str, str], notes: list[str]) -> Table:
    rows = [[name, *(theme_interval(one[metric]) for metric in metrics)] for name, one in summary["domains"].items()]
    rows += [
        [f"{name} minus {baseline}", *(theme_interval(one[metric], "+") for metric in metrics)]
        for baseline, compared in summary["differences"].items()
        for name, one in compared.items()
    ]
    return Table(title, ["Domain", *metrics.values()], rows, notes)


def _themes_table(summary: ThemesSummary) -> Table:
    rows = [
        [
            str(theme["theme"]),
            ", ".join(theme["words"][:SHOWN_WORDS]) or "(no distinctive word that two documents share)",
            *map(_percent, theme["shares"].values()),
        ]
        for theme in summary["themes"]
    ]
    notes = [
        f"Overlap of {name} with {baseline}, the sum over themes of the smaller share: {_percent(overlap)}."
        for baseline, overlaps in summary["overlap"].items()
        for name, overlap in overlaps.items()
    ]
    return Table("Each theme's share of a domain's words", ["Theme", "Words", *summary["domains"]], rows, notes, 2)


def _sample_table(summary: ThemesSummary) -> Table:
    rows = [
        [
            name,
            number(one["read"]),
            counts_text(one["skipped"]),
            *(number(summary["domains"][name][count]) for count in ("documents", "groups", "segments")),
        ]
        for name, one in summary["sampling"].items()
    ]
    note = "Short and duplicate documents are counted only as far along the random order as the sample reached."
    header = ["Domain", "Documents read", "Skipped", "Documents used", "Groups", "Segments"]
    return Table("The sample for themes", header, rows, [note])


def theme_interval(estimate: Row, sign: str = "") -> str:
    """To two significant digits of the interval's width. It need not be symmetric, since it stops at the limits."""
    low, high = estimate["ci_low"], estimate["ci_high"]
    style = f"{sign}.4g" if high is None else f"{sign}.{max(0, 1 - math.floor(math.log10(high - low)))}f"
    return span(estimate, style)


def _percent(estimate: Row) -> str:
    return span(estimate, ".1%")
