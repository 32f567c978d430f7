"""Where a scan's records went and where its hits lie, as tables of text."""

from collections.abc import Iterator, Sequence

from conv_attn.prevalence.results import Ledger, Prevalence
from conv_attn.report.prevalence_tables import labellers
from conv_attn.report.tables import Row, Table, number


def breakdown(prevalence: Prevalence) -> Iterator[Table]:
    audited = prevalence.get("audited")
    labels = {"labels": "Labels", "yes": "Yes"} if audited else {}
    notes = [f"Labels: {labellers(audited)}."] if audited else []
    heading = "Audited" + (" (not verified)" if audited and not audited["verified"] else "")
    if strata := prevalence.get("strata"):
        columns = {"stratum": "Stratum", "scored": "BERT read", "pages": "Stand for", "counted": "Counted"}
        yield _counts("By stratum", strata, columns | labels | ({"audited": heading} if audited else {}), notes)
    if hosts := prevalence.get("hosts"):
        yield _counts("Hosts with the most hits", hosts, {"host": "Host", "counted": "Counted"} | labels, notes)


def _counts(title: str, rows: Sequence[Row], headings: dict[str, str], notes: list[str]) -> Table:
    name, *numbers = headings
    cells = [[row[name], *(number(row[key]) for key in numbers)] for row in rows]
    return Table(title, list(headings.values()), cells, notes)


def ledger_table(ledger: Ledger) -> Table:
    rows: list[tuple[str, int | None]] = [("Records read", ledger["records"])]
    rows += [(f"Dropped: {reason.replace('_', ' ')}", count) for reason, count in ledger["dropped"].items()]
    rows += [
        ("Pages", ledger["pages"]),
        ("Duplicates (still counted in the headline)", ledger["duplicates"]),
        ("Pages that passed the screen", ledger["passed_screen"]),
        ("Pages that BERT read", ledger["scored"]),
    ]
    if truncated := ledger.get("truncated"):
        rows += [("Pages that the crawler marked as truncated", truncated["pages"])]
        rows += [("Hits that the crawler marked as truncated", truncated["hits"])]
    shards = ledger["shards"]
    notes = [f"From {shards['done']:,} of {shards['listed']:,} shards."]
    if truncated and truncated["shards"] < shards["done"]:
        notes += [f"Truncation was counted in only {truncated['shards']:,} of them."]
    notes += [f"{failure['shard']}: {failure['error']}." for failure in shards["failed"]]
    cells = [[step, number(count)] for step, count in rows if count is not None]
    return Table("From records to pages", ["Step", "Count"], cells, notes)
