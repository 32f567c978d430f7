"""Prevalence from dump to dump."""

from typing import Any

from matplotlib.figure import Figure

from conv_attn.report.plots import Plot, add_legend, styles
from conv_attn.report.prevalence_tables import labellers, percent, value_and_limits
from conv_attn.report.tables import Table

Trend = list[dict[str, Any]]
METHODS = ("audited", "counted")


def trend_table(trend: Trend) -> Table:
    rows, notes = [], []
    for one in trend:
        counted, audited = one["counted"], one["audited"]
        sizes = [f"{counted[name]:,}" if counted else "n/a" for name in ("shards", "pages")]
        estimates = (value_and_limits(one[method]) if one[method] else ["n/a", ""] for method in METHODS)
        rows.append([one["dump"], *sizes, *(cell for cells in estimates for cell in cells)])
        said = [f"Audited {labellers(audited)}.", *audited["warnings"]] if audited else []
        said += counted["warnings"] if counted else ["Its scan is unfinished."]
        notes += [f"{one['dump']}: {' '.join(dict.fromkeys(said))}"] if said else []
    notes.append("A change in the count may be one in the classifier's false alarms. Audit each dump to rule that out.")
    notes += {one[method]["assumption"] for one in trend for method in METHODS if one[method]} - {None}
    header = ["Dump", "Shards", "Pages", "Audited", "95% interval", "Counted", "95% interval"]
    return Table("Prevalence by dump", header, rows, notes)


def trend_plots(trend: Trend) -> list[Plot]:
    """None until a dump has a value."""
    series: dict[str, list[tuple[float, dict[str, Any]]]] = {}
    for one in trend:
        for method in METHODS:
            if one[method] and one[method]["value"] is not None:
                name = method.title() + " (not verified)" * (one[method].get("verified") is False)
                series.setdefault(name, []).append((_year(one["dump"]), one[method]))
    if not series:
        return []
    figure = Figure((7, 4), layout="constrained")
    axes, looks = figure.subplots(), styles(sorted(series))
    years = [_year(one["dump"]) for one in trend]
    for number, (name, look) in enumerate(looks.items()):
        # Side by side, so that one interval does not hide another.
        shift = (number - (len(looks) - 1) / 2) * (max(years) - min(years)) / 100
        arms = [(one["value"] - one["ci_low"], one["ci_high"] - one["value"]) for _, one in series[name]]
        places, values = [year + shift for year, _ in series[name]], [one["value"] for _, one in series[name]]
        axes.errorbar(places, values, list(zip(*arms, strict=True)), capsize=3, **look)
    axes.set_xticks(years, [one["dump"].removeprefix("CC-MAIN-") for one in trend], rotation=45, ha="right")
    axes.set(xlabel="Dump (year and week)", ylabel="Pages that are conversation", ylim=(0, None))
    axes.yaxis.set_major_formatter(lambda share, _: percent(max(0, share)))
    add_legend(figure, looks)
    return [Plot.of("trend", "Prevalence by dump, with 95% intervals.", figure)]


def _year(dump: str) -> float:
    year, week = map(int, dump.split("-")[2:])
    return year + week / 53
