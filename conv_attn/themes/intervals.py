"""95% intervals for what a run of this size gives on average, over fresh documents and a fresh clustering.

Two variances add: a jackknife over groups with the themes held fixed, and the variance over repeated clusterings.
A bootstrap would not do for counts of distinct edges: a resample holds fewer distinct documents, and so fewer edges.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Interval = dict[str, float | None]


@dataclass(frozen=True)
class Tally:
    """A figure that grows by `step` with each thing counted."""

    value: float
    counts: NDArray[np.number]
    """For each group, the things that would go if it were left out."""
    step: float
    sizes: NDArray[np.float64]
    """Each group's share of the text."""
    most: float = math.inf

    def variance(self) -> tuple[float, float]:
        """The jackknife's, and its degrees of freedom. One group has none."""
        groups = len(self.sizes)
        if groups < 2:
            return math.nan, math.nan
        residuals = (self.counts - self.sizes * self.counts.sum()) / (1 - self.sizes)
        # Groups that all happen to agree do not make a count certain, so it is never surer than to one thing.
        variance = max(1.0, float(residuals @ residuals) * (groups - 1) / groups)
        return variance * self.step**2, max(1.0, effective_groups(self.sizes) - 1)


@dataclass(frozen=True)
class Estimate:
    values: NDArray[np.float64]
    """Under the reported clustering, and then under each repeat."""
    variances: tuple[tuple[float, float], ...]
    """With its degrees of freedom, for each independent sample that it rests on."""
    limits: tuple[float, float]

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> Estimate:
        """From one figure's tally under each clustering."""
        values = np.array([tally.value for tally in tallies], float)
        return cls(values, (tallies[0].variance(),), (0, tallies[0].most))

    def __add__(self, other: Estimate) -> Estimate:
        """Of two parts of one figure, whose limits they share."""
        return Estimate(self.values + other.values, self.variances + other.variances, self.limits)

    def __sub__(self, other: Estimate) -> Estimate:
        """Within each clustering, since a theme that one domain gains is often one that the other loses."""
        limits = (-other.limits[1], self.limits[1])
        return Estimate(self.values - other.values, self.variances + other.variances, limits)

    def interval(self) -> Interval:
        """Student's t, with Welch and Satterthwaite's degrees of freedom."""
        value, repeats = float(self.values[0]), self.values[1:]
        variances, freedoms = np.array([*self.variances, (repeats.var(ddof=1), len(repeats) - 1)]).T
        if math.isnan(variance := variances.sum()):
            return {"value": value, "ci_low": None, "ci_high": None}
        half_width = stats.t.ppf(0.975, variance**2 / (variances**2 / freedoms).sum()) * math.sqrt(variance)
        low, high = np.clip([value - half_width, value + half_width], *self.limits).tolist()
        return {"value": value, "ci_low": low, "ci_high": high}


def effective_groups(sizes: NDArray[np.float64]) -> float:
    """Kish's: the number of groups if they are of one size, and fewer if not."""
    return float(1 / (sizes @ sizes))


def share_interval(share: float, sizes: NDArray[np.float64]) -> Interval:
    """Clopper and Pearson's, as if each group lay wholly in or out of the theme, which errs on the wide side."""
    if len(sizes) < 2:
        return {"value": share, "ci_low": None, "ci_high": None}
    inside, outside = share * effective_groups(sizes), (1 - share) * effective_groups(sizes)
    low = float(stats.beta.ppf(0.025, inside, outside + 1)) if share > 0 else 0.0
    high = float(stats.beta.ppf(0.975, inside + 1, outside)) if share < 1 else 1.0
    return {"value": share, "ci_low": low, "ci_high": high}
