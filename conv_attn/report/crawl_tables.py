"""The scan's and the classifier's results as tables of text."""

import math
from typing import Any

from conv_attn.report.tables import Table, some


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
            f"Shards whose last record is incomplete, and is dropped: {some(shards['with_incomplete_record'])}."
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
