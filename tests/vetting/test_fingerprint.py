"""A class that keeps its name but changes what it computes is not served an old compilation."""

import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Always, Gap, Stateless, simulate


@pytest.mark.slow
def test_a_policy_follows_a_change_outside_its_fields(compilations):
    scores = np.array([1.0, 0.0])

    class Reads(Stateless):
        def select(self, state, offer, key):
            return ol.best_arm(scores, offer.available, key)

    def play():
        agent = ol.Agent(Reads(), dim=1, arms=2, horizon=4)
        return simulate(Reads(), Gap(0.25), 4)["regret"].values.max(), agent.select([[0], [0]])

    assert play() == (1, 0)
    compilations.clear()
    assert play() == (1, 0)
    assert not compilations
    scores = scores[::-1]
    assert play() == (0, 1)


@pytest.mark.slow
def test_an_environment_follows_a_change_outside_its_fields():
    arms = 2
    bandit = ol.LinearBandit(theta=lambda key: jnp.ones(1) * arms, features=[[0], [1]])

    class Ladder(ol.Environment):
        def draw(self, instance, round, key):
            return ol.Round(jnp.eye(arms), jnp.arange(arms), jnp.arange(arms))

    def regrets():
        return [simulate(Always(0), each, 1)["regret"].item() for each in (Ladder(), bandit)]

    assert regrets() == [1, 2]
    arms = 5
    assert regrets() == [4, 5]
