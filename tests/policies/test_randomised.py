"""The policies that draw: their frequencies against their formulas."""

import jax
import numpy as np
import optax
import pytest

import onlinrel_jax as ol
from tests.helpers import Gap, assert_within_errors, simulate

KEYS = 20_000


def taught(policy, history, rewards, key):
    state = policy.init(ol.Problem(len(history[0]), 1, 100), key)
    for round, (z, reward) in enumerate(zip(np.array(history, float), rewards, strict=True), 1):
        offer = ol.Offer(z[None], np.ones(1, bool), np.int32(round))
        note = policy.note_for(state, offer, 0)
        state = policy.update(state, ol.Feedback(z, 0, reward, offer.round, note))
    return state


def for_many_keys(function):
    keys = jax.random.split(jax.random.key(0), (KEYS, 2))
    return jax.tree.map(np.asarray, jax.jit(jax.vmap(lambda pair: function(*pair)))(keys))


# After z = 1 and r = 2 with ridge 1, θ̂ = 1. Two arms tie, and the best of all is unavailable.
OFFER = ol.Offer(
    np.array([[0.5], [0.9], [0.2], [0.5], [0.45]]), np.array([1, 0, 1, 1, 1], bool), np.int32(16)
)
FAR, NEAR = 1 / (4 + 3 * 4 * 0.3), 1 / (4 + 3 * 4 * 0.05)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (ol.EpsilonGreedy(0.2), [0.45, 0, 0.05, 0.45, 0.05]),
        (ol.EpsilonGreedy(lambda t: 8 / t), [0.375, 0, 0.125, 0.375, 0.125]),
        (ol.EpsilonGreedy(lambda t: 99 / t), [0.25, 0, 0.25, 0.25, 0.25]),
        (ol.SquareCB(3), [(1 - FAR - NEAR) / 2, 0, FAR, (1 - FAR - NEAR) / 2, NEAR]),
    ],
)
def test_arms_are_played_with_the_stated_probabilities(policy, expected):
    choices = for_many_keys(lambda a, b: policy.select(taught(policy, [[1]], [2], a), OFFER, b))
    assert_within_errors(choices.arm[:, None] == np.arange(5), expected)
    np.testing.assert_allclose(choices.probability, np.take(expected, choices.arm), rtol=1e-5)


def assert_posterior(draw):
    """This history gives V = I + Σ z zᵀ = [[12, 8], [8, 9]], and Σ r z = (6, 4)."""
    history, rewards = [(3**0.5, 0), (2, 2), (2, 2), (0, 0)], [2 / 3**0.5, 0.5, 1.5, 0]
    thetas = for_many_keys(lambda first, second: draw(history, rewards, first, second))
    errors = thetas - np.linalg.solve([[12, 8], [8, 9]], [6, 4])
    assert_within_errors(errors, 0)
    covariance = [[0.0511, -0.0455], [-0.0455, 0.0682]]
    assert_within_errors(errors[:, :, None] * errors[:, None], covariance)


AXES = ol.Offer(np.eye(2), np.ones(2, bool), np.int32(5))


def test_lints_draws_from_the_posterior():
    policy = ol.LinTS(scale=0.5)
    assert_posterior(lambda z, r, a, b: policy.scores(taught(policy, z, r, a), AXES, b))


@pytest.mark.parametrize("settings", [{}, {"optimizer": optax.sgd, "learning_rate": 1.8}])
def test_langevin_draws_from_the_same_posterior(settings):
    policy = ol.LangevinTS(scale=0.5, **settings)
    assert_posterior(lambda z, r, a, b: policy.select(taught(policy, z, r, a), AXES, b).note.theta)


@pytest.mark.slow
def test_langevin_has_the_regret_of_lints():
    policies = {
        "LinTS": ol.LinTS(0.5, 2),
        "sgd": ol.LangevinTS(0.5, 2),
    }
    result = simulate(policies, ol.LinearBandit(3, 5), 300, instances=1024, record=1)
    exact, sgd = result["regret"].values[:, :, 0, 0]
    assert_within_errors(sgd - exact, 0)


@pytest.mark.slow
def test_langevin_keeps_up_with_lints_under_batches():
    environment = ol.LinearBandit(20, features="positive", batch=100)
    policies = [ol.LinTS(0.32), ol.LangevinTS(0.32)]
    result = simulate(policies, environment, 1000, instances=64, record=1)
    exact, langevin = result["regret"].values[:, :, 0, 0]
    assert_within_errors(langevin - exact, 0)


@pytest.mark.slow
def test_langevin_warns_when_it_lags():
    def unscaled(key):
        return ol.random.normal(key, (10, 3)) + np.array([3000, 2000, 1])

    with pytest.warns(ol.PolicyWarning, match="standardise the features"):
        simulate(ol.LangevinTS(0.32), ol.LinearBandit(features=unscaled), 300, instances=16)


def test_a_schedule_that_turns_negative_stops_the_run():
    with pytest.raises(ol.SimulationError, match=r"round 6: .*schedule negative"):
        simulate(ol.EpsilonGreedy(lambda t: 5.5 - t), Gap(), 10)


def test_logistic_takes_the_gradient_of_the_log_loss():
    policy = ol.Logistic(optimizer=optax.sgd, learning_rate=lambda t: 1 / t)
    agent, theta = ol.Agent(policy, 3, 2, 50, dtype="float64"), np.zeros(3)
    for round, features in enumerate(np.random.default_rng(0).normal(size=(30, 2, 3)), start=1):
        expected = 1 / (1 + np.exp(-features @ theta))
        np.testing.assert_allclose(agent.explain(features).estimate, expected)
        reward = float(round % 3 == 0)
        agent.observe(features, 1, reward)
        theta -= (expected[1] - reward) * features[1] / round


def test_logistic_refuses_other_rewards_by_name():
    with pytest.raises(ol.SimulationError, match=r"'Logistic'.*rewards between 0 and 1"):
        simulate(ol.Logistic(), Gap(2), 50)
