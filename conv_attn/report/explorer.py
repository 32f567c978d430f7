"""The head explorer's data: every head's numbers, packed small enough for a page. `explorer.js` unpacks them."""

import base64
import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from conv_attn.attention.sums import Array
from conv_attn.report.claims.paper import ALPHA
from conv_attn.report.figures.plots import Looks
from conv_attn.report.measurements import Measurement, distinct
from conv_attn.report.tables import Row, metric_label

KEPT_BYTES = {"value": 3, "half": 2, "q": 2, "d": 2}
"""Of a float32, from the top: almost five digits for a value, and more than two for the others."""


@dataclass(frozen=True)
class Explorer:
    data: Row


def explorer(measurement: Measurement, looks: Looks) -> Explorer:
    """A series is a domain, or a domain minus a baseline. Each of its `fields` is [metrics, layers, heads]."""
    domains = list(measurement.summary["domains"])
    pairs = [(name, baseline) for baseline, names in measurement.summary["differences"].items() for name in names]
    series, planes, metrics = [], [], distinct(measurement.table("heads"), "metric")
    for name, baseline in [*((name, None) for name in domains), *pairs]:
        table = measurement.table("heads" if baseline is None else "differences").filter(domain=name)
        table = table if baseline is None else table.filter(baseline=baseline)
        table = table.sort(pl.col("metric").cast(pl.Enum(metrics)), "layer", "head")
        fields = {"value": pl.col("value"), "half": pl.col("ci_high") - pl.col("value")}
        if baseline is not None:
            # The sign says whether q is below the level, which rounding must not change.
            q = pl.col("q_value")
            fields |= {"q": pl.when(q < ALPHA).then(-q).otherwise(q), "d": pl.col("effect_size")}
        planes += [_packed(one.to_numpy(), KEPT_BYTES[one.name]) for one in table.select(**fields)]
        place = {"domain": domains.index(name), "baseline": None if baseline is None else domains.index(baseline)}
        series.append(place | {"fields": [[field, KEPT_BYTES[field]] for field in fields]})
    return Explorer(
        {
            "layers": measurement.shape[0],
            "layerNumbers": measurement.layers,
            "heads": measurement.shape[1],
            "metrics": [metric_label(metric) for metric in metrics],
            "domains": [{"name": name, "colour": looks[name]["color"]} for name in domains],
            "series": series,
            "numbers": base64.b64encode(zlib.compress(b"".join(planes))).decode(),
        }
    )


def _packed(numbers: Array, kept: int) -> bytes:
    """Rounded; then all first bytes, all second bytes and so on, which compress far better."""
    bits = numbers.astype(np.float32).ravel().view(np.uint32) + np.uint32(1 << (31 - 8 * kept))
    return bits.astype(">u4").view(np.uint8).reshape(-1, 4)[:, :kept].T.tobytes()
