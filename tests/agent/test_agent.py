import copy
import pickle

import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Stateless, assert_within_errors

FEATURES = np.array([[1.0, 0.0], [0.0, 2.0], [1.0, 1.0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda agent: agent.select(FEATURES.T), r"features must have shape \[arms, dim=2\]"),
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


@pytest.mark.slow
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


def test_each_select_draws_afresh():
    agent = ol.Agent(ol.Uniform(), dim=4, arms=4, horizon=10)
    arms = [agent.select(np.eye(4)) for _ in range(400)]
    assert_within_errors(np.eye(4)[arms], 0.25)


def test_features_that_all_arms_share_are_refused_with_a_word_on_per_arm():
    def play(policy, first=((1, 0),) * 3):
        agent = ol.Agent(policy, dim=2, arms=3, horizon=100)
        agent.update(float(agent.select(first) == 0))
        for round in range(8):
            agent.update(float(agent.select([[1, round]] * 3) == 0))

    with pytest.raises(ol.SettingError, match=r"in all 5 rounds.*ol\.PerArm"):
        play(ol.LinUCB())
    play(ol.LinUCB(), first=[(1, 0), (0, 1), (1, 1)])
    play(ol.PerArm(ol.LinUCB()))
    play(ol.Uniform())


def taught(policy, **settings):
    agent = ol.Agent(policy, **{"dim": 2, "arms": 2, "horizon": 100} | settings)
    for features in np.random.default_rng(0).normal(size=(6, 2, 2)):
        agent.observe(features, 0, features[0, 0])
    return agent


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (ol.OnLinRel(delta=0.5), ol.OnLinRel(delta=0.01)),
        (ol.PerArm(ol.LinRel(width_scale=2)), ol.PerArm(ol.LinRel())),
        (ol.OFUL(theta_bound=9), ol.OFUL()),
        (ol.LinTS(ridge=2), ol.LinUCB(ridge=0.5)),
    ],
)
@pytest.mark.slow
def test_an_assigned_state_goes_on_under_the_new_settings(old, new):
    agent, expected = ol.Agent(new, 2, 2, 100, dtype="float64"), taught(new, dtype="float64")
    agent.state = taught(old, horizon=50, dtype="float64").state
    np.testing.assert_allclose(agent.explain(np.eye(2)), expected.explain(np.eye(2)), 1e-10)


@pytest.mark.parametrize(
    ("policy", "dim", "cause"),
    [(ol.OnLinRel(), 2, "another kind of policy"), (ol.LinUCB(), 3, "not one of LinUCB")],
)
def test_a_state_that_cannot_go_on_is_refused(policy, dim, cause):
    with pytest.raises(ol.SettingError, match=cause):
        ol.Agent(policy, dim, arms=2, horizon=100).state = taught(ol.LinUCB()).state


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.slow
def test_a_copy_of_an_agent_goes_on_exactly_as_it_does(duplicate):
    agent = taught(ol.LangevinTS(), dtype="float64")
    agent.select(np.eye(2))
    agents = agent, duplicate(agent)
    for one in agents:
        one.update(1 / 3)
    np.testing.assert_array_equal(*(one.state.chain.theta for one in agents))
    np.testing.assert_array_equal(*([one.select(np.eye(2)) for _ in range(20)] for one in agents))


@pytest.mark.parametrize("policy", [ol.DiscountedLinUCB(0.8), ol.SlidingWindowLinUCB(3)])
@pytest.mark.parametrize("bare", [True, False])
def test_a_state_that_forgets_brings_its_round(policy, bare):
    old, new = taught(policy), ol.Agent(policy, 2, 2, 100)
    new.state = old.state if bare else old.saved_state()
    assert new.round == 7
    np.testing.assert_array_equal(new.explain(np.eye(2)), old.explain(np.eye(2)))


def test_an_assigned_policy_applies_or_is_refused():
    agent = taught(ol.LinUCB())
    agent.policy = ol.LinUCB(alpha=3)
    np.testing.assert_allclose(agent.explain(np.eye(2)), taught(agent.policy).explain(np.eye(2)))
    agent = taught(ol.DiscountedLinUCB(0.8))
    with pytest.raises(ol.OnLinRelError, match="another discount"):
        agent.policy = ol.DiscountedLinUCB(0.9)
    assert agent.policy.discount == 0.8
