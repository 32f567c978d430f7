"""The conversations that a run found, as one Parquet file."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl
import pyarrow as pa

from conv_attn.errors import UserError
from conv_attn.io.files import absolute
from conv_attn.io.threads import in_threads
from conv_attn.prevalence.audit.files import AuditFolder
from conv_attn.prevalence.results import Counts
from conv_attn.prevalence.scan import dumps, duplicates
from conv_attn.prevalence.scan import files as crawl
from conv_attn.prevalence.scan.files import shard_counts
from conv_attn.runs.folder import FOOTER_KEY, Folder
from conv_attn.runs.run import check_writable

log = logging.getLogger(__name__)

_FROM_PAGES = {
    "id": pa.string(),
    "url": pa.string(),
    "shard": pa.string(),
    "offset": pa.int64(),
    "score": pa.float64(),
    "inclusion": pa.float64(),
    "words": pa.int32(),
    "text": pa.large_string(),
}
_ADDED = {"duplicate": pa.bool_(), "label": pa.bool_(), "labelled_by": pa.string(), "verified": pa.bool_()}
EXPORTED = pa.schema(_FROM_PAGES | _ADDED | {"truncated": pa.bool_()}, {FOOTER_KEY: '"export"'})
ROWS_A_GROUP = 1000


def export(location: str, destination: str) -> tuple[str, Counter[str]]:
    """To a `.parquet` file, or into a folder. Returns the file, and how many pages were `exported` and `rejected`."""
    run = AuditFolder.open(location)
    crawl.check_scanned(run)
    if dumps.STAGE in (stages := run.stages()):
        log.warning("This exports %s alone. The other dumps are in dumps/.", stages["scan"]["settings"]["sources"][0])
    path = absolute(destination)
    path = path if path.endswith(".parquet") else f"{path}/conversations.parquet"
    parent, _, name = path.rpartition("/")
    check_writable(parent, "DEST")
    folder = Folder(parent)
    if path.startswith((run.path("crawl/"), run.path("audit/"))):
        raise UserError(f"{path} would lie among the run's own files. Choose another DEST.")
    if folder.exists(name) and not _is_export(folder, name):
        raise UserError(f"{path} exists and is no earlier export. Choose another DEST.")

    counts: Counter[str] = Counter()
    groups = _in_groups(_found(run, counts))
    folder.write_parts(name, (one.select(EXPORTED.names).to_arrow().cast(EXPORTED) for one in groups))
    return path, counts


def _is_export(folder: Folder, name: str) -> bool:
    try:
        return bool(folder.read_footer(name) == "export")
    except UserError:
        return False


def _found(run: AuditFolder, counts: Counter[str]) -> Iterator[pl.DataFrame]:
    """The classifier's hits, corrected by a person's labels. A judge's labels are shown, and decide nothing."""
    settings, labels, verified = crawl.scan_settings(run.stages()), run.best_labels().drop("kind"), pl.col("verified")

    def read(shard: Counts) -> pl.DataFrame:
        pages = run.read_frame(crawl.unit_name(shard["shard"]), [*_FROM_PAGES, *{"truncated"} & shard.keys()])
        pages = pages.join(labels, "id", "left", maintain_order="left").with_columns(verified.fill_null(False))
        copies = None if settings.dedup == "off" else pl.col("id").is_in(duplicates.duplicate_ids(run, shard["shard"]))
        found = pages.filter((pl.col("score") >= settings.threshold) | (verified & pl.col("label")))
        return found.with_columns(duplicate=copies, truncated="truncated" if "truncated" in shard else None)

    for found in in_threads(read, shard_counts(run), crawl.TEXT_THREADS):
        kept = found.filter(~verified | pl.col("label"))
        counts.update(exported=len(kept), rejected=len(found) - len(kept))
        yield kept


def _in_groups(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """A shard has few hits. The last group may be empty, and then still gives the file its columns."""
    held = pl.DataFrame(EXPORTED.empty_table())
    for frame in frames:
        held = pl.concat([held, frame], how="diagonal_relaxed")
        while len(held) > ROWS_A_GROUP:
            yield held.head(ROWS_A_GROUP)
            held = held.slice(ROWS_A_GROUP)
    yield held
