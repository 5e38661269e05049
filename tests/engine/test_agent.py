import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Stateless

FEATURES = np.array([[1.0, 0.0], [0.0, 2.0], [1.0, 1.0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda agent: agent.select(FEATURES.T), r"features must have shape \[arms=3, dim=2\]"),
        (lambda agent: agent.select(FEATURES * [1, np.nan]), r"features\[0, 1\] is nan"),
        (lambda agent: agent.select(FEATURES, [0, 0, 0]), "at least one arm"),
        (lambda agent: agent.select(FEATURES, [0, 1, 2]), "not arm numbers"),
        (lambda agent: agent.update(1.0), "needs a select"),
        (lambda agent: agent.observe(FEATURES, 3, 1.0), "arm must be .* from 0 to 2"),
        (lambda agent: agent.observe(FEATURES, 0, np.nan), "reward"),
        (lambda agent: agent.observe(1e9 * FEATURES, 0, 1.0), "scale them"),
    ],
)
def test_a_failed_call_is_named_and_changes_nothing(call, message):
    agent = ol.Agent(ol.LinUCB(), dim=2, arms=3, horizon=10)
    before = agent.explain(FEATURES)
    with pytest.raises(ol.OnLinRelError, match=message):
        call(agent)
    assert agent.round == 1
    np.testing.assert_array_equal(agent.explain(FEATURES), before)


def test_a_reward_counts_once():
    agent = ol.Agent(ol.LinUCB(), dim=2, arms=3, horizon=10)
    assert agent.select(FEATURES, available=[True, False, True]) == 2
    agent.update(True)
    with pytest.raises(ol.SettingError, match="needs a select"):
        agent.update(1.0)
    assert agent.explain(FEATURES).estimate == pytest.approx([1 / 3, 2 / 3, 2 / 3])


def test_suplinrel_files_an_observed_round_as_it_would_its_own():
    chooser, watcher = (ol.Agent(ol.SupLinRel(width_scale=0.2), 2, 3, 200) for _ in range(2))
    for features in np.random.default_rng(0).normal(size=(100, 3, 2)):
        arm = chooser.select(features)
        chooser.update(features[arm, 0])
        watcher.observe(features, arm, features[arm, 0])
    assert np.asarray(chooser.state.learners.gram)[2].any()
    np.testing.assert_array_equal(chooser.state.learners.gram, watcher.state.learners.gram)


def test_a_policy_that_cannot_observe_or_explain_says_so():
    class Noting(Stateless):
        def select(self, state, offer, key):
            return ol.Choice(jnp.int32(0), note=offer.round)

    agent = ol.Agent(Noting(), 2, 3, 10)
    with pytest.raises(ol.SettingError, match="Noting cannot observe"):
        agent.observe(FEATURES, 0, 1.0)
    with pytest.raises(ol.SettingError, match="Noting has no estimates"):
        agent.explain(FEATURES)
