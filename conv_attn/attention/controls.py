"""What a control changes: a variant's whole-model values minus the main run's, on samples that share documents."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from conv_attn.attention.estimates import Estimate
from conv_attn.attention.layout import Layout
from conv_attn.attention.reducer import Measured
from conv_attn.attention.sums import Moments, Ratio


def control_effect(variant: Measured, variant_tokens: int, main: Measured, main_tokens: int) -> Mapping[str, object]:
    """Columns by metric. A document or group that both sides have is one unit, whose two errors partly cancel.

    Sums beyond a side's windows are not read.
    """
    effect: Any = 0.0
    errors: dict[Any, Any] = defaultdict(float)
    shares: dict[Any, Any] = defaultdict(float)
    for sign, (windows, sums), tokens in ((1, variant, variant_tokens), (-1, main, main_tokens)):
        layout = Layout.of(sums[0], tokens)
        cells, labels = layout.views["overall"]
        ratios = map(layout.ratio, islice(sums, len(windows)))
        x, n = np.stack([np.stack([ratio.numerator[cells], ratio.denominator[cells]]) for ratio in ratios], 1)
        total = n.sum(0)
        value = x.sum(0) / total
        effect += sign * value
        for window, error, share in zip(windows, (x - value * n) / total, n / total, strict=True):
            unit = ("document", window.key) if window.group is None else ("group", window.group)
            errors[unit] += sign * error
            shares[unit] += share / 2
    # A ratio whose value is the effect, and whose residuals are the units' errors.
    units = (Moments.of(Ratio(errors[unit] + effect * share, share)) for unit, share in shares.items())
    estimate = Estimate.of(sum(units, Moments()))
    return {**labels, **estimate.columns(), "q_value": estimate.q_values()}
