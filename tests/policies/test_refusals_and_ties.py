"""Cases in which a policy could give a wrong number without a word."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import onlinrel_jax as ol
from tests.helpers import assert_within_errors, simulate

EXPLORER = ol.UntilCertain(ol.Composed(ol.OFUL(noise_scale=0.3), ol.Epsilon(1)))


@pytest.mark.slow
@pytest.mark.parametrize("late", [{"delay": 10}, {"batch": 7}, {"batch": 100}])
def test_odlinbai_finds_the_best_arm_under_late_feedback(late):
    options = {"instances": 8, "seeds": 8, "record": 1, "metrics": ["simple_regret"]}
    on_time, delayed = (
        simulate(
            ol.ODLinBAI(),
            ol.LinearBandit(2, 6, fixed_arms=True, noise_sd=0.1, **x),
            1000,
            **options,
        )
        for x in ({}, late)
    )
    assert delayed["simple_regret"].max() <= max(on_time["simple_regret"].max(), 0.01)


@pytest.mark.slow
def test_a_design_is_followed_while_its_rewards_are_awaited():
    arms = ol.LinearBandit(features=np.eye(4), theta=[1, 0, 0, 0], batch=40)
    played = simulate(ol.PhasedElimination(), arms, 40, traces=["arm"])["arm"].values.ravel()
    assert np.bincount(played).tolist() == [10] * 4


def test_a_select_that_is_repeated_counts_once():
    agent = ol.Agent(ol.PhasedElimination(), 3, 3, 100)
    assert len({agent.select(np.eye(3)) for _ in range(4)}) == 1
    assert {agent.choose(np.eye(3)).arm for _ in range(3)} == {0, 1, 2}


@pytest.mark.slow
def test_before_any_fit_each_arm_is_as_likely_to_be_recommended():
    policies, options = [ol.ODLinBAI(), ol.PhasedElimination()], {"record": [5], "seeds": 2000}
    result = simulate(policies, ol.HardBestArm(0.1), 400, metrics=["best_arm_error"], **options)
    assert_within_errors(result["best_arm_error"].sel(round=5, instance=0).T, 2 / 3)


@pytest.mark.parametrize(
    ("options", "need"),
    [({"fixed_arms": True, "availability": 0.5}, "every arm on offer"), ({}, "the same arms")],
)
def test_a_stopping_rule_is_refused_where_it_cannot_see_all_arms(options, need):
    with pytest.raises(ol.SettingError, match=f"UntilCertain needs {need}"):
        simulate(EXPLORER, ol.LinearBandit(3, 4, noise_sd=0.3, **options), 1000)


class Unsaid(ol.Environment):
    """From round 3 it moves or hides an arm, and does not say so."""

    moves: bool

    def draw(self, instance, round, key):
        features = jnp.eye(3).at[2, 2].add((round > 2) & self.moves)
        return ol.Round(
            features, jnp.zeros(3), jnp.zeros(3), (jnp.arange(3) < 2) | (round < 3) | self.moves
        )


@pytest.mark.slow
@pytest.mark.parametrize(("moves", "need"), [(False, "every arm"), (True, "the same arms")])
def test_and_is_stopped_where_the_environment_does_not_say_so(moves, need):
    with pytest.raises(ol.SimulationError, match=f"round 3: UntilCertain needs {need}"):
        simulate(EXPLORER, Unsaid(moves), 10)


def test_an_agent_refuses_a_mask_for_a_policy_that_needs_all_arms():
    with pytest.raises(ol.SettingError, match="every arm on offer"):
        ol.Agent(EXPLORER, 2, 2, 10).should_stop(np.eye(2), [True, False])


@pytest.mark.parametrize("optimizer", ["adam", "adagrad", "rmsprop", optax.adam])
def test_langevin_refuses_steps_that_do_not_sample_the_posterior(optimizer):
    with pytest.raises(ol.SettingError, match="do not sample the posterior"):
        ol.LangevinTS(optimizer=optimizer)


def in_units(*units):
    return ol.LinearBandit(
        3,
        5,
        features=lambda key: jax.random.normal(key, (5, 3)) * jnp.array(units),
        theta=lambda key: jax.random.normal(key, (3,)) / jnp.array(units),
    )


@pytest.mark.slow
def test_onlinrel_says_that_condition_1_fails_whatever_the_units():
    with pytest.warns(ol.PolicyWarning, match="Condition 1"):
        simulate(ol.OnLinRel(), in_units(1000, 1, 1), 2000, instances=32)
    assert simulate(ol.OnLinRel(), in_units(1e4, 1e4, 1e4), 2000, instances=32).warnings == "[]"


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_features_beyond_the_dtype_are_refused(unit):
    with pytest.raises(ol.SimulationError, match="rescale them, or use dtype float64"):
        simulate(ol.OnLinRel(), in_units(unit, unit, unit), 200)
    with pytest.raises(ol.SettingError, match="rescale them, or use dtype float64"):
        ol.Agent(ol.LinUCB(), 2, 2, 10).select(unit * np.eye(2))


def test_arms_cannot_be_none():
    with pytest.raises(ol.SettingError, match="unit ball"):
        ol.LinearBandit(arms=None)
    assert (ol.LinearBandit().arms, ol.LinearBandit(features=np.eye(3)).arms) == (10, 3)
