"""Prevalence from dump to dump, or from run to run."""

from collections.abc import Mapping

from conv_attn.prevalence.results import METHODS
from conv_attn.report.measurements import Crawl
from conv_attn.report.prevalence_tables import labellers, value_and_limits
from conv_attn.report.tables import Cell, Table, number


def trend_table(crawls: Mapping[str, Crawl | None], kind: str = "dump") -> Table:
    rows, notes, assumptions = [], [], set()
    for name, crawl in crawls.items():
        audited, counted = (crawl.prevalence.get(method) if crawl else None for method in METHODS)
        row = [name, *(number(counted[size] if counted else None) for size in ("shards", "pages"))]
        for one in (audited, counted):
            value, limits = value_and_limits(one) if one else (number(None), "")
            unverified = one and one.get("verified") is False
            row += [Cell(f"{value} (not verified)", value=one["value"]) if one and unverified else value, limits]
            assumptions.add(one["assumption"] if one else None)
        rows.append(row)
        said = [f"Audited {labellers(audited)}.", *audited["warnings"]] if audited else []
        said += counted["warnings"] if counted else ["Its scan is unfinished."]
        notes += [f"{name}: {' '.join(dict.fromkeys(said))}"] if said else []
    notes.append(
        f"A change in the count may be one in the classifier's false alarms. Audit each {kind} to rule that out."
    )
    header = [kind.title(), "Shards", "Pages", "Audited", "95% interval", "Counted", "95% interval"]
    return Table(f"Prevalence by {kind}", header, rows, [*notes, *filter(None, assumptions)])
