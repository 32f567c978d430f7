"""Folds windows' sums into each domain's statistics, and lays those out as tables."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from conv_attn.attention.estimates import Estimate
from conv_attn.attention.sums import HEAD_METRICS, Array, Moments, Ratio, WindowSums

Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class DomainStatistics:
    documents: int
    tokens: int
    heads: Estimate
    """[layers, heads, HEAD_METRICS]."""
    overall: Estimate
    """One cell for each of `overall_metrics`."""
    overall_metrics: tuple[str, ...]


def reduce_domain(windows: Iterable[WindowSums], full_window: int) -> DomainStatistics:
    """Holds one window at a time. There must be at least one."""
    heads, overall, tokens = Moments(), Moments(), 0
    for window in windows:
        ratios = window.overall(full_window)
        heads += Moments.of(window.by_head())
        overall += Moments.of(Ratio(*np.array(list(ratios.values())).T))
        tokens += window.tokens
    return DomainStatistics(heads.documents, tokens, Estimate.of(heads), Estimate.of(overall), tuple(ratios))


def heads_table(domains: dict[str, DomainStatistics]) -> Columns:
    table: Columns = {name: [] for name in ("domain", "layer", "head", "metric", "value", "ci_low", "ci_high")}
    for name, statistics in domains.items():
        _append_heads(table, {"domain": name}, statistics.heads.columns())
    return table


def differences_table(domains: dict[str, DomainStatistics], baselines: Sequence[str]) -> Columns:
    """Domain minus baseline (Eq. 4). Each comparison is one family of tests."""
    names = ("domain", "baseline", "layer", "head", "metric", "value", "ci_low", "ci_high", "q_value")
    table: Columns = {name: [] for name in names}
    for baseline, name in product(baselines, domains):
        if name != baseline:
            difference = domains[name].heads - domains[baseline].heads
            values = difference.columns() | {"q_value": difference.q_values()}
            _append_heads(table, {"domain": name, "baseline": baseline}, values)
    return table


def summarize(domains: dict[str, DomainStatistics], baselines: Sequence[str]) -> dict[str, Any]:
    """Whole-model values by domain, and their differences by baseline and domain."""
    return {
        "domains": {
            name: {"documents": one.documents, "tokens": one.tokens, **_by_metric(one.overall_metrics, one.overall)}
            for name, one in domains.items()
        },
        "differences": {
            baseline: {
                name: _by_metric(one.overall_metrics, one.overall - domains[baseline].overall)
                for name, one in domains.items()
                if name != baseline
            }
            for baseline in baselines
        },
    }


def _append_heads(table: Columns, labels: dict[str, str], values: dict[str, Array]) -> None:
    layer, head, metric = (index.ravel().tolist() for index in np.indices(values["value"].shape))
    rows: Columns = {name: [label] * len(layer) for name, label in labels.items()}
    rows |= {"layer": layer, "head": head, "metric": [HEAD_METRICS[index] for index in metric]}
    rows |= {name: array.ravel().tolist() for name, array in values.items()}
    for name, column in table.items():
        column.extend(rows[name])


def _by_metric(metrics: Sequence[str], estimate: Estimate) -> dict[str, dict[str, float | None]]:
    columns = estimate.columns()
    return {
        metric: {name: None if math.isnan(array[index]) else float(array[index]) for name, array in columns.items()}
        for index, metric in enumerate(metrics)
    }
