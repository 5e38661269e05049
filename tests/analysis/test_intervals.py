"""Intervals hold on skewed values and on rates."""

import numpy as np
import pytest
from scipy import stats

import onlinrel_jax as ol
from tests.analysis.test_bands import covers, repeated
from tests.helpers import result_of, simulate


def as_rate(result, name="best_arm_error"):
    return result.rename(regret=name)


@pytest.mark.slow
def test_bands_cover_the_skewed_regret_of_linucb_on_fixed_arms():
    policies = ol.grid(ol.LinUCB, alpha=[1, 0.3])
    result = simulate(policies, ol.LinearBandit(fixed_arms=True), 2000, instances=8000, record=1)
    usual, greedier = result["regret"].values.reshape(2, -1)
    for population in (usual, greedier, greedier - usual):
        for instances in (20, 50, 100):
            drawn = np.random.default_rng(0).choice(population, (10_000, instances, 1, 1))
            assert covers(ol.band(repeated(drawn)), population.mean()).mean() >= 0.925


def test_a_band_reaches_further_on_the_side_of_the_long_tail_alone():
    values = np.random.default_rng(0).exponential(size=30)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    table = ol.summarize(result_of(np.reshape([values, -values], (2, 30, 1, 1))))
    assert table["low"]["A"] == pytest.approx(low)
    assert table["high"]["A"] > high + 0.1 * table["se"]["A"]
    np.testing.assert_allclose(
        table.loc["B", ["high", "low"]].tolist(), [-low, -table["high"]["A"]]
    )


def test_skewed_differences_give_false_findings_no_more_often_than_the_level():
    differences = np.random.default_rng(1).gamma(0.5, size=(4001, 30, 1, 1)) - 0.5
    differences[0] = 0
    table = ol.compare(repeated(differences), baseline="0", correction="none")
    error = (0.05 * 0.95 / 4000) ** 0.5
    assert (stats.ttest_1samp(differences[1:], 0, axis=1).pvalue < 0.05).mean() > 0.05 + 4 * error
    assert (table["p_value"] < 0.05).mean() < 0.05 + 2 * error
    assert ((table["p_value"] < 0.05) == (table["low"] * table["high"] > 0)).all()


@pytest.mark.parametrize("name", ["best_arm_error", "mine"])
@pytest.mark.parametrize("hits", [0, 1, 7, 20])
def test_a_rate_has_the_exact_binomial_interval(name, hits):
    result = as_rate(result_of(np.reshape(np.arange(20) < hits, (1, 20, 1, 1))), name)
    table, exact = ol.summarize(result, metric=name), stats.binomtest(hits, 20).proportion_ci()
    assert table[["low", "high"]].values[0].tolist() == pytest.approx(list(exact))


@pytest.mark.parametrize("alike", [0.3, 3, 1000])
@pytest.mark.parametrize("rate", [0.02, 0.3])
def test_a_rate_is_covered_when_seeds_share_an_instance(rate, alike):
    generator = np.random.default_rng(2)
    chances = generator.beta(alike * rate, alike * (1 - rate), (4000, 20, 1, 1))
    result = as_rate(repeated(generator.random((4000, 20, 8, 1)) < chances))
    assert covers(ol.band(result, metric="best_arm_error"), rate).mean() >= 0.925


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (4, 0), (5, 0), (7, 0), (7, 1), (15, 4)])
def test_rates_differ_when_mcnemars_exact_test_says_so(wins, losses):
    first, second = np.arange(100) < wins, np.arange(100) >= 100 - losses
    result = as_rate(result_of(np.reshape([first, second], (2, 100, 1, 1))))
    (row,) = ol.compare(result, metric="best_arm_error").itertuples()
    exact = stats.binomtest(wins, wins + losses).pvalue if wins else 1
    assert (row.p_value < 0.05) == (exact < 0.05) == (row.low > 0)
    assert row.high - row.difference > 0.03  # Even if they never disagreed.
