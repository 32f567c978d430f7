"""A 95% interval for a weighted count of rare hits, in pages that come in shards."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

# Below this shape a gamma's 97.5% point falls again as its variance grows, and in the end drops under its mean.
MIN_SHAPE = 0.041


def gamma_interval(total: float, variance: float, largest_weight: float) -> tuple[float, float]:
    """Fay and Feuer's interval. The upper limit allows for one more hit of the largest weight, seen or not.

    With all weights 1 it is the exact Poisson interval.
    """
    low = stats.gamma.ppf(0.025, total**2 / variance, scale=variance / total) if total else 0.0
    mean = total + largest_weight
    shape = max(MIN_SHAPE, mean**2 / (variance + largest_weight**2))
    return float(low), float(stats.gamma.ppf(0.975, shape, scale=mean / shape))


def variance_between_shards(hits: Sequence[float], pages: Sequence[int]) -> float:
    """Of the total, times (t/z)² because few shards estimate it poorly. One shard gives none."""
    shards = len(pages)
    if shards < 2:
        return 0.0
    residuals = np.array(hits) - np.array(pages) * sum(hits) / sum(pages)
    widening = (stats.t.ppf(0.975, shards - 1) / stats.norm.ppf(0.975)) ** 2
    return float(widening * shards / (shards - 1) * (residuals**2).sum())
