"""Bad input is refused before anything compiles, and a run that goes wrong is named."""

import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.engine import keys
from tests.helpers import Always, Gap, Stateless, simulate


class Scoring(ol.IndexPolicy):
    rule: object
    change: object = None

    def init(self, problem, key):
        return jnp.zeros(2)

    def scores(self, state, offer, key):
        return self.rule(offer, key)

    def update(self, state, feedback):
        return self.change(state) if self.change else state


class Drawing(ol.Environment):
    rule: object

    def draw(self, instance, round, key):
        return self.rule(round)


class Bare(Stateless):
    def select(self, state, offer, key):
        return 0


def flat(offer, key):
    return jnp.zeros(2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10.5}, "horizon"),
        ({"horizon": 2**31}, "horizon"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": "8"}, "seeds"),
        ({"seeds": [1, 1]}, "seeds repeats"),
        ({"instances": [-1]}, "instances"),
        ({"instances": []}, "instances is empty"),
        ({"root_seed": -1}, "root_seed"),
        ({"root_seed": 2**64}, "root_seed"),
        ({"record": 0}, "record"),
        ({"record": [0, 5]}, "record"),
        ({"record": [11]}, "record.* to 10,"),
        ({"dtype": "float16"}, "dtype"),
        ({"dtype": "flaot32"}, "dtype"),
        ({"traces": ["arms"]}, "did you mean 'arm'"),
        ({"tile": 0}, "tile"),
        ({"policies": {}}, "policies is empty"),
        ({"policies": {"a": ol.LinUCB}}, r"write LinUCB\(\)"),
        ({"policies": {1: ol.LinUCB()}}, "labels"),
        ({"policies": [ol.LinUCB(1), ol.LinUCB(2)]}, "label them"),
        ({"environment": "linear"}, "environment"),
        ({"seeds": 10**9, "instances": 10**9}, r"need [\d,.]+ PB .* lower record, instances"),
        ({"horizon": 10**9, "record": 10**9, "seeds": 10**4}, r"need 240.0 TB"),
        ({"environment": ol.LinearBandit(dim=10**6)}, r"dim=1,000,000 .* TB.* lower dim"),
        ({"policies": Scoring(lambda offer, key: jnp.zeros(3))}, r"scores must return shape \[2\]"),
        ({"policies": Scoring(flat, lambda state: state[0])}, r"update must .*float32\[2\]"),
        ({"policies": Bare()}, "must be an ol.Choice"),
        ({"policies": Always(0.5)}, "one integer"),
        ({"environment": Drawing(lambda t: ol.Round(jnp.eye(2), jnp.ones(3), 0))}, "means must"),
        ({"environment": Drawing(lambda t: ol.Round(*jnp.ones((3, 2))))}, "features must"),
    ],
)
def test_a_bad_argument_is_named_before_anything_compiles(changes, message, compilations):
    with pytest.raises(ol.SettingError, match=message):
        simulate(**{"policies": ol.LinUCB(), "environment": Gap(), "horizon": 10} | changes)
    assert not compilations


@pytest.mark.slow
def test_nan_in_one_run_of_eight_is_named():
    _, run_key = keys.run_keys(keys.root_words(0), instance=9, seed=2)
    unlucky_key = ol.random.split(keys.round_keys(run_key, 5)[1])[0]

    def nan_for_that_key(offer, key):
        return jnp.array([1, jnp.where(key == unlucky_key, jnp.nan, 0)])

    policies = {"a": ol.LinUCB(), "bad": Scoring(nan_for_that_key), "c": ol.LinUCB()}
    expected = "^policy 'bad', instance 9, seed 2, round 5: its scores hold NaN: "
    with pytest.raises(ol.SimulationError, match=expected):
        simulate(policies, Gap(), 10, instances=[3, 9], seeds=4, tile=4)


@pytest.mark.parametrize("arm", [2, -1])
def test_an_arm_out_of_range_is_an_error(arm):
    with pytest.raises(ol.SimulationError, match=r"round 1: .* outside 0 to 1"):
        simulate(Always(arm), Gap(), 10)


@pytest.mark.parametrize(
    ("means", "available", "message"),
    [
        ([0, np.nan], [1, 1], "not finite"),
        ([0, 0], [0, 0], "offered no arm"),
        ([0, 0], [0, 1], "unavailable"),
    ],
)
def test_a_bad_round_is_an_error(means, available, message):
    def bad_in_round_3(t):
        bad_means, mask = jnp.array(means), jnp.array(available, bool)
        return ol.Round(jnp.eye(2), jnp.where(t == 3, bad_means, 0), jnp.ones(2), mask | (t != 3))

    with pytest.raises(ol.SimulationError, match=f"round 3: .*{message}"):
        simulate(Always(0), Drawing(bad_in_round_3), 10)


@pytest.mark.slow
def test_a_policys_own_fault_reaches_the_user():
    environment = ol.LinearBandit(features=[[3000, 2000, 1], [2900, 2100, 1]])
    with pytest.raises(ol.SimulationError, match=r"'SupLinRel'.*round 1: .*scale them"):
        simulate([ol.Uniform(), ol.SupLinRel()], environment, 10)


@pytest.mark.slow
def test_infinite_scores_are_no_fault():
    scores = {
        "up": Scoring(lambda offer, key: jnp.array([1e30, jnp.inf])),
        "down": Scoring(lambda offer, key: jnp.full(2, -jnp.inf)),
    }
    arms = simulate(scores, Gap(), 40, traces=["arm"])["arm"]
    assert [set(np.unique(row)) for row in arms] == [{1}, {0, 1}]
