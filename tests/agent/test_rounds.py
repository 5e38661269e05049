"""Open choices, batches of past rounds, varying arms and probabilities."""

import dataclasses

import numpy as np
import pytest
from scipy.stats import norm

import onlinrel_jax as ol
from tests.helpers import drawn_rounds, simulate

PAST = np.random.default_rng(1).normal(size=(12, 3, 2))
ARMS, REWARDS = np.arange(12) % 3, np.linspace(-1, 1, 12)


@pytest.mark.parametrize("policy", [ol.LinTS(), ol.SupLinUCB(), ol.SlidingWindowLinUCB(5)])
@pytest.mark.slow
def test_open_choices_play_as_a_simulation_under_delay_does(policy):
    environment = ol.LinearBandit(2, 3, delay=3)
    played = simulate(policy, environment, 30, record=30, traces="arm", dtype="float64")
    drawn, agent = drawn_rounds(environment, 0, 0, 30), ol.Agent(policy, 2, 3, 30, dtype="float64")
    choices = []
    for t in range(30):
        choices.append(agent.choose(drawn.features[t]))
        if t >= 3:
            agent.update(drawn.rewards[t - 3, choices[t - 3].arm], choices[t - 3])
    assert [x.arm for x in choices] == played["arm"].values.ravel().tolist()
    assert agent.open_choices == choices[-3:]


@pytest.mark.parametrize(
    "policy", [ol.LinUCB(), ol.DiscountedLinUCB(0.8), ol.SlidingWindowLinUCB(5)]
)
@pytest.mark.slow
def test_each_reward_is_credited_to_its_own_choice_in_any_order(policy):
    late, prompt = (ol.Agent(policy, 2, 3, 100, dtype="float64") for _ in range(2))
    choices = [late.choose(features) for features in PAST]
    for t in np.random.default_rng(0).permutation(12):
        late.update(REWARDS[t], choices[t])
    for features, choice, reward in zip(PAST, choices, REWARDS, strict=True):
        prompt.observe(features, choice.arm, reward)
    np.testing.assert_allclose(late.explain(PAST[0]), prompt.explain(PAST[0]), 1e-10)
    with pytest.raises(ol.SettingError, match="has had its reward"):
        late.update(0, choices[0])


@pytest.mark.parametrize("policy", [ol.OnLinRel(), ol.PerArm(ol.LinUCB()), ol.SupLinUCB()])
def test_a_batch_of_past_rounds_teaches_as_they_do_one_by_one(policy):
    at_once, singly = (ol.Agent(policy, 2, 3, 100, dtype="float64") for _ in range(2))
    at_once.observe_many(PAST, REWARDS, ARMS)
    for past in zip(PAST, ARMS, REWARDS, strict=True):
        singly.observe(*past)
    assert at_once.round == 13
    np.testing.assert_allclose(at_once.explain(PAST[0]), singly.explain(PAST[0]), 1e-10)


@pytest.mark.parametrize("count", [1, 2, 5, 8])
def test_the_number_of_arms_may_vary_under_one_model(count):
    agent, features = ol.Agent(ol.LinUCB(), 2, 3, 100), -np.abs(PAST[:count, 0])
    agent.observe_many(np.abs(PAST[:, 0]), np.full(12, 5))  # Every real arm is worse than a zero.
    estimate, width = agent.explain(features)
    assert agent.select(features) == np.argmax(estimate + width)
    assert agent.probabilities(features, samples=10).shape == (count,)
    with pytest.raises(ol.SettingError, match="keeps something for each arm"):
        ol.Agent(ol.PerArm(ol.LinUCB()), 2, 3, 100).select(features)


def test_thompson_probabilities_are_those_of_the_posterior():
    agent = ol.Agent(ol.LinTS(), 2, 2, 100)
    agent.observe_many([(1, 0)], [1])  # The means are N(1/2, 1/2) and N(0, 1).
    expected = norm.cdf(0.5 / 1.5**0.5)
    assert agent.probabilities(np.eye(2))[0] == pytest.approx(expected, abs=4 * 0.5 / 100)


class AlwaysLast(ol.EpsilonGreedy):
    def select(self, state, offer, key):
        return dataclasses.replace(super().select(state, offer, key), arm=1)


@pytest.mark.parametrize(
    ("policy", "expected"), [(ol.EpsilonGreedy(0.2), [0.9, 0.1]), (AlwaysLast(0.2), [0, 1])]
)
@pytest.mark.slow
def test_declared_probabilities_are_exact_unless_the_choices_belie_them(policy, expected):
    agent = ol.Agent(policy, 2, 2, 100)
    agent.observe_many([(1, 0)], [1])
    np.testing.assert_allclose(agent.probabilities(np.eye(2)), expected, 1e-6)


def test_an_agent_recommends_and_stops():
    agent = ol.Agent(ol.UntilCertain(ol.LinUCB()), 2, 2, 100)
    assert not agent.should_stop(np.eye(2))
    agent.observe_many([(1, 0), (0, 1)] * 20, [0, 1] * 20)
    assert agent.should_stop(np.eye(2))
    assert agent.recommend(np.eye(2)) == 1
