"""What a scan found, as Parquet: units -> one part for each batch of them -> one file."""

import logging
from collections import Counter

from conv_attn.definition import AUTHENTIC, NO_DIALOGUE
from conv_attn.errors import UserError
from conv_attn.io.files import absolute
from conv_attn.io.hashing import digest
from conv_attn.prevalence.audit.files import AuditFolder
from conv_attn.prevalence.export.rows import Exporter
from conv_attn.prevalence.scan import dumps, duplicates
from conv_attn.prevalence.scan import files as crawl
from conv_attn.prevalence.settings import ExportSettings
from conv_attn.runs.folder import FOOTER_KEY, Folder
from conv_attn.runs.parts import Parts, Spread, here
from conv_attn.runs.run import check_writable, package_versions
from conv_attn.wording import listed

log = logging.getLogger(__name__)

_MARK = {FOOTER_KEY: '"export"'}


def export(location: str, destination: str) -> tuple[str, Counter[str]]:
    """In this process. Returns the file, and how many pages were `exported` and `rejected`."""
    plan = Export(location, destination, ExportSettings())
    return plan.path, plan.write(here)


class Export:
    def __init__(self, location: str, destination: str, settings: ExportSettings) -> None:
        """To a `.parquet` file, or into a folder. Checks all that it can, and writes nothing."""
        self.run, self.settings = AuditFolder.open(location), settings
        crawl.check_scanned(self.run)
        scan = crawl.scan_settings(stages := self.run.stages())
        if dumps.STAGE in stages:
            log.warning("This exports %s alone. The other dumps are in dumps/.", scan.sources[0])
        path = absolute(destination)
        self.is_folder = not path.endswith(".parquet")
        path += f"/{'scores' if settings.scores else 'conversations'}.parquet" * self.is_folder
        parent, _, self.name = path.rpartition("/")
        check_writable(parent, "DEST")
        self.folder, stem = Folder(parent), self.name.removesuffix(".parquet")
        self.parts = Folder(self.folder.path(f"{stem}-parts" if settings.parts else f".{stem}-parts"))
        self.path = self.parts.root if settings.parts else path
        if path.startswith((self.run.path("crawl/"), self.run.path("audit/"))):
            raise UserError(f"{path} would lie among the run's own files. Choose another DEST.")
        if self.folder.exists(self.name) and not self._is_export():
            raise UserError(f"{path} exists and is no earlier export. Choose another DEST.")
        if self.folder.exists(other := self.name if settings.parts else f"{stem}-parts"):
            raise UserError(
                f"{self.folder.path(other)} is an earlier export in another form. Delete it, or choose another DEST."
            )
        self.exporter = Exporter(self.run, scan, settings, self.run.best_labels().sort("id"))
        self._check_filters()

    def write(self, spread: Spread) -> Counter[str]:
        """Returns how many rows were `exported`, and of pages how many were `rejected` and are `with_turns`."""
        units, scan = self.run.stamps(crawl.SCAN.units, ".parquet"), self.exporter.scan
        files = digest(*sorted(units.items()), *sorted(self.run.stamps(duplicates.DUPLICATES).items()))
        plan = digest(files, scan.threshold, scan.dedup, self.exporter.labels.rows(), self.settings, package_versions())
        parts = Parts.make("export, batches of shards", self.parts, plan, self.exporter, sorted(units), spread)
        counts = parts.counts()
        if not self.settings.parts:
            groups = self.exporter.in_groups(parts.tables())
            self.folder.write_parts(self.name, (one.replace_schema_metadata(_MARK) for one in groups))
            parts.delete()
        return counts

    def sweep(self) -> None:
        """Once no worker is left to write."""
        self.folder.sweep("", self.name)
        self.parts.sweep("")

    def _is_export(self) -> bool:
        try:
            return bool(self.folder.read_footer(self.name) == "export")
        except UserError:
            return False

    def _check_filters(self) -> None:
        settings, labels = self.settings, self.exporter.labels
        verified = labels.filter("verified")
        if (settings.label and labels.is_empty()) or (settings.verified and verified.is_empty()):
            raise UserError(f"{self.run.root} has no such labels to filter by. Run `conv-attn audit` first.")
        known = {*crawl.classifier_kinds(self.run.stages()), *verified["kind"].drop_nulls()}
        known |= {AUTHENTIC, NO_DIALOGUE} if known else set()
        if unknown := [kind for kind in settings.kind if kind not in known]:
            cure = (
                f"Choose from: {listed(sorted(known), 'or')}" if known else "Its classifier knows none: use --min-score"
            )
            raise UserError(f"No page of {self.run.root} can have the kind '{unknown[0]}'. {cure}.")
