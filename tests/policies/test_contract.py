"""What every policy must do, the built-in ones and a user's alike."""

import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import assert_within_errors, simulate


class GradientGreedy(ol.IndexPolicy):
    rate: float = 0.1

    def init(self, problem, key):
        return jnp.zeros(problem.dim)

    def scores(self, theta, offer, key):
        return offer.features @ theta

    def update(self, theta, feedback):
        return theta + self.rate * (feedback.reward - feedback.features @ theta) * feedback.features


POLICIES = {
    "OnLinRel": ol.OnLinRel(),
    "residual": ol.OnLinRel(residual=True),
    "LinRel": ol.LinRel(),
    "SupLinRel": ol.SupLinRel(width_scale=0.1),
    "SupLinRel by ucb": ol.SupLinRel(width_scale=0.1, explore="ucb"),
    "LinUCB": ol.LinUCB(),
    "Uniform": ol.Uniform(),
    "user's": GradientGreedy(),
}
each_policy = pytest.mark.parametrize("label", POLICIES)
HORIZON, ARMS, DIM = 120, 7, 3

pytestmark = pytest.mark.xdist_group("contract")


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(0)
    features = 0.6 * generator.normal(size=(HORIZON, ARMS, DIM))
    means = features @ [0.7, -0.5, 0.3]
    available = generator.random((HORIZON, ARMS)) < 0.6
    available[np.arange(HORIZON), generator.integers(ARMS, size=HORIZON)] = True
    features[0], available[0] = features[0, 0], [1, 0, 1, 1, 0, 0, 1]  # Four tied arms.
    return ol.ArrayBandit(
        features, means + 0.1 * generator.normal(size=means.shape), means, available
    )


@pytest.fixture(scope="module")
def result(data):
    settings = {"seeds": 4000, "record": HORIZON, "traces": ["arm"], "dtype": "float64"}
    return simulate(POLICIES, data, HORIZON, **settings).isel(instance=0)


@each_policy
def test_plays_only_available_arms(label, data, result):
    assert data.available[np.arange(HORIZON), result["arm"].sel(policy=label)].all()


@each_policy
def test_ties_break_at_random(label, result):
    first = result["arm"].sel(policy=label, round=1).values
    assert_within_errors(first[:, None] == [0, 2, 3, 6], 1 / 4)


@pytest.mark.parametrize("label", [label for label in POLICIES if label != "Uniform"])
def test_learns(label, result):
    final = result["regret"].sel(round=HORIZON).mean("seed")
    assert final.sel(policy=label) < 0.7 * final.sel(policy="Uniform")


@each_policy
def test_agent_chooses_as_the_engine_does(label, data, result):
    agent = ol.Agent(POLICIES[label], DIM, ARMS, HORIZON, seed=3, dtype="float64")
    for round, arm in enumerate(result["arm"].sel(policy=label, seed=3).values):
        assert agent.select(data.features[round], data.available[round]) == arm
        agent.update(data.rewards[round, arm])


def test_uniform_is_uniform_over_the_available_arms(data, result):
    played = result["arm"].sel(policy="Uniform", round=50).values[:, None] == np.arange(ARMS)
    assert_within_errors(played, data.available[49] / data.available[49].sum())


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: ol.OnLinRel(delta=1.5), "delta"),
        (lambda: ol.OnLinRel(delta="0.1"), "delta"),
        (lambda: ol.OnLinRel(residual="no"), "residual"),
        (lambda: ol.LinRel(delta=0), "delta"),
        (lambda: ol.LinRel(width_scale=-1), "width_scale"),
        (lambda: ol.SupLinRel(explore="widst"), "explore.*did you mean 'widest'"),
        (lambda: ol.LinUCB(alpha=[1, 2]), "alpha"),
        (lambda: ol.LinUCB(alpha=np.inf), "alpha"),
        (lambda: ol.LinUCB(ridge=0), "ridge"),
        (lambda: ol.LinUCB(ridge=True), "ridge"),
        (lambda: GradientGreedy(np.nan), "rate"),
    ],
)
def test_a_bad_setting_is_named(build, name):
    with pytest.raises(ol.SettingError, match=name):
        build()
