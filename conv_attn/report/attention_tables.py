"""The attention stage's results as tables of text."""

from collections.abc import Iterator, Sequence
from typing import Any

from conv_attn.report.tables import Table, counts_text, interval

Row = dict[str, Any]

HEADLINE = {"distance": "Distance", "entropy": "Entropy", "entropy_no_first": "Entropy, no first token", "loss": "Loss"}
OVERALL = {
    "entropy_renormalized": "Entropy, renormalised",
    "entropy_over_n": "Entropy over N",
    "interdependency": "Eq. 5",
    "interdependency_total": "Off-diagonal total",
    "interdependency_total_no_first": "Without the first token",
}
EFFECT_NOTE = "d is the difference in standard deviations between documents."
SHOWN_HEADS, SHOWN_SOURCES = 5, 12


def headline(summary: Row) -> Iterator[Table]:
    domains, metrics = summary["domains"], headline_metrics(summary)
    rows = [[name, size_text(one), *(interval(one[m]) for m in metrics)] for name, one in domains.items()]
    notes = [units_note([summary]), *summary["cautions"]]
    yield Table("Attention, over all heads", ["Domain", "Windows", *metrics.values()], rows, notes)
    for baseline, compared in summary["differences"].items():
        if compared:
            rows = [[name, *(difference_text(one[m]) for m in metrics)] for name, one in compared.items()]
            yield Table(f"Each domain minus {baseline}", ["Domain", *metrics.values()], rows, [EFFECT_NOTE])


def overall_table(summary: Row) -> Table:
    rows = [[name, *(interval(one[m]) for m in OVERALL)] for name, one in summary["domains"].items()]
    note = (
        "The paper's Table 3. Rows of attention sum to 1, so Eq. 5 is at most 1 / (N - 1), where the paper prints 100 "
        "and more. Nothing is rescaled to match."
    )
    return Table("Overall entropy and the interdependency factor", ["Domain", *OVERALL.values()], rows, [note])


def corpora_tables(summary: Row, by_source: Sequence[Row], differences: Sequence[Row]) -> Iterator[Table]:
    """Nothing if every domain is one corpus."""
    domains, metrics = summary["domains"], headline_metrics(summary)
    if all(one["corpora"] == 1 for one in domains.values()):
        return
    rows = [[name, one] for name, one in domains.items()]
    rows += [[f"{name} minus {to}", one] for to, each in summary["differences"].items() for name, one in each.items()]
    yield Table(
        "Across corpora",
        ["Domain", "Corpora", *metrics.values()],
        [
            [
                name,
                str(one.get("corpora", "")),
                *(interval(_across(one[m]), "" if "corpora" in one else "+") for m in metrics),
            ]
            for name, one in rows
            if one["distance"]["corpora_value"] is not None
        ],
        [
            "Each corpus counts once, whatever its size, and the 95% interval is over corpora.",
            *(
                f"{name} is one corpus: a difference allows for the variation within it, but not for other corpora."
                for name, one in domains.items()
                if one["corpora"] == 1
            ),
        ],
    )

    values = {(row["domain"], row["source"], row["metric"]): row for row in by_source}
    baseline = next(iter(summary["differences"]))
    minus = {(row["domain"], row["source"], row["metric"]): row for row in differences if row["baseline"] == baseline}
    rows, notes, shown = [], [], ("distance", "entropy")
    for name, sampling in summary["sampling"].items():
        for source in list(sampling["sources"])[:SHOWN_SOURCES]:
            cells = [interval(values[name, source, m]) for m in shown]
            cells += [interval(minus[name, source, m], "+") if name != baseline else "" for m in shown]
            rows.append([f"{name}: {source}", size_text(values[name, source, "distance"]), *cells])
        if (more := len(sampling["sources"]) - SHOWN_SOURCES) > 0:
            notes.append(f"{name} has {more:,} smaller corpora, which by_source.parquet lists.")
    header = ["Corpus", "Windows", "Distance", "Entropy", f"Distance minus {baseline}", f"Entropy minus {baseline}"]
    yield Table("By source corpus", header, rows, notes)


def ranked_table(ranked: Sequence[Row]) -> Table:
    rows = [
        [
            f"{row['domain']} minus {row['baseline']}",
            *(str(row[name]) for name in ("metric", "layer", "head")),
            interval(row, "+"),
            f"{row['effect_size']:+.1f}",
            f"{row['q_value']:.1g}",
            interval(_across(row), "+"),
        ]
        for row in ranked
        if row["metric"] in ("distance", "entropy") and row["rank"] <= SHOWN_HEADS
    ]
    note = f"The largest effects among heads with q < 0.05. {EFFECT_NOTE} Picking the largest overstates them a little."
    header = ["Comparison", "Metric", "Layer", "Head", "Difference", "d", "q", "Across corpora"]
    empty = "No head's distance or entropy differs at q < 0.05."
    return Table("The heads that set a domain apart", header, rows, [note if rows else empty])


def separation_table(separation: Sequence[Row]) -> Table:
    """One row a block, in the order of the t-SNE panels."""
    by_block = {(row["block"], row["metric"]): row for row in separation}
    rows = [
        [f"{block.capitalize()} (layer {row['layer']})", _range(by_block[block, "silhouette"]), _range(row)]
        for (block, metric), row in by_block.items()
        if metric == "probe_accuracy"
    ]
    note = (
        "Both come from the hidden states, not from the picture, and need two domains with two groups each. The probe "
        f"is a cross-validated logistic regression, for which chance is {separation[-1]['chance']:.2f}."
    )
    return Table("How far the domains separate", ["Block", "Silhouette", "Probe accuracy"], rows, [note])


def sampling_table(summary: Row) -> Table:
    rows = [
        [name, f"{one['read']:,}", _range(one["long_enough"], ".0%"), counts_text(one["skipped"], reasons=True)]
        for name, one in summary["sampling"].items()
    ]
    note = "Short and duplicate documents are counted only as far along the random order as the sample reached."
    return Table("The sample", ["Domain", "Documents read", "Long enough for a window", "Skipped"], rows, [note])


def headline_metrics(summary: Row) -> dict[str, str]:
    return {name: heading for name, heading in HEADLINE.items() if name in next(iter(summary["domains"].values()))}


def units_note(summaries: Sequence[Row]) -> str:
    grouped = any(one["grouped"] for summary in summaries for one in summary["sampling"].values())
    unit = "groups, where an ungrouped document is one" if grouped else "documents"
    return f"Distance is in tokens; entropy and loss are in nats. ± is a 95% interval over {unit}."


def size_text(counts: Row) -> str:
    groups = f" in {counts['groups']:,} group{'s' * (counts['groups'] > 1)}"
    return f"{counts['documents']:,}{groups * (counts['groups'] < counts['documents'])}"


def difference_text(row: Row) -> str:
    return interval(row, "+") + ("" if row["effect_size"] is None else f" (d {row['effect_size']:+.1f})")


def _across(row: Row) -> Row:
    return {name: row[f"corpora_{name}"] for name in ("value", "ci_low", "ci_high")}


def _range(row: Row, style: str = ".2f") -> str:
    """For an interval that is not symmetric, or has no width because everything was counted."""
    if row["value"] is None:
        return "n/a"
    limits = f" ({row['ci_low']:{style}} to {row['ci_high']:{style}})" if row["ci_low"] != row["ci_high"] else ""
    return f"{row['value']:{style}}{limits}"
