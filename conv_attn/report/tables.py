"""Results as tables of text, worded once for the terminal and the report."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conv_attn.report.results import Results

HEADLINE_METRICS = {
    "distance": "Distance",
    "entropy": "Entropy",
    "entropy_no_first": "Entropy, no first token",
    "loss": "Loss",
}
UNITS_NOTE = "Distance is in tokens; entropy and loss are in nats. ± is a 95% interval over documents."


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)


def headline_tables(results: "Results") -> Iterator[Table]:
    if results.counted and results.ledger:
        yield prevalence_table(results.counted, results.ledger)
    if results.summary:
        yield from attention_tables(results.summary)


def attention_tables(summary: dict[str, Any]) -> Iterator[Table]:
    domains = summary["domains"]
    metrics = {name: heading for name, heading in HEADLINE_METRICS.items() if name in next(iter(domains.values()))}
    rows = [[name, f"{one['documents']:,}", *(_interval(one[m]) for m in metrics)] for name, one in domains.items()]
    short = [
        f"{name} has only {domains[name]['documents']:,} usable documents of the {sampling['asked']:,} asked for."
        for name, sampling in summary["sampling"].items()
        if domains[name]["documents"] < sampling["asked"]
    ]
    yield Table("Attention, over all heads", ["Domain", "Windows", *metrics.values()], rows, [UNITS_NOTE, *short])
    for baseline, compared in summary["differences"].items():
        if compared:
            rows = [[name, *(_interval(one[m], sign="+") for m in metrics)] for name, one in compared.items()]
            yield Table(f"Each domain minus {baseline}", ["Domain", *metrics.values()], rows)


def sampling_table(summary: dict[str, Any]) -> Table:
    rows = [
        [name, f"{one['read']:,}", _counts(one["skipped"], reasons=True), _counts(one["sources"])]
        for name, one in summary["sampling"].items()
    ]
    note = "Short and duplicate documents are counted only as far along the random order as the sample reached."
    return Table("The sample", ["Domain", "Documents read", "Skipped", "Windows by source"], rows, [note])


def prevalence_table(counted: dict[str, Any], ledger: dict[str, Any]) -> Table:
    value, low, high = counted["value"], counted["ci_low"], counted["ci_high"]
    rows = []
    if value is not None:
        # Three significant digits of the share of conversation, and as many decimals everywhere else.
        style = f".{max(1, -math.floor(math.log10(value or high)))}%"
        rows.append(["Conversation", f"{value:{style}}", f"{low:{style}} to {high:{style}}"])
        rows.append(["Everything else", f"{1 - value:{style}}", f"{1 - high:{style}} to {1 - low:{style}}"])
    notes = [
        f"BERT read {ledger['scored']:,} of {ledger['pages']:,} pages and called {counted['hits']:,} conversation. "
        "This count includes the classifier's false alarms, which can outnumber the real conversations."
    ]
    if counted["assumption"]:
        notes.append(f"{counted['assumption']} Without that, it is {counted['ci_high_no_assumption']:{style}}.")
    shards = ledger["shards"]
    if shards["with_incomplete_record"]:
        notes.append(
            f"Shards whose last record is incomplete, and is dropped: {_some(shards['with_incomplete_record'])}."
        )
    return Table("Prevalence, as counted", ["Pages", "Share", "95% interval"], rows, notes + counted["warnings"])


def ledger_table(ledger: dict[str, Any]) -> Table:
    rows = [("Records read", ledger["records"])]
    rows += [(f"Dropped: {reason.replace('_', ' ')}", count) for reason, count in ledger["dropped"].items()]
    rows += [
        ("Pages", ledger["pages"]),
        ("Pages that repeat another (still counted)", ledger["duplicates"]),
        ("Pages that passed the screen", ledger["passed_screen"]),
        ("Pages that BERT read", ledger["scored"]),
    ]
    shards = ledger["shards"]
    notes = [f"From {shards['done']:,} of {shards['listed']:,} shards."]
    notes += [f"{failure['shard']}: {failure['error']}." for failure in shards["failed"]]
    return Table("From records to pages", ["Step", "Count"], [[step, f"{count:,}"] for step, count in rows], notes)


def classifier_table(card: dict[str, Any]) -> Table:
    rows = [
        [f"{label}: {source}", *(f"{counts[name]:,}" for name in ("documents", "pass_screen", "called_conversation"))]
        for label, sources in card["held_out"].items()
        for source, counts in sorted(sources.items())
    ]
    note = "They come from the corpora that it was trained on, so it will do worse on web pages."
    header = ["Source", "Documents", "Pass the screen", "Called conversation"]
    return Table("The classifier on held-out documents", header, rows, [note])


def _interval(estimate: dict[str, Any], sign: str = "") -> str:
    """The value and the half-width, to two significant digits of the latter."""
    if estimate["ci_high"] is None:
        return f"{estimate['value']:{sign}.4g} (no interval)"
    half_width = estimate["ci_high"] - estimate["value"]
    decimals = min(6, max(0, 1 - math.floor(math.log10(max(half_width, 1e-9)))))
    return f"{estimate['value']:{sign}.{decimals}f} ± {half_width:.{decimals}f}"


def _counts(counts: dict[str, int], *, reasons: bool = False) -> str:
    return (
        _some([f"{count:,} {name.replace('_', ' ') if reasons else name}" for name, count in counts.items()]) or "none"
    )


def _some(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
