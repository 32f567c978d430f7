import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from conv_attn.attention import reducer
from conv_attn.attention.estimates import Estimate
from conv_attn.attention.sums import HEAD_METRICS, Moments, Ratio, WindowSums


def moments(numerators, denominators):
    return sum((Moments.of(Ratio(x, n)) for x, n in zip(numerators, denominators, strict=True)), Moments())


def mean_of(values):
    return Estimate.of(moments(10 * values, np.full_like(values, 10)))


def windows(count, seed, shift=0.0):
    chance = np.random.default_rng(seed)
    for _ in range(count):
        heads = 10 * chance.normal(5, 1, (3, 2, len(HEAD_METRICS) + 1))
        heads[..., -1] = 10
        heads[2, 1, HEAD_METRICS.index("entropy")] += 10 * shift
        yield WindowSums(10, heads, 8.0, 3.0, None)


def test_equal_lengths_give_students_interval():
    values = np.random.default_rng(0).normal(3, 2, (12, 4))
    columns = mean_of(values).columns()
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    np.testing.assert_allclose([columns["value"], columns["ci_low"], columns["ci_high"]], [values.mean(0), *expected])


def test_differences_are_welchs_with_one_family_of_q_values():
    chance = np.random.default_rng(1)
    first, second = chance.normal(4, 1, (9, 3, 5)), chance.normal(3, 3, (25, 3, 5))
    difference, welch = mean_of(first) - mean_of(second), stats.ttest_ind(first, second, equal_var=False)
    columns = difference.columns()
    np.testing.assert_allclose([columns["ci_low"], columns["ci_high"]], welch.confidence_interval())
    np.testing.assert_allclose(difference.q_values().ravel(), stats.false_discovery_control(welch.pvalue.ravel()))


def test_intervals_cover_a_ratio_over_documents_of_unequal_length():
    chance = np.random.default_rng(2)
    lengths = chance.uniform(10, 500, (60, 2000))
    # Longer documents have higher means, so the pooled ratio is E[n²] / E[n] / 100, not the mean of the means.
    truth = (255**2 + 490**2 / 12) / 255 / 100
    columns = Estimate.of(moments(lengths * chance.normal(lengths / 100, 1), lengths)).columns()
    assert 0.93 < np.mean((columns["ci_low"] < truth) & (truth < columns["ci_high"])) < 0.97


@settings(deadline=None, derandomize=True)
@given(st.permutations(range(8)), st.integers(0, 8))
def test_moments_merge_in_any_order_and_grouping(order, cut):
    x, n = np.random.default_rng(3).uniform(1, 9, (2, 8, 3))
    merged = moments(x[order[:cut]], n[order[:cut]]) + moments(x[order[cut:]], n[order[cut:]])
    assert merged.documents == 8
    np.testing.assert_allclose(merged.sums, moments(x, n).sums, rtol=1e-12)


def test_rounding_noise_is_no_difference():
    assert (mean_of(np.full((9, 2), 0.3)) - mean_of(np.full((7, 2), 0.3 + 1e-12))).q_values().min() > 0.9


def test_a_planted_difference_lands_in_its_row_with_its_sign():
    domains = {"web": reducer.reduce_domain(windows(30, 0), 10), "talk": reducer.reduce_domain(windows(30, 1, 4), 10)}
    table = reducer.differences_table(domains, ["web"])
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    [found] = [row for row in rows if row["q_value"] < 1e-4]
    assert [found[name] for name in ("domain", "baseline", "layer", "head", "metric")] == [
        "talk",
        "web",
        2,
        1,
        "entropy",
    ]
    assert found["ci_low"] < 4 < found["ci_high"]
    assert len(rows) == 3 * 2 * len(HEAD_METRICS)


def test_one_document_has_a_value_and_no_interval():
    domains = {"web": reducer.reduce_domain(windows(5, 0), 10), "one": reducer.reduce_domain(windows(1, 1), 10)}
    summary = reducer.summarize(domains, ["web"])
    assert summary["domains"]["one"]["interdependency_total"] == {
        "value": pytest.approx(8),
        "ci_low": None,
        "ci_high": None,
    }
    assert summary["differences"]["web"]["one"]["entropy"]["ci_low"] is None
    assert all(map(math.isnan, reducer.differences_table(domains, ["web"])["q_value"]))
