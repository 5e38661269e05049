"""The intervals hold what they claim. In 4,000 trials, a coverage errs by half a point."""

import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.papers.inference import hadad
from tests.helpers import assert_within_errors, simulate
from tests.trials.arms import coins, covers, history, leaning, uniform_noise

TRIALS, POINTS = 4000, 0.025

pytestmark = pytest.mark.slow


def assert_covers(runs, means, **options):
    means = np.array(means)
    for level in (0.9, 0.95):
        for versus, truth in (None, means), (0, means[1:] - means[0]):
            found = ol.estimate_arms(runs, level=level, versus=versus, **options)
            np.testing.assert_allclose(covers(found, truth).mean(0), level, atol=POINTS, rtol=0)


@pytest.mark.parametrize("means", [(1, 1, 1), (0.9, 1, 1.1), (0.5, 1, 1.5)])
def test_in_the_settings_of_hadad_and_others(means):
    assert_covers(simulate(hadad(), uniform_noise(*means), 1000, seeds=TRIALS, history=True), means)


@pytest.mark.parametrize(
    ("means", "floor", "horizon"),
    [
        ((0.5, 0.5), {"minimum": 0.5, "decay": 0.7}, 785),
        ((0.45, 0.55), {"minimum": 0.5, "decay": 0.7}, 785),
        ((0.3, 0.7), {"minimum": 0.5, "decay": 0.7}, 1000),
        ((0.05, 0.1), {}, 1000),
        ((0.3, 0.5), {"minimum": 0.1}, 100),
    ],
)
def test_on_bernoulli_arms(means, floor, horizon):
    design = ol.Floor(ol.BetaTS(), **floor)
    assert_covers(simulate(design, coins(*means), horizon, seeds=TRIALS, history=True), means)


@pytest.mark.parametrize("clicks", [False, True])
def test_in_waves_where_the_sample_mean_fails(clicks):
    means = (0.5, 0.5)
    runs = leaning(means, TRIALS, 500, batch=25, floor=0.05, clicks=clicks)
    assert_covers(runs, means, method="batched", batch=25)
    assert_covers(runs, means, allocation="constant")
    assert covers(ol.estimate_arms(runs, "mean", 0.9, versus=0), 0).mean() < 0.9 - POINTS


@pytest.mark.parametrize("clicks", [False, True])
def test_a_sequence_holds_at_all_times_where_repeated_tests_do_not(clicks):
    runs, rounds = leaning((0.3, 0.3), 2000, 400, floor=0.2, clicks=clicks), range(1, 401)
    for versus, truth in (None, 0.3), (0, 0):
        found = ol.estimate_arms(runs, "anytime", 0.9, versus=versus, rounds=rounds)
        misses = ((found["low"] > truth) | (found["high"] < truth)).any("round").mean("seed")
        assert (misses <= 0.1).all()
        assert (found["high"] - found["low"]).sel(round=400).median() < 1.5
    naive = abs(found["estimate"]) > 1.645 * found["se"]
    assert naive.sel(round=slice(50, None)).any("round").mean() > 0.3


def test_with_contexts_each_arms_value_is_its_mean_over_them():
    """Each arm is played where it is the better, and both have the mean 0."""
    arms = ol.SharedContext(
        2, lambda key: ol.random.normal(key, (1,)), jnp.array([[1.0], [-1]]), dim=1
    )
    runs = simulate(ol.Floor(ol.LinTS(), 0.1), arms, 500, seeds=TRIALS, history=True)
    assert_covers(runs, (0, 0))
    assert_within_errors(ol.estimate_arms(runs)["estimate"].values.reshape(-1, 2), 0)
    assert ol.estimate_arms(runs, contextual=False)["estimate"].mean() > 0.2
    with pytest.warns(UserWarning, match="chosen by a context"):
        hidden = ol.estimate_arms(runs.assign(features=0 * runs["features"]))
    np.testing.assert_allclose(hidden["low"], ol.estimate_arms(runs)["low"])


def test_a_context_that_a_log_does_not_show_makes_no_effect():
    """The new arm goes mostly to the milder cases."""
    generator = np.random.default_rng(0)
    is_mild = generator.random((TRIALS, 400)) < 0.5
    chance = np.where(is_mild, 0.85, 0.15)
    played, paid = (generator.random(chance.shape) < x for x in (chance, 0.35 + 0.3 * is_mild))
    chances = np.stack([1 - chance, chance], -1)
    runs = history(played.astype(int), 1.0 * paid, chances).drop_vars("features")
    assert_covers(runs, (0.5, 0.5))
    with pytest.raises(ol.SettingError, match="contextual=False"):
        ol.estimate_arms(runs, "anytime")


def test_a_sequence_of_skewed_rewards_needs_their_range():
    runs = leaning((0.1, 0.1), 1000, 400, floor=0.2, clicks=True)
    runs, options = runs.assign(paid=10 * runs["paid"] - 1), {"rounds": range(1, 401)}
    with pytest.raises(ol.SettingError, match=r"skewness of 2\..*reward_range"):
        ol.estimate_arms(runs, "anytime", **options)
    found = ol.estimate_arms(runs, "anytime", reward_range=(-1, 9), **options)
    assert 0 < ((found["low"] > 0) | (found["high"] < 0)).any("round").mean() < 0.05
