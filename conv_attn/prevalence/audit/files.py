"""The audit's files: the drawn sample, the sheets that were handed out, and every label ever made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

import polars as pl
import pyarrow as pa

from conv_attn.io.hashing import digest
from conv_attn.prevalence.audit.cells import Label, Labels, Sampled
from conv_attn.prevalence.audit.journal import Journal
from conv_attn.prevalence.audit.people import Opinions
from conv_attn.prevalence.results import Counts
from conv_attn.prevalence.scan.files import shard_set
from conv_attn.runs.run import RunFolder

SAMPLE, SHEETS, PERSON, JUDGES = (f"audit/{name}" for name in ("sample.parquet", "sheets", "labels", "judges"))
PAGES = "audit/pages.parquet"
"""The sample's whole texts, which earlier releases did not keep."""
LABELS = pa.schema({"id": pa.string(), "label": pa.bool_(), "kind": pa.string(), "labelled_by": pa.string()})
VERDICTS = pa.schema([*LABELS, ("probability", pa.float64()), ("problem", pa.string())])


class SheetRow(TypedDict):
    id: str
    shard: str
    stratum: str
    judged: bool
    """Whether the judge had been asked about it."""


class LabelRow(TypedDict, total=False):
    """Of LABELS, or of VERDICTS."""

    id: str
    label: bool | None
    kind: str | None
    labelled_by: str
    probability: float | None
    problem: str | None


@dataclass(frozen=True)
class AuditFolder(RunFolder):
    """Files of labels are numbered and never changed. A later label of a page replaces an earlier one."""

    def drawn_size(self, shards: Sequence[Counts]) -> int | None:
        """The size with which the stored sample was drawn, if it was drawn from these shards."""
        footer = self.read_footer(SAMPLE) if self.exists(SAMPLE) else {}
        return int(footer["size"]) if footer.get("shards") == shard_set(shards) else None

    def is_drawn(self, shards: Sequence[Counts], size: int, *, whole_texts: bool) -> bool:
        return self.drawn_size(shards) == size and (not whole_texts or self._has_whole_texts())

    def _has_whole_texts(self) -> bool:
        """A draw that was stopped may have left those of another sample."""
        held = self.read_table(PAGES, ["id"])["id"].to_pylist() if self.exists(PAGES) else []
        return {page.id for page in self.sample()} <= set(held)

    def save_sample(self, sample: pa.Table, shards: Sequence[Counts], size: int) -> None:
        self.write_table(SAMPLE, sample, {"shards": shard_set(shards), "size": size})

    def sample(self) -> list[Sampled]:
        return [Sampled(**row) for row in self.read_table(SAMPLE, list(Sampled._fields)).to_pylist()]

    def excerpts(self) -> dict[str, str]:
        return {row["id"]: row["text"] for row in self.read_table(SAMPLE, ["id", "text"]).to_pylist()}

    def sheets(self) -> list[list[SheetRow]]:
        return [table.to_pylist() for table in Journal(self, SHEETS)]

    def add_sheet(self, pages: Sequence[Sampled]) -> None:
        judged = self.verdicts()
        rows = [{"id": one.id, "shard": one.shard, "stratum": one.stratum, "judged": one.id in judged} for one in pages]
        if rows not in self.sheets():
            Journal(self, SHEETS).append(pa.Table.from_pylist(rows))

    def has_sheet_from_judge(self) -> bool:
        """The judge's answers then decided what a person saw, and changing them would bias that person's labels."""
        return any(row["judged"] for sheet in self.sheets() for row in sheet)

    def has_labels(self) -> bool:
        return any(len(Journal(self, folder)) for folder in (PERSON, self._judge_folder()))

    def opinions(self) -> Opinions:
        rows = (row for table in Journal(self, PERSON) for row in table.to_pylist())
        return Opinions((row["id"], Label(row["label"], row["kind"], row["labelled_by"])) for row in rows)

    def person_labels(self) -> dict[str, Label]:
        return self.opinions().counting()

    def add_person_labels(self, labels: Labels | Sequence[tuple[str, Label]]) -> None:
        pairs = labels.items() if isinstance(labels, Mapping) else labels
        rows = [dict(zip(LABELS.names, (page_id, *label), strict=True)) for page_id, label in pairs]
        Journal(self, PERSON).append(pa.Table.from_pylist(rows, LABELS))

    def verdicts(self, judge: Mapping[str, str | None] | None = None) -> dict[str, LabelRow]:
        """Of the judge with that identity, or else of the one in run.json."""
        return self._rows(self._judge_folder(judge))

    def judge_labels(self) -> dict[str, Label]:
        return _labels(self.verdicts())

    def labels(self) -> pl.DataFrame:
        """A page has a row for the judge, and one for the person whose label counts."""
        labellers = ((self.judge_labels(), False), (self.person_labels(), True))
        rows = [(page, *label, verified) for labels, verified in labellers for page, label in labels.items()]
        return pl.DataFrame(rows, {**pl.DataFrame(LABELS.empty_table()).schema, "verified": pl.Boolean}, orient="row")

    def best_labels(self) -> pl.DataFrame:
        """For each page with an answer, a person's, or else the judge's."""
        return self.labels().drop_nulls("label").unique("id", keep="last")

    def add_verdicts(self, rows: list[LabelRow]) -> None:
        Journal(self, self._judge_folder()).append(pa.Table.from_pylist(rows, VERDICTS))

    def mend(self) -> None:
        for folder in (SHEETS, PERSON, self._judge_folder()):
            Journal(self, folder).mend()

    def _judge_folder(self, judge: Mapping[str, str | None] | None = None) -> str:
        judge = judge or self.stages().get("audit", {}).get("inputs", {}).get("judge") or {}
        return f"{JUDGES}/{digest(*sorted(judge.items()))[:12]}"

    def _rows(self, folder: str) -> dict[str, LabelRow]:
        return {row["id"]: row for table in Journal(self, folder) for row in table.to_pylist()}


def _labels(rows: dict[str, LabelRow]) -> dict[str, Label]:
    return {page_id: Label(row["label"], row["kind"], row["labelled_by"]) for page_id, row in rows.items()}
