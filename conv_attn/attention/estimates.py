"""Values, 95% intervals and tests from moments. The document is the unit of every interval."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import stats

from conv_attn.attention.sums import Array, Moments

# The kernel works in float32. Without this floor on a standard error, a head that gives every document the same
# value would turn rounding noise into a certain difference.
RESOLUTION = 1e-7


@dataclass(frozen=True)
class Estimate:
    """Arrays of one shape. One document has no variance, so all but `value` is then NaN."""

    value: Array
    variance: Array
    freedom: Array

    @classmethod
    def of(cls, moments: Moments) -> Estimate:
        """The ratio of sums, with its linearised variance."""
        x, n, xx, xn, nn = np.asarray(moments.sums)
        value = x / n
        freedom = np.full_like(value, moments.documents - 1 or np.nan)
        variance = (xx - 2 * value * xn + value**2 * nn) * moments.documents / freedom / n**2
        return cls(value, np.maximum(variance, (RESOLUTION * np.maximum(np.abs(value), RESOLUTION)) ** 2), freedom)

    def __sub__(self, other: Estimate) -> Estimate:
        """The difference between independent samples, with Welch's degrees of freedom."""
        variance = self.variance + other.variance
        freedom = variance**2 / (self.variance**2 / self.freedom + other.variance**2 / other.freedom)
        return Estimate(self.value - other.value, variance, freedom)

    def columns(self) -> dict[str, Array]:
        half_width = stats.t.ppf(0.975, self.freedom) * np.sqrt(self.variance)
        return {"value": self.value, "ci_low": self.value - half_width, "ci_high": self.value + half_width}

    def q_values(self) -> Array:
        """Benjamini-Hochberg against a value of zero, with all cells as one family."""
        p_values = 2 * stats.t.sf(np.abs(self.value) / np.sqrt(self.variance), self.freedom)
        if np.isnan(p_values).any():
            return np.full_like(p_values, np.nan)
        return stats.false_discovery_control(p_values.ravel()).reshape(p_values.shape)
