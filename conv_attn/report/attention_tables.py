"""The attention stage's results as tables of text."""

from collections.abc import Iterator, Sequence

import polars as pl

from conv_attn.attention.analysis import AttentionSummary
from conv_attn.report.tables import VALUES, Cell, Row, Table, across, chance, counts_text, interval, number, span
from conv_attn.themes.summary import ThemesSummary
from conv_attn.wording import plural

HEADLINE = {"distance": "Distance", "entropy": "Entropy", "entropy_no_first": "Entropy, no first token", "loss": "Loss"}
OVERALL = {
    "entropy": "Entropy",
    "entropy_over_n": "Entropy over N",
    "interdependency": "Eq. 5",
    "interdependency_total": "Off-diagonal total",
    "interdependency_total_no_first": "Without the first token",
}
EFFECT_NOTE = "d is the difference in standard deviations between documents."
DISTANCES = "conversation +10.39, code +4.60, math +4.78"
SHOWN_HEADS, SHOWN_SOURCES = 5, 12


def headline(summary: AttentionSummary) -> Iterator[Table]:
    domains, metrics = summary["domains"], headline_metrics(summary)
    rows = [[name, size_text(one), *(interval(one[m]) for m in metrics)] for name, one in domains.items()]
    notes = [units_note([summary]), *summary["cautions"]]
    yield Table("Attention, over all heads", ["Domain", "Windows", *metrics.values()], rows, notes)
    for baseline, compared in summary["differences"].items():
        if compared:
            rows = [[name, *(difference_text(one[m]) for m in metrics)] for name, one in compared.items()]
            yield Table(f"Each domain minus {baseline}", ["Domain", *metrics.values()], rows, [EFFECT_NOTE])


def distance_table(summary: AttentionSummary) -> Table:
    pairs = [(name, to, one["distance"]) for to, each in summary["differences"].items() for name, one in each.items()]
    rows = [[name, to, difference_text(one), interval(across(one), "+")] for name, to, one in pairs]
    notes = [
        "Eq. 4, in tokens: a positive value means that attention reaches further back in the domain than in the "
        f"baseline. ± is a 95% interval. {EFFECT_NOTE} Across corpora, each corpus counts once.",
        f"The paper's values for LLaMA-2 13B, minus web: {DISTANCES}.",
    ]
    header = ["Domain", "Baseline", "Difference", "Across corpora"]
    return Table("Difference in attention distance", header, rows, notes, 2, "Table 2")


def overall_table(summary: AttentionSummary) -> Table:
    rows = [[name, *(interval(one[m]) for m in OVERALL)] for name, one in summary["domains"].items()]
    middle = f" ({summary['method']['middle_layer']})" if "method" in summary else ""
    notes = [
        "Entropies are in nats, and ± is a 95% interval. The sizes cannot be compared with the paper's, and nothing is "
        "rescaled to match. Its overall entropy of 0.0083 to 0.0098 is on a scale that it does not state. Rows of "
        "attention sum to 1, so Eq. 5 is at most 1 / (N - 1), where the paper prints 100 to 142. The last three "
        f"columns are of the middle layer{middle}, and N is the window's length, up to 512."
    ]
    header = ["Domain", *OVERALL.values()]
    return Table("Overall entropy and interdependency", header, rows, notes, original="Table 3")


def corpora_tables(summary: AttentionSummary, by_source: pl.DataFrame, differences: pl.DataFrame) -> Iterator[Table]:
    """Nothing if every domain is one corpus."""
    domains, metrics = summary["domains"], headline_metrics(summary)
    if all(one["corpora"] == 1 for one in domains.values()):
        return
    pairs = list(domains.items())
    pairs += [(f"{name} minus {to}", one) for to, each in summary["differences"].items() for name, one in each.items()]
    yield Table(
        "Across corpora",
        ["Domain", "Corpora", *metrics.values()],
        [
            [
                name,
                number(one["corpora"]) if "corpora" in one else "",
                *(interval(across(one[m]), "" if "corpora" in one else "+") for m in metrics),
            ]
            for name, one in pairs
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

    baseline = next(iter(summary["differences"]))
    values, minus = (
        table.rows_by_key(["domain", "source", "metric"], named=True, unique=True)
        for table in (by_source, differences.filter(baseline=baseline))
    )
    rows, notes, shown = [], [], ("distance", "entropy")
    for name, sampling in summary["sampling"].items():
        for source in list(sampling["sources"])[:SHOWN_SOURCES]:
            cells: list[str] = [interval(values[name, source, m]) for m in shown]
            cells += [interval(minus[name, source, m], "+") if name != baseline else "" for m in shown]
            rows.append([name, source, size_text(values[name, source, "distance"]), *cells])
        if (more := len(sampling["sources"]) - SHOWN_SOURCES) > 0:
            notes.append(f"{name} has {more:,} smaller corpora, which by_source.parquet lists.")
    header = ["Domain", "Corpus", "Windows", "Distance", "Entropy"]
    yield Table(
        "By source corpus", [*header, f"Distance minus {baseline}", f"Entropy minus {baseline}"], rows, notes, 2
    )


def ranked_table(ranked: pl.DataFrame) -> Table:
    rows = [
        [
            f"{row['domain']} minus {row['baseline']}",
            row["metric"],
            *(number(row[name]) for name in ("layer", "head")),
            interval({name: row[name] for name in VALUES}, "+"),
            number(row["effect_size"], "+.1f"),
            chance(row["q_value"], ".1g"),
            interval(across(row), "+"),
        ]
        for row in ranked.filter(
            pl.col("metric").is_in(["distance", "entropy"]), pl.col("rank") <= SHOWN_HEADS
        ).to_dicts()
    ]
    note = f"The largest effects among heads with q < 0.05. {EFFECT_NOTE} Picking the largest overstates them a little."
    header = ["Comparison", "Metric", "Layer", "Head", "Difference", "d", "q", "Across corpora"]
    empty = "No head's distance or entropy differs at q < 0.05."
    return Table(
        "The heads that set a domain apart",
        header,
        rows,
        [note if rows else empty],
        2,
        folded=len(rows) > 2 * SHOWN_HEADS,
    )


def separation_table(separation: pl.DataFrame) -> Table:
    """One row a block, in the order of the t-SNE panels."""
    by_block = separation.rows_by_key(["block", "metric"], named=True, unique=True)
    rows = [
        [f"{block.capitalize()} (layer {row['layer']})", span(by_block[block, "silhouette"]), span(row)]
        for (block, metric), row in by_block.items()
        if metric == "probe_accuracy"
    ]
    note = (
        "Both come from the hidden states, not from the picture, and need two domains with two groups each. The probe "
        f"is a cross-validated logistic regression, for which chance is {separation['chance'][-1]:.2f}."
    )
    return Table("How far the domains separate", ["Block", "Silhouette", "Probe accuracy"], rows, [note])


def sampling_table(summary: AttentionSummary) -> Table:
    rows = [
        [name, number(one["read"]), span(one["long_enough"], ".0%"), counts_text(one["skipped"])]
        for name, one in summary["sampling"].items()
    ]
    note = "Short and duplicate documents are counted only as far along the random order as the sample reached."
    return Table("The sample", ["Domain", "Documents read", "Long enough for a window", "Skipped"], rows, [note])


def reading_tables(title: str, summary: AttentionSummary | ThemesSummary) -> Iterator[Table]:
    """What was read of each source, for attention or for themes. Nothing for a run that did not record it."""
    sources = [(name, one) for name, sampling in summary["sampling"].items() for one in sampling.get("reading") or ()]
    counts = {"files": "Files", "files_read": "Files read", "passed_over": "Passed over", "documents": "Documents"}
    rows = [
        [name, one["source"], *(number(one[key]) for key in counts), "yes" if one["complete"] else "no"]
        for name, one in sources
    ]
    notes = [
        f"{name}, {one['source']}: {sentence.rstrip('.')} ({count:,})."
        for name, one in sources
        for sentence, count in one["notes"].items()
    ]
    if not all(one["complete"] for _, one in sources):
        notes.append("Where a source was not read to its end, the sample stands for the part that was read.")
    if rows:
        yield Table(title, ["Domain", "Source", *counts.values(), "Read to its end"], rows, notes, 2)


def headline_metrics(summary: AttentionSummary) -> dict[str, str]:
    return {name: heading for name, heading in HEADLINE.items() if name in next(iter(summary["domains"].values()))}


def units_note(summaries: Sequence[AttentionSummary]) -> str:
    grouped = any(one["grouped"] for summary in summaries for one in summary["sampling"].values())
    unit = "groups, where an ungrouped document is one" if grouped else "documents"
    return f"Distance is in tokens; entropy and loss are in nats. ± is a 95% interval over {unit}."


def size_text(counts: Row) -> Cell:
    documents, groups = counts["documents"], counts["groups"]
    return Cell(
        f"{documents:,}" + (f" in {plural(groups, 'group')}" if groups < documents else ""),
        value=documents,
        groups=groups,
    )


def difference_text(row: Row) -> Cell:
    cell = interval(row, "+")
    return Cell(cell + ("" if row["effect_size"] is None else f" (d {row['effect_size']:+.1f})"), **cell.raw)
