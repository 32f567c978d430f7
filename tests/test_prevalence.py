import numpy as np
import pytest
from scipy import stats

from conv_attn.prevalence.counted import counted_estimate
from conv_attn.report.crawl_tables import prevalence_table


def shard(pages, hits, certain=None, drawn_hits=0):
    return {
        "pages": pages,
        "certain": pages if certain is None else certain,
        "certain_hits": hits,
        "drawn_hits": drawn_hits,
    }


def test_one_fully_scored_shard_gives_the_exact_poisson_interval():
    counted = counted_estimate([shard(176_678, 15)], 0.01)
    assert counted["value"] == pytest.approx(0.0000849, rel=1e-3)
    assert counted["ci_low"] == pytest.approx(stats.chi2.ppf(0.025, 30) / 2 / 176_678)
    assert (
        counted["ci_high"] == counted["ci_high_no_assumption"] == pytest.approx(stats.chi2.ppf(0.975, 32) / 2 / 176_678)
    )
    assert counted["assumption"] is None
    assert "One shard" in counted["warnings"][0]


def test_a_rare_share_is_shown_with_three_digits():
    ledger = {"scored": 176_678, "pages": 176_678, "shards": {"failed": [], "with_incomplete_record": []}}
    rows = prevalence_table(counted_estimate([shard(176_678, 15)], 0.01), ledger).rows
    assert [row[1] for row in rows] == ["0.00849%", "99.99151%"]


@pytest.mark.parametrize(
    "shards",
    [[shard(200, 0)], [shard(199, 2)], [shard(3, 3)], [shard(9000, 3000), shard(90_000, 0)], [shard(50, 0, 0, 2)]],
)
def test_the_interval_lies_in_the_unit_range_around_the_value(shards):
    counted = counted_estimate(shards, 0.01)
    assert 0 <= counted["ci_low"] <= counted["value"] <= counted["ci_high"] <= counted["ci_high_no_assumption"] <= 1
    assert counted["ci_low"] < counted["ci_high"]


def test_the_upper_limit_states_its_assumption():
    counted = counted_estimate([shard(100_000, 10, certain=2000)], 0.01)
    assert counted["ci_high"] == pytest.approx(stats.chi2.ppf(0.975, 22) / 2 / 100_000 / 0.9)
    assert counted["ci_high_no_assumption"] > 10 * counted["ci_high"]
    assert "10%" in counted["assumption"]


def test_a_screened_out_hit_is_weighted_and_withdraws_the_assumption():
    counted = counted_estimate([shard(100_000, 10, certain=2000, drawn_hits=1)], 0.01)
    assert counted["value"] == pytest.approx(110 / 100_000)
    assert (counted["ci_high"], counted["assumption"]) == (counted["ci_high_no_assumption"], None)


def test_no_pages_give_no_estimate():
    assert counted_estimate([shard(0, 0)], 0.01)["value"] is None


@pytest.mark.parametrize(
    ("shards", "missed", "limit"), [(5, 0.05, "ci_high"), (40, 0.05, "ci_high"), (40, 0.5, "ci_high_no_assumption")]
)
def test_the_interval_covers_a_rare_rate_in_uneven_shards(shards, missed, limit):
    chance, rate, share = np.random.default_rng(shards), 1e-4, 0.05
    covered, values = 0, []
    for _ in range(400):
        pages = chance.integers(10_000, 40_000, shards)
        hits = chance.poisson(pages * rate * chance.gamma(2, 0.5, shards))
        hidden = chance.binomial(hits, missed)
        counts = zip(pages, hits - hidden, pages // 50, chance.binomial(hidden, share), strict=True)
        counted = counted_estimate([shard(*one) for one in counts], share)
        covered += counted["ci_low"] <= rate <= counted[limit]
        values.append(counted["value"])
    assert covered >= 0.95 * 400
    assert np.mean(values) == pytest.approx(rate, rel=0.08)
