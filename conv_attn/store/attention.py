"""The attention stage's files: its units of partial sums, and the tables derived from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from conv_attn.attention.sums import WindowSums
from conv_attn.corpus.windows import Window
from conv_attn.errors import UserError
from conv_attn.hashing import file_name
from conv_attn.store.run import UNITS, RunFolder

HEADS = "attention/heads.parquet"
DIFFERENCES = "attention/differences.parquet"
SUMMARY = "attention/summary.json"
UNIT_WINDOWS = 8


@dataclass(frozen=True, order=True)
class Unit:
    """The windows from `start` up to `stop` in a domain's sample."""

    domain: str
    start: int
    stop: int

    @property
    def name(self) -> str:
        return f"{UNITS['attention']}/{file_name(self.domain)}.{self.start:08}.{self.stop:08}.parquet"


def committed_units(run: RunFolder, domain: str) -> list[Unit]:
    names = (name.split(".") for name in run.names(UNITS["attention"], ".parquet"))
    prefix = file_name(domain)
    return [Unit(domain, int(parts[1]), int(parts[2])) for parts in names if len(parts) == 4 and parts[0] == prefix]


def pending_units(run: RunFolder, domain: str, windows: int) -> list[Unit]:
    """What is left of the sample, cut at multiples of UNIT_WINDOWS. A sample that grew may resume inside one."""
    done = {index for unit in committed_units(run, domain) for index in range(unit.start, unit.stop)}
    left = (index for index in range(windows) if index not in done)
    runs = groupby(enumerate(left), lambda pair: (pair[1] // UNIT_WINDOWS, pair[1] - pair[0]))
    return [Unit(domain, indices[0], indices[-1] + 1) for indices in ([i for _, i in group] for _, group in runs)]


def commit_unit(run: RunFolder, unit: Unit, windows: Sequence[Window], sums: Sequence[WindowSums], node: str) -> None:
    table = pa.table(
        {
            **{name: [getattr(window, name) for window in windows] for name in ("id", "source", "offset")},
            "tokens": [part.tokens for part in sums],
            "heads": [part.heads.ravel() for part in sums],
            "off_diagonal": [part.off_diagonal for part in sums],
            "off_diagonal_no_first": [part.off_diagonal_no_first for part in sums],
            "loss": pa.array([part.loss for part in sums], pa.float64()),
        }
    )
    counts = {"documents": len(sums), "tokens": sum(part.tokens for part in sums)}
    run.write_table(unit.name, table, {"domain": unit.domain, **counts, "shape": sums[0].heads.shape, "node": node})


def read_sums(run: RunFolder, domain: str, windows: Sequence[Window]) -> Iterator[WindowSums]:
    """The sums of exactly these windows, in order and one unit at a time."""
    units = committed_units(run, domain)
    if [index for unit in units for index in range(unit.start, unit.stop)] != list(range(len(windows))):
        raise _foreign_units(run, domain)
    for unit in units:
        shape = run.read_footer(unit.name)["shape"]
        for row, window in zip(run.read_table(unit.name).to_pylist(), windows[unit.start : unit.stop], strict=True):
            if (row["offset"], row["tokens"]) != (window.offset, len(window.tokens)):
                raise _foreign_units(run, domain)
            heads = np.reshape(row["heads"], shape)
            yield WindowSums(row["tokens"], heads, row["off_diagonal"], row["off_diagonal_no_first"], row["loss"])


def _foreign_units(run: RunFolder, domain: str) -> UserError:
    return UserError(
        f"The units of '{domain}' in {run.root} do not match its sample: two commands wrote here at once, or the "
        "tokenizer now behaves differently. Choose another --out."
    )


def write_results(run: RunFolder, heads: dict[str, Any], differences: dict[str, Any], summary: dict[str, Any]) -> None:
    types = {"domain": "string", "baseline": "string", "metric": "string", "layer": "int32", "head": "int32"}
    for name, columns in ((HEADS, heads), (DIFFERENCES, differences)):
        # from_pandas stores NaN, an interval that one document cannot give, as null.
        arrays = {key: pa.array(values, types.get(key, "double"), from_pandas=True) for key, values in columns.items()}
        run.write_table(name, pa.table(arrays))
    run.write_json(SUMMARY, summary)
