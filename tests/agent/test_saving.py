import pickle

import equinox as eqx
import jax
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Always, every_policy, result_of

DIM, ARMS, HORIZON = 3, 7, 120  # As in test_contract.py, to share its compilations.
FEATURES = np.random.default_rng(2).uniform(size=(9, ARMS, DIM))


class Network(ol.IndexPolicy):
    weights: np.ndarray

    def init(self, problem, key):
        return eqx.nn.MLP(problem.dim, "scalar", 4, 1, key=key)

    def scores(self, network, offer, key):
        return jax.vmap(network)(offer.features * self.weights)

    def update(self, network, feedback):
        bias = network.layers[0].bias + feedback.reward
        return eqx.tree_at(lambda x: x.layers[0].bias, network, bias)


def busy(policy, **settings):
    """An agent with a past, two open choices and a selection."""
    agent = ol.Agent(policy, DIM, ARMS, HORIZON, seed=5, **settings)
    for features in FEATURES[:3]:
        agent.update(features[agent.select(features), 0])
    agent.choose(FEATURES[3]), agent.choose(FEATURES[4]), agent.select(FEATURES[5])
    return agent


def assert_go_on_alike(*agents):
    futures = []
    for agent in agents:
        agent.update(0.25)
        for choice in agent.open_choices[::-1]:
            agent.update(1 / choice.round, choice)
        futures.append(([agent.choose(x) for x in FEATURES], agent.saved_state().arrays))
    np.testing.assert_equal(*futures)


CLICKS = ol.LinearBandit(noise="bernoulli", link="logistic")
COMPOSED = ol.UntilCertain(ol.Composed(ol.PerArm(ol.Ridge(2)), ol.InverseGap(3)))
WARM = ol.WarmStart(ol.SlidingWindowLinUCB(4), features=np.ones((200, 3)), rewards=np.ones(200))


@pytest.mark.parametrize(
    "policy",
    [COMPOSED, WARM, *every_policy(CLICKS).values()],
    ids=lambda policy: type(policy).__name__,
)
@pytest.mark.slow
def test_a_loaded_agent_goes_on_exactly_as_the_saved_one(policy, tmp_path):
    agent = busy(policy, dtype="float64")
    agent.save(tmp_path / "agent.nc")
    assert_go_on_alike(agent, ol.Agent.load(tmp_path / "agent.nc"))


@pytest.mark.slow
def test_a_users_class_is_passed_in(tmp_path):
    busy(policy := Network(np.array([1.0, 2.0, 3.0]))).save(path := tmp_path / "agent.nc")
    with pytest.raises(ol.SettingError, match="needs your class Network"):
        ol.Agent.load(path)
    assert_go_on_alike(busy(policy), ol.Agent.load(path, Network))
    assert_go_on_alike(busy(policy), pickle.loads(pickle.dumps(busy(policy))))


@pytest.mark.slow
def test_a_function_is_not_stored_and_other_settings_apply(tmp_path):
    agent = busy(ol.LinUCB(alpha=lambda t: 0 * t + 1))
    agent.save(path := tmp_path / "agent.nc")
    with pytest.raises(ol.SettingError, match="no file keeps"):
        ol.Agent.load(path)
    wider = ol.Agent.load(path, ol.LinUCB(alpha=2))
    np.testing.assert_allclose(wider.explain(FEATURES[0])[1], 2 * agent.explain(FEATURES[0])[1])


def test_other_files_are_refused(tmp_path):
    ol.save(result_of(np.ones((1, 1, 1, 1))), path := tmp_path / "file.nc")
    with pytest.raises(ol.SettingError, match="not a saved agent"):
        ol.Agent.load(path)
    ol.Agent(Always(), 2, 2, 10).save(path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ol.SettingError, match="damaged"):
        ol.Agent.load(path, Always)
