import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import Always, Gap, simulate

ARMS = ol.LinearBandit(2, 3, fixed_arms=True)


@pytest.mark.parametrize("still", [ol.Corrupted(ARMS, 0), ol.Tiring(ARMS, 0)])
@pytest.mark.slow
def test_with_nothing_to_change_the_draws_are_those_of_the_wrapped_environment(still):
    results = (simulate(ol.LinTS(), x, 30, seeds=4, dtype="float64") for x in (still, ARMS))
    xr.testing.assert_allclose(*(x.reset_coords(drop=True) for x in results))


@pytest.mark.parametrize(
    ("attack", "rewards"), [("flip", [-1, -1, 0, 1]), ("best", [0] * 4 + [0, 1])]
)
@pytest.mark.slow
def test_the_adversary_spends_its_budget_on_played_arms_and_no_more(attack, rewards):
    policies = {"best": Always(1), "other": Always(0)}
    result = simulate(policies, ol.Corrupted(Gap(1), 5, attack), len(rewards)).squeeze()
    np.testing.assert_allclose(result["reward"], [np.cumsum(rewards), np.zeros(len(rewards))])
    assert not result["regret"].sel(policy="best").any()


def test_each_policy_tires_its_own_arms():
    policies = {"best": Always(1), "other": Always(0)}
    result = simulate(policies, ol.Tiring(Gap(1), fatigue=0.2, recovery=0.5), 10).squeeze()
    fatigue = 0.4 * (1 - 0.5 ** np.arange(10))
    np.testing.assert_allclose(result["reward"], np.cumsum([1 - fatigue, -fatigue], 1), 1e-6)


class Spoiling(Gap):
    def init(self, key):
        return 2.0

    def react(self, instance, drawn, choice):
        return jnp.log(instance)


class Growing(Spoiling):
    def react(self, instance, drawn, choice):
        return drawn.means


@pytest.mark.parametrize(
    ("environment", "message"),
    [(Spoiling(), "round 3: Spoiling.react put NaN"), (Growing(), "Growing.react must return")],
)
def test_a_bad_reaction_is_named(environment, message):
    with pytest.raises(ol.OnLinRelError, match=message):
        simulate(Always(), environment, 10)


def test_what_draws_rounds_again_refuses_an_environment_that_reacts():
    with pytest.raises(ol.SettingError, match="cannot react"):
        ol.estimate_c(ol.Uniform(), ol.Tiring(), 10)
