import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Gap, Stateless, simulate


class Divides(ol.Policy):
    def init(self, problem, key):
        return {"unused": jnp.nan, "means": jnp.zeros(2)}

    def select(self, state, offer, key):
        return ol.Choice(jnp.argmax(state["means"]))

    def update(self, state, feedback):
        return state | {"means": state["means"] / (feedback.round - 4)}


def test_a_nan_in_the_state_stops_the_run_with_its_round_and_leaf():
    with pytest.raises(ol.SimulationError, match=r"round 4: .* NaN into state\['means'\]"):
        simulate(Divides(), Gap(), 10)
    agent = ol.Agent(Divides(), 2, 2, 10)
    agent.round = 4
    with pytest.raises(ol.SimulationError, match=r"NaN into state\['means'\]"):
        agent.observe(np.eye(2), 0, 1.0)


@pytest.mark.parametrize(("said", "is_exact"), [({}, False), ({"random_scores": False}, True)])
def test_a_tie_has_its_exact_probability_only_if_the_scores_are_said_not_to_be_random(
    said, is_exact
):
    class Ties(Stateless):
        def select(self, state, offer, key):
            return ol.best_arm(jnp.zeros(2), offer.available, key, **said)

    result = simulate(Ties(), Gap(), 3, traces=["probability"])
    assert (result["probability"] == 0.5).all() == is_exact
    np.testing.assert_allclose(result["probability"], 0.5, atol=4 * 0.05)


class Averages(ol.Policy):
    """Greedy, after trying each arm. An arm's mean is 0/0 until then."""

    def init(self, problem, key):
        return jnp.zeros(2), jnp.zeros(2)

    def select(self, state, offer, key):
        counts, means = state
        return ol.Choice(jnp.where(counts == 0, jnp.inf, means).argmax())

    def update(self, state, feedback):
        counts = state[0].at[feedback.arm].add(1)
        return counts, (jnp.nan_to_num(state[1]) * state[0]).at[feedback.arm].add(
            feedback.reward
        ) / counts


def test_a_nan_that_is_masked_before_the_choice_is_harmless():
    assert simulate(Averages(), Gap(1), 10)["regret"].max() == 1


def test_a_nan_from_init_stops_the_run():
    class BornBad(Averages):
        def init(self, problem, key):
            return jnp.ones(2), jnp.zeros(2) / 0

    with pytest.raises(ol.SimulationError, match="round 1: its scores hold NaN"):
        simulate(BornBad(), Gap(), 10)


def test_an_integer_that_overflows_stops_the_run():
    class Cubes(Stateless, ol.IndexPolicy):
        def scores(self, state, offer, key):
            return jnp.arange(2) / offer.round**3

    with pytest.raises(ol.SimulationError, match=r"round 1291: .* overflowed"):
        simulate(Cubes(), Gap(), 2000)
