"""A finished scan's results as data frames. See docs/python.md."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import polars as pl

from conv_attn.io.threads import in_threads
from conv_attn.prevalence.audit.files import AuditFolder
from conv_attn.prevalence.results import Prevalence
from conv_attn.prevalence.scan.files import SCAN, check_whole
from conv_attn.prevalence.scan.regrouping import all_groups
from conv_attn.prevalence.summary import LIMITS
from conv_attn.runs.run import RunFolder

PAGES = ["id", "url", "shard", "offset", "words", "screen_score", "inclusion", "score", "stratum", "kind", "source_id"]
SHARES = {"method": pl.String, "deduplicated": pl.Boolean, "unit": pl.String, **dict.fromkeys(LIMITS, pl.Float64)}
SHARES |= {"assumption": pl.String, "verified": pl.Boolean}
_LABELLED = {"labels": pl.Int64, "yes": pl.Int64}
STRATA = {"stratum": pl.String, "scored": pl.Int64, "pages": pl.Float64, "counted": pl.Float64, **_LABELLED}
STRATA |= {"audited": pl.Float64}
KINDS = {"kind": pl.String, **dict.fromkeys(LIMITS, pl.Float64), "certain": pl.Int64, "drawn": pl.Int64}
HOSTS = {"host": pl.String, "counted": pl.Float64, "share_of_hits": pl.Float64, **_LABELLED}


def scan_tables(run: RunFolder, prevalence: Prevalence) -> dict[str, Callable[[], pl.DataFrame]]:
    """By name. Each is read when it is called."""
    tables: dict[str, Callable[[], pl.DataFrame]] = {
        "prevalence": partial(_shares, prevalence),
        "strata": partial(pl.DataFrame, prevalence["strata"], STRATA),
        "hosts": partial(pl.DataFrame, prevalence["hosts"], HOSTS),
        "pages": partial(_of_whole, run, _scored_pages),
    }
    if by_kind := prevalence["counted"].get("by_kind"):
        tables["kinds"] = partial(
            pl.DataFrame, [{"kind": kind, **one} for kind, one in by_kind["shares"].items()], KINDS
        )
    if prevalence.get("groups"):
        tables["groups"] = partial(_of_whole, run, all_groups)
    if run.stages().get("audit", {}).get("finished") and (audit := AuditFolder(run.root)).has_labels():
        tables["labels"] = audit.labels
    return tables


def _of_whole(run: RunFolder, read: Callable[[RunFolder], pl.DataFrame]) -> pl.DataFrame:
    check_whole(run)
    return read(run)


def _shares(prevalence: Prevalence) -> pl.DataFrame:
    rows = []
    for deduplicated, estimates in ((False, prevalence), (True, prevalence["deduplicated"])):
        for method, unit in product(("counted", "audited"), ("pages", "words")):
            estimate: Any = estimates and estimates.get(method)
            if share := estimate and (estimate if unit == "pages" else estimate["words"]):
                whose = {"method": method, "deduplicated": deduplicated, "unit": unit}
                rows.append(share | whose | {"verified": estimate.get("verified", False)})
    return pl.DataFrame([[row[name] for name in SHARES] for row in rows], SHARES, orient="row")


def _scored_pages(run: RunFolder) -> pl.DataFrame:
    def read(name: str) -> pl.DataFrame:
        pages = run.read_frame(f"{SCAN.units}/{name}", PAGES).drop_nulls("score")
        return pages.with_columns(pl.lit(None, pl.String).alias(one) for one in PAGES if one not in pages).select(PAGES)

    return pl.concat(list(in_threads(read, run.names(SCAN.units, ".parquet"))) or [pl.DataFrame(schema=PAGES)])
