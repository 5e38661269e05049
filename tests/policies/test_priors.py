"""Informative priors, in the ridge learner and in `BetaTS`."""

import inspect

import numpy as np
import pandas as pd
import pytest

import onlinrel_jax as ol
from onlinrel_jax.policies.catalog import POLICIES
from tests.helpers import simulate
from tests.trials.arms import coins

PRIOR = {"ridge": np.array([[4, -1.5], [-1.5, 2]]), "prior_mean": np.array([1, -2.0])}
OTHER = {"ridge": 0.5, "prior_mean": np.array([0.3, 0.1])}
GENERATOR = np.random.default_rng(0)
Z, REWARDS, OFFER = (GENERATOR.normal(size=x) for x in [(7, 2), 7, (3, 2)])
TAKERS = [k for k, x in POLICIES.items() if "prior_mean" in inspect.signature(x).parameters]


def taught(policy):
    agent = ol.Agent(policy, 2, 3, 100, dtype="float64")
    agent.observe_many(Z, REWARDS)
    return agent


def posterior(ridge, prior_mean):
    ridge = ridge if np.ndim(ridge) else ridge * np.eye(2)
    inverse = np.linalg.inv(ridge + Z.T @ Z)
    estimates = OFFER @ inverse @ (ridge @ prior_mean + REWARDS @ Z)
    return estimates, np.sqrt((OFFER @ inverse * OFFER).sum(1))


@pytest.mark.parametrize("prior", [PRIOR, OTHER])
def test_the_fit_is_the_posterior(prior):
    np.testing.assert_allclose(taught(ol.LinTS(**prior)).explain(OFFER), posterior(**prior))


@pytest.mark.parametrize("name", TAKERS)
def test_every_policy_on_the_ridge_learner_begins_at_the_prior(name):
    estimates = ol.Agent(POLICIES[name](**PRIOR), 2, 3, 100).explain(OFFER).estimate
    np.testing.assert_allclose(estimates, OFFER @ PRIOR["prior_mean"], 1e-5)
    assert len(TAKERS) == 11


def test_what_was_learnt_goes_on_under_another_prior(tmp_path):
    taught(ol.OFUL(**PRIOR)).save(tmp_path / "agent.nc")
    for prior, given in (PRIOR, None), (OTHER, ol.OFUL(**OTHER)):
        found = ol.Agent.load(tmp_path / "agent.nc", given).explain(OFFER)
        np.testing.assert_allclose(found, taught(ol.OFUL(**prior)).explain(OFFER))
    with pytest.raises(ol.SettingError, match="ridge' has shape"):
        ol.Agent.load(tmp_path / "agent.nc", ol.OFUL())


@pytest.mark.slow
def test_bounds_keep_their_promise_under_a_prior_that_is_sure_and_wrong():
    wrong = {"ridge": 50 * PRIOR["ridge"], "prior_mean": [5.0, 5.0]}
    policies = {"OFUL": ol.OFUL(**wrong), "GPUCB": ol.GPUCB(**wrong), "LinUCB": ol.LinUCB(**wrong)}
    result = simulate(policies, ol.LinearBandit(2, 4), 100, instances=64, traces=["misses"])
    ever = (result["misses"].sel(round=100) > 0).mean(["instance", "seed"])
    assert (ever[:2] <= 0.1).all()
    assert ever[2] == 1


def test_each_arm_has_its_own_counts():
    agent = ol.Agent(ol.BetaTS([3, 0.5], 2), 2, 2, 10)
    agent.observe(np.eye(2), 1, 1.0)
    np.testing.assert_allclose(agent.explain(np.eye(2)).estimate, [3 / 5, 1.5 / 3.5], 1e-6)


def family(key):
    """The first two arms go together, and the last is mostly the best."""
    shared, own = ol.random.normal(key, (2,))
    return np.array([0, 0, 1.0]) + 0.5 * shared * np.array([1, 1, 0]) + 0.1 * own * np.eye(3)[2]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:tuning has not settled")
def test_a_prior_is_learnt_from_a_family_of_instances():
    arms, start = ol.LinearBandit(features=np.eye(3), theta=family, noise_sd=1), np.zeros(3)
    options = {"steps": 20, "instances": 128, "held_out": 128, "progress": False}
    policy = ol.LinTS(prior_mean=start, ridge=np.eye(3))
    tuned = ol.tune(
        policy, arms, 30, ["prior_mean", "ridge"], optimizer=None, learning_rate=10, **options
    )
    assert tuned.settings["prior_mean"].argmax() == 2
    assert np.linalg.eigvalsh(tuned.policy.ridge).min() > 0
    assert tuned.history["ridge[0, 1]"].equals(tuned.history["ridge[1, 0]"])
    before, after = ol.summarize(tuned.result)["mean"]
    assert after < 0.4 * before


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ol.LinTS(ridge=[1, 2]), "np.diag"),
        (lambda: ol.LinTS(ridge=[[1, 2], [0, 1]]), "symmetric"),
        (lambda: ol.LinTS(ridge=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: ol.LinTS(ridge=np.ones((2, 3))), "ridge must have shape"),
        (lambda: ol.LinTS(ridge=np.eye(2), prior_mean=[1, 2, 3]), "prior_mean must have shape"),
        (lambda: ol.LinTS(prior_mean=[0, np.nan]), "finite"),
        (
            lambda: simulate(ol.LinTS(**PRIOR), ol.LinearBandit(), 9),
            "2 features, and the arms have 5",
        ),
        (lambda: ol.LinGapE(ridge=np.eye(2)), "ridge must be a finite number"),
        (lambda: ol.BetaTS([1, 0]), "each of prior_successes"),
        (lambda: ol.BetaTS(pd.Series({"b": 1, "a": 2})), "not by labels"),
        (lambda: simulate(ol.BetaTS([1, 2, 3]), coins(0.1, 0.2), 9), "3 arms, and there are 2"),
        (lambda: ol.tune(ol.LinTS(), ol.LinearBandit(), 9, "prior_mean"), "value to start from"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ol.SettingError, match=cause):
        call()
