"""The shortcuts for many arms change no draw, and no score beyond rounding."""

import dataclasses

import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import simulate


@pytest.mark.parametrize("noise", ["gaussian", "uniform", "student", "bernoulli"])
@pytest.mark.slow
def test_the_played_arms_reward_is_that_of_the_whole_draw(noise):
    environment = ol.LinearBandit(2, 21, noise=noise, link="logistic")
    run = ol.inspect_run(ol.Uniform(), environment, 300)
    assert len(set(run["played"].values)) == 21
    paid = run["rewards"].sel(arm=run["played"])
    np.testing.assert_allclose(np.diff(run["reward"], prepend=0), paid, atol=2e-6)


class Plain(ol.LinearBandit):
    """A subclass that draws for itself gets no shortcuts."""

    def draw(self, instance, round, key):
        return super().draw(instance, round, key)


@pytest.mark.parametrize("policy", [ol.LinUCB(), ol.OFUL(), ol.Composed(ol.Ridge(), ol.Optimism())])
@pytest.mark.slow
def test_kept_up_widths_choose_as_those_computed_afresh(policy):
    options = {"fixed_arms": True, "features": "gaussian", "delay": 1, "batch": 2}
    kept, afresh = (
        simulate(policy, x(4, 64, **options), 300, instances=4, traces="arm", dtype="float64")
        for x in (ol.LinearBandit, Plain)
    )
    np.testing.assert_array_equal(kept["arm"], afresh["arm"])


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.slow
def test_kept_up_widths_do_not_drift_in_float32(scale):
    features = scale * np.random.default_rng(0).normal(size=(64, 4))
    environment = ol.LinearBandit(features=features, theta_scale=1 / scale)
    for until in (3, 60, 50_047):
        result = simulate(ol.LinUCB(), environment, 10**5, until=until, keep_states=True)
        state = ol.saved_state(result, "LinUCB").arrays
        squares = ((features @ state["fit.root"]) ** 2).sum(1)
        np.testing.assert_allclose(state["fixed.squares"], squares, 1e-3)
        np.testing.assert_allclose(
            state["fixed.estimates"], features @ state["fit.theta"], atol=1e-4
        )


class Mirrored(ol.LinUCB):
    def bounds(self, state, offer):
        return super().bounds(state, dataclasses.replace(offer, features=-offer.features))


@pytest.mark.slow
def test_a_subclass_may_show_the_learner_other_features():
    results = (
        simulate(Mirrored(), x(4, 64, fixed_arms=True), 30, traces="arm", dtype="float64")["arm"]
        for x in (ol.LinearBandit, Plain)
    )
    np.testing.assert_array_equal(*results)
