"""Partial sums: what a replica emits for each window, and the moments that the reducer folds them into.

Every statistic is a ratio of two sums over documents. L layers, H heads, M = len(HEAD_METRICS).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

HEAD_METRICS = ("distance", "entropy", "entropy_no_first", "entropy_renormalized", "first_token", "self_attention")
INTERDEPENDENCY_TOKENS = 512
"""The paper's N in Eq. 5. Longer windows count their first N rows."""


class Ratio(NamedTuple):
    """One document's share of a numerator and a denominator of one shape."""

    numerator: Array
    denominator: Array


@dataclass(frozen=True)
class WindowSums:
    """Sums over the query rows of one window."""

    tokens: int
    heads: Array
    """[L, H, M + 1]: the metrics, then the mass."""
    off_diagonal: float
    """Weight on other tokens in the middle layer's first N rows, as a mean over heads."""
    off_diagonal_no_first: float
    loss: float | None
    """Summed over the tokens - 1 predictions."""

    def by_head(self) -> Ratio:
        """[L, H, M]."""
        denominator = np.full_like(self.heads[..., :-1], self.tokens)
        denominator[..., HEAD_METRICS.index("distance")] = self.heads[..., -1]
        denominator[..., HEAD_METRICS.index("entropy_renormalized")] = self.tokens - 1
        return Ratio(self.heads[..., :-1], denominator)

    def overall(self, full_window: int) -> dict[str, tuple[float, float]]:
        """The numerator and denominator of each whole-model metric, where a full window has `full_window` tokens."""
        numerator, denominator = (part.mean((0, 1)) for part in self.by_head())
        ratios = dict(zip(HEAD_METRICS, zip(numerator, denominator, strict=True), strict=True))
        size, rows = min(full_window, INTERDEPENDENCY_TOKENS), min(self.tokens, INTERDEPENDENCY_TOKENS)
        ratios["interdependency"] = (self.off_diagonal, rows * (size - 1))
        ratios["interdependency_total"] = (self.off_diagonal, rows / size)
        ratios["interdependency_total_no_first"] = (self.off_diagonal_no_first, rows / size)
        if self.loss is not None:
            ratios["loss"] = (self.loss, self.tokens - 1)
        return ratios


@dataclass(frozen=True)
class Moments:
    """All that a ratio and its variance need, in a size that does not grow with the documents. Merged by `+`."""

    documents: int = 0
    sums: Array | float = 0.0
    """[5, ...]: with numerator x and denominator n, the sums of x, n, x², xn and n²."""

    @classmethod
    def of(cls, ratio: Ratio) -> Moments:
        x, n = ratio
        return cls(1, np.stack([x, n, x * x, x * n, n * n]))

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.documents + other.documents, self.sums + other.sums)
