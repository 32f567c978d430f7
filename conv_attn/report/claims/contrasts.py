"""The difference between any two domains of a run, whichever its baseline was, over documents and across corpora.

Each domain's stored interval gives back its variance, so a whole-model difference is the one that the run would store.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import special

from conv_attn.attention.estimates import Estimate
from conv_attn.attention.layout import band_shares
from conv_attn.attention.sums import Array, Moments, Ratio
from conv_attn.report.claims.paper import Depths
from conv_attn.report.measurements import Measurement
from conv_attn.report.tables import VALUES, Row

FULL = 0.99
"""Windows whose mean length is below this share of the full one are too short to compare."""


@dataclass(frozen=True)
class Difference:
    value: float
    ci_low: float | None
    ci_high: float | None
    p_value: float
    """Two-sided, and 1 where there is no interval."""

    @property
    def half_width(self) -> float:
        return math.inf if self.ci_high is None else self.ci_high - self.value

    @classmethod
    def of(cls, estimate: Estimate, cell: int) -> Difference:
        """If `cell` was picked among several, the p-value is Bonferroni's."""
        value, error, freedom = (float(one[cell]) for one in (estimate.value, estimate.variance**0.5, estimate.freedom))
        if not (error > 0 and freedom > 0):
            return cls(value, None, None, 1.0)
        half_width = error * float(special.stdtrit(freedom, 0.975))
        p_value = 2 * float(special.stdtr(freedom, -abs(value) / error))
        return cls(value, value - half_width, value + half_width, min(1.0, p_value * len(estimate.value)))


@dataclass(frozen=True)
class Contrast:
    first: str
    second: str
    metric: str
    documents: Difference
    corpora: Difference | None
    """None if each side is one corpus."""
    place: str = ""
    """The head, if it is of one."""


class Domains:
    """One measurement's estimates."""

    def __init__(self, measurement: Measurement) -> None:
        self.measurement, self.counts = measurement, measurement.summary["domains"]
        self.freedom = {name: self._freedom(name) for name in self.counts}
        self.cover = band_shares(measurement.layers, measurement.depth).sum(1)
        """How much of each band of depth the layers that attend fill: all of it, unless the model is a hybrid."""
        self.bands = measurement.table("by_depth").sort("depth").rows_by_key(["domain", "metric"], named=True)

    def is_short(self, name: str) -> bool:
        counts = self.counts[name]
        return bool(counts["tokens"] < FULL * counts["documents"] * self.measurement.settings["tokens"])

    def attends_at(self, depths: Depths) -> bool:
        return bool(self.cover @ depths)

    def contrast(self, first: str, second: str, metric: str, depths: Depths | None = None) -> Contrast:
        sides = [self._rows(name, metric, depths) for name in (first, second)]
        return self._contrast(first, second, metric, self._differences((first, second), sides, depths), 0)

    def best_head(self, pairs: Sequence[tuple[str, str]], metric: str) -> list[Contrast]:
        """Of the head whose least certain difference is the most certain to be positive."""
        heads = self.measurement.table("heads").filter(metric=metric)
        rows = {name: heads.filter(domain=name).to_dicts() for name in {name for pair in pairs for name in pair}}
        differences = [self._differences(pair, [rows[name] for name in pair], None) for pair in pairs]
        scores = np.min([one.value / one.variance**0.5 for one, _ in differences], axis=0)
        best = int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))
        place = "layer {layer}, head {head}".format(**rows[pairs[0][0]][best])
        return [
            replace(self._contrast(*pair, metric, both, best), place=place)
            for pair, both in zip(pairs, differences, strict=True)
        ]

    def _contrast(self, first: str, second: str, metric: str, both: Sequence[Estimate], cell: int) -> Contrast:
        documents, corpora = (Difference.of(one, cell) for one in both)
        several = any(self.counts[name]["corpora"] > 1 for name in (first, second))
        return Contrast(first, second, metric, documents, corpora if several else None)

    def _rows(self, name: str, metric: str, depths: Depths | None) -> Sequence[Row]:
        if depths is None:
            return [self.counts[name][metric]]
        return self.bands[name, metric]

    @np.errstate(divide="ignore", invalid="ignore")
    def _differences(
        self, names: Sequence[str], sides: Sequence[Sequence[Row]], depths: Depths | None
    ) -> list[Estimate]:
        """Over documents, and across corpora. There a side that has only one brings its interval over documents."""
        documents, corpora, weights = [], [], None if depths is None else self.cover * depths
        for name, rows in zip(names, sides, strict=True):
            documents.append(_estimate(rows, "", self.freedom[name], weights))
            count = self.counts[name]["corpora"]
            corpora.append(_estimate(rows, "corpora_", count - 1, weights) if count > 1 else documents[-1])
        return [first - second for first, second in (documents, corpora)]

    def _freedom(self, name: str) -> float:
        """It depends only on how many tokens each group has."""
        counts, tokens = self.counts[name], self.measurement.settings["tokens"]
        if counts["groups"] == 1 or counts["tokens"] == counts["groups"] * tokens == counts["documents"] * tokens:
            return float(counts["groups"] - 1)
        own = self.measurement.table("documents").filter(domain=name).with_row_index("alone")
        by_unit = own.group_by("group", pl.when(pl.col("group").is_null()).then("alone"), maintain_order=True)
        units = by_unit.agg(pl.sum("tokens"))["tokens"].to_numpy().astype(float)
        return float(Estimate.of(Moments(np.asarray(Moments.of(Ratio(units, units)).sums).sum(-1))).freedom)


def _estimate(rows: Sequence[Row], prefix: str, freedom: float, weights: Array | None) -> Estimate:
    """A cell for each row, or one for the bands of depth under these weights.

    How bands vary together is not stored, so their errors are added up, which is the most that they can come to.
    """
    value, _, high = (np.array([row[prefix + name] for row in rows], float) for name in VALUES)
    error: Array = (high - value) / special.stdtrit(freedom, 0.975)
    if weights is not None:
        shares = weights[None, weights > 0] / weights.sum()
        value, error = shares @ value[weights > 0], shares @ error[weights > 0]
    return Estimate(value, error**2, np.full_like(value, freedom))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them is at most the level at which they are cut."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values, float)[order] * np.arange(len(order), 0, -1))
    return list(np.minimum(adjusted, 1).tolist())
