"""`estimate_arms` beside literal versions of its methods, and what it refuses."""

import numpy as np
import pytest
import xarray as xr
from scipy import integrate, stats

import onlinrel_jax as ol
from tests.reference import trials as reference
from tests.trials.arms import history, leaning

RUNS = leaning([0.2, 0.5, 0.4], runs=3, rounds=300, batch=20)
CLICKS = leaning([0.2, 0.5, 0.4], runs=3, rounds=300, batch=20, clicks=True)
HOW = {
    "ipw": {"method": "ipw"},
    "aipw": {"method": "aipw"},
    "constant": {"allocation": "constant"},
    "two-point": {},
}


def arrays(runs, seed):
    return (runs[name].values[seed] for name in ("arm", "paid", "probabilities"))


@pytest.mark.parametrize("versus", [None, 1])
@pytest.mark.parametrize("name", HOW)
def test_the_weighted_estimators_are_the_papers(name, versus):
    found = ol.estimate_arms(RUNS, versus=versus, **HOW[name])
    assert found["arm"].values.tolist() == [x for x in range(3) if x != versus]
    for seed in range(3):
        expected = reference.estimates(
            *reference.scores_and_weights(*arrays(RUNS, seed), name), versus
        )
        np.testing.assert_allclose([found["estimate"][seed], found["se"][seed]], expected, 1e-9)


def test_the_sample_mean_has_walds_interval():
    found, (played, paid, _) = ol.estimate_arms(RUNS, "mean", 0.9).sel(seed=0), arrays(RUNS, 0)
    for arm in range(3):
        own = paid[played == arm]
        expected = stats.norm(own.mean(), own.std() / len(own) ** 0.5).interval(0.9)
        np.testing.assert_allclose([found["low"][arm], found["high"][arm]], expected)


def test_batched_ols_is_the_papers():
    found = ol.estimate_arms(RUNS, "batched", versus=0, batch=20).sel(arm=1)
    for seed in range(3):
        played, paid, _ = arrays(RUNS, seed)
        expected = reference.batched_difference(played, paid, 20)
        np.testing.assert_allclose([found["estimate"][seed], found["se"][seed]], expected)


def test_a_sequence_of_rates_ends_where_the_mixture_reaches_its_bound():
    found = ol.estimate_arms(CLICKS, "anytime", rounds=[100, 300]).sel(seed=0, arm=1)
    played, paid, _ = arrays(CLICKS, 0)
    for round in (100, 300):
        own = paid[:round][played[:round] == 1]
        for end in ("low", "high"):
            likelihood = stats.binom(len(own), found[end].sel(round=round)).pmf(own.sum())
            assert likelihood * (len(own) + 1) == pytest.approx(0.05, 1e-5)


def test_a_sequence_of_other_rewards_ends_where_the_mixture_reaches_its_bound():
    found = ol.estimate_arms(RUNS, "anytime", rounds=range(1, 301)).sel(seed=0, arm=1, round=80)
    played, paid, _ = arrays(RUNS, 0)
    own = paid[:80][played[:80] == 1] - found["high"].item()

    def evidence(covariance):
        density = lambda s: stats.multivariate_normal(cov=s**2 * covariance).pdf(own) / s  # noqa: E731
        return integrate.quad(density, 0.1, 10, epsabs=0)[0]

    assert evidence(np.eye(len(own)) + 1) / evidence(np.eye(len(own))) == pytest.approx(20, 1e-3)


@pytest.mark.parametrize("method", ["weighted", "mean", "aipw", "batched", "anytime"])
def test_z_is_beyond_the_quantile_just_when_the_interval_leaves_out_zero(method):
    found = ol.estimate_arms(leaning([0, 0.5, 1], 300, 300, 20), method, versus=1, batch=20)
    rejects = (found["low"] > 0) | (found["high"] < 0)
    assert 0 < rejects.mean() < 1
    assert (rejects == (abs(found["z"]) > stats.norm.ppf(0.975))).all()


def test_the_interval_follows_the_units_of_the_rewards():
    plain, moved = (
        ol.estimate_arms(RUNS.assign(paid=a + b * RUNS["paid"])) for a, b in [(0, 1), (1e6, 10)]
    )
    for end in ("low", "high"):
        np.testing.assert_allclose((moved[end] - 1e6) / 10, plain[end], atol=1e-6)
    assert ((moved["low"] < moved["estimate"]) & (moved["estimate"] < moved["high"])).all()


@pytest.mark.parametrize("method", ["weighted", "mean", "ipw", "aipw", "anytime"])
def test_an_arm_that_was_never_played_has_no_estimate(method):
    generator, chances = np.random.default_rng(0), np.tile([0.499, 0.499, 0.002], (1, 40, 1))
    runs = history(generator.integers(2, size=(1, 40)), generator.normal(size=(1, 40)), chances)
    for versus in (None, 0):
        found = ol.estimate_arms(runs, method, versus=versus).sel(seed=0)
        assert np.isnan(found["estimate"].sel(arm=2))
        assert (found["low"].sel(arm=2), found["high"].sel(arm=2)) == (-np.inf, np.inf)
        assert np.isfinite(found.sel(arm=1).to_array()).all()


def test_an_arm_without_a_success_keeps_some_doubt():
    found = ol.estimate_arms(CLICKS.assign(paid=CLICKS["paid"] * (CLICKS["arm"] > 0))).sel(arm=0)
    assert (found["low"] == 0).all()
    assert (found["high"] > 0.02).all()


def test_a_run_has_the_same_answer_alone_and_in_any_layout():
    whole = ol.estimate_arms(RUNS)
    xr.testing.assert_allclose(ol.estimate_arms(RUNS.sel(seed=2)), whole.sel(seed=2, drop=True))
    turned = RUNS.transpose("of_arm", "round", ...).isel(round=slice(None, None, -1))
    xr.testing.assert_allclose(ol.estimate_arms(turned), whole)


def with_a_zero():
    chances = RUNS["probabilities"].values.copy()
    chances[1, 7] = np.eye(3)[RUNS["arm"][1, 7]]
    return history(RUNS["arm"].values, RUNS["paid"].values, chances)


@pytest.mark.parametrize(
    ("runs", "options", "cause"),
    [
        (with_a_zero(), {}, "seed 1, round 8: arm . had a probability of zero.*ol.Floor"),
        (with_a_zero(), {"method": "ipw"}, "probability of zero"),
        (RUNS.drop_vars("probabilities"), {}, "probabilities .* are missing"),
        (RUNS.roll(of_arm=1), {}, "was played .* times, and its probabilities add up to"),
        (RUNS.drop_vars("paid"), {}, "history=True"),
        (RUNS.isel(of_arm=[0, 1]), {}, "whole history"),
        (RUNS, {"method": "batched"}, "needs waves"),
        (RUNS, {"method": "batched", "batch": 5}, "needs a floor of 0.098"),
        (RUNS, {"method": "anytime", "reward_range": (0, 1)}, "must hold all rewards"),
        (RUNS, {"method": "anytime", "contextual": True}, "context"),
        (RUNS, {"method": "wieghted"}, "did you mean 'weighted'"),
        (RUNS, {"rounds": [10]}, "only one look"),
        (RUNS, {"method": "anytime", "rounds": [301]}, "each of rounds"),
        (RUNS, {"versus": 3}, "versus must be one of the arms"),
        (RUNS, {"level": 95}, "level"),
        (RUNS, {"reward": "paid"}, "no setting 'reward'"),
        ([1, 2], {}, "runs must be"),
    ],
)
def test_refusals(runs, options, cause):
    with pytest.raises(ol.SettingError, match=cause):
        ol.estimate_arms(runs, **options)


def test_a_sequence_of_a_difference_spans_all_pairs_of_rates_that_are_likely_together():
    found, (played, paid, _) = ol.estimate_arms(CLICKS, "anytime", versus=0), arrays(CLICKS, 0)
    rates = np.linspace(0, 1, 2001)
    first, second = (
        stats.binom(len(x), rates).pmf(x.sum()) * (len(x) + 1)
        for x in (paid[played == 0], paid[played == 1])
    )
    gaps = (rates - rates[:, None])[np.outer(first, second) >= 0.05]
    ends = [found[x].sel(seed=0, arm=1) for x in ("low", "high")]
    np.testing.assert_allclose(ends, [gaps.min(), gaps.max()], atol=5e-4)
