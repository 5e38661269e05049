"""An edit to any branch that is really played gives a new result, in a study and in a process."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Gap, Stateless, simulate

pytestmark = pytest.mark.slow

EDIT = types.SimpleNamespace(arm=0)
TWO_ARMS = {"features": np.eye(2), "theta": [0, 0.1], "noise_sd": 0}


class Kept(ol.Policy):
    """Plays the arm that its state holds."""

    def init(self, problem, key):
        return jnp.int32(0)

    def select(self, state, offer, key):
        return ol.Choice(state)

    def update(self, state, feedback):
        return state


class WithoutTheta(Kept):
    def init(self, problem, key):
        return jnp.int32(EDIT.arm if problem.theta_norm is None else 0)


class OnFixedArms(Kept):
    def on_fixed_arms(self, state, features):
        return state if features is None else jnp.int32(EDIT.arm)


class ReadsOneOfTwo(Kept):
    """Its two numbers are equal only at the start."""

    def init(self, problem, key):
        return (jnp.int32(0),) * 2

    def select(self, state, offer, key):
        return ol.Choice(state[EDIT.arm])

    def update(self, state, feedback):
        return state[0], jnp.int32(1)


class Unsure(Stateless):
    def select(self, state, offer, key):
        return ol.Choice(jnp.int32(0))


class Reacting(ol.Environment):
    def init(self, key):
        return 0.1

    def draw(self, gap, round, key):
        means = jnp.array([0, 1]) * gap
        return ol.Round(jnp.eye(2), means, means)

    def react(self, gap, drawn, choice):
        return gap * (1 - EDIT.arm) if choice.probabilities is None else gap


CASES = {
    "no theta_norm": (WithoutTheta(), Gap(0.1)),
    "on_fixed_arms": (OnFixedArms(), ol.LinearBandit(**TWO_ARMS)),
    "equal at the start": (ReadsOneOfTwo(), Gap(0.1)),
    "react": (Unsure(), Reacting()),
    "react to a built-in": (ol.Greedy(), Reacting()),
}


@pytest.mark.parametrize("name", CASES)
def test_a_changed_global_is_followed(name, monkeypatch):
    before = simulate(*CASES[name], 10, seeds=8)["regret"][..., -1].max()
    monkeypatch.setattr(EDIT, "arm", 1)
    after = simulate(*CASES[name], 10, seeds=8)["regret"][..., -1].max()
    assert before > 0.45
    assert after < 0.11


def test_an_agent_follows_it_too(monkeypatch):
    assert ol.Agent(WithoutTheta(), 2, 2, 10).select(np.eye(2)) == 0
    monkeypatch.setattr(EDIT, "arm", 1)
    assert ol.Agent(WithoutTheta(), 2, 2, 10).select(np.eye(2)) == 1


def test_a_study_plays_an_edited_policy_again(tmp_path, monkeypatch):
    arrays = {"features": np.tile(np.eye(2), (10, 1, 1)), "rewards": np.tile([0, 0.1], (10, 1))}
    settings = {"horizon": 10, "environment": {"kind": "ArrayBandit", **arrays}}

    def played():
        study = ol.Study(settings | {"policies": {"own": {"kind": WithoutTheta}}})
        result = study.run(tmp_path, progress=False)
        return result["regret"].max().item(), result.attrs["new_runs"]

    assert played() == (pytest.approx(1), 1)
    assert played() == (pytest.approx(1), 0)
    monkeypatch.setattr(EDIT, "arm", 1)
    assert played() == (0, 1)


def test_a_tuning_traces_once_and_the_next_sees_an_edit(monkeypatch):
    traces = []

    class Edited(Stateless):
        weight: float = 1.0

        def select(self, state, offer, key):
            traces.append(None)
            return ol.Choice(EDIT.arm)

    def regret_and_traces(steps):
        traces.clear()
        small = {"steps": steps, "instances": 2, "held_out": 2, "progress": False}
        tuned = ol.tune(Edited(), Gap(), 10, "weight", **small)
        return float(tuned.result["regret"].max()), len(traces)

    regret_and_traces(3)
    assert regret_and_traces(3) == regret_and_traces(9)
    assert regret_and_traces(3)[0] == pytest.approx(1)
    monkeypatch.setattr(EDIT, "arm", 1)
    assert regret_and_traces(3)[0] == 0


def test_each_horizon_of_a_sweep_is_traced_for_a_state_that_keeps_its_problem(tmp_path):
    class KeepsProblem(Kept):
        def init(self, problem, key):
            return problem

        def select(self, problem, offer, key):
            return ol.Choice(int(problem.horizon > 10))

    settings = {"policies": {"K": {"kind": KeepsProblem}}, "environment": {"kind": Gap, "gap": 1}}
    result = ol.Study(settings | {"sweep": {"horizon": [10, 20]}}).run(tmp_path, progress=False)
    assert result["regret"].sel(round=10).values.ravel().tolist() == [10, 0]


@jax.jit
def bonus():
    return 1.0 * EDIT.arm


class PaysABonus(Gap):
    def reward_of(self, drawn, arm, key):
        return bonus()


class Lowered(ol.Round):
    @property
    def best_mean(self):
        return 1.0 * EDIT.arm


class HasItsOwnBest(Gap):
    def draw(self, instance, round, key):
        return Lowered(jnp.eye(2), jnp.zeros(2), jnp.zeros(2))


class MayHaveALink(Gap):
    def theta_norm(self, instance):
        return 50.0

    def has_link(self):
        return not EDIT.arm


@pytest.mark.parametrize(
    ("environment", "name"),
    [(PaysABonus(), "reward"), (HasItsOwnBest(), "regret"), (MayHaveALink(), "width")],
)
def test_a_built_in_policy_meets_every_edit_of_an_environment(environment, name, monkeypatch):
    def final():
        return simulate(ol.OFUL(), environment, 1, traces="width")[name].item()

    before = final()
    monkeypatch.setattr(EDIT, "arm", 1)
    assert final() >= before + 1
