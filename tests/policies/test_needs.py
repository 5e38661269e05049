"""Problems that a policy cannot play, and what it is shown when it asks."""

import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import drawn_rounds, simulate

FRESH, FIXED = ol.LinearBandit(2, 3), ol.LinearBandit(2, 3, fixed_arms=True)
CLICKS = ol.LinearBandit(2, 3, noise="bernoulli", link="logistic")
X = np.random.default_rng(0).normal(size=(20, 2))


class Weighted(ol.Ridge):
    def problem_needs(self):
        return {ol.Need.VARIANCES}

    def update(self, state, feedback):
        sd = jnp.sqrt(feedback.variance)
        scaled = ol.Feedback(feedback.features / sd, feedback.arm, feedback.reward / sd, 0)
        return super().update(state, scaled)


WEIGHTED = ol.Composed(Weighted(), ol.Optimism())


@pytest.mark.parametrize(
    ("policy", "environment", "horizon", "cause"),
    [
        (ol.PhasedElimination(), FRESH, 20, "PhasedElimination needs the same arms"),
        (ol.LinGapE(), ol.Corrupted(FRESH), 20, "LinGapE needs the same arms"),
        (ol.RoundRobin(), ol.ClassificationBandit(X, X.argmax(1)), 20, "RoundRobin needs the same"),
        (ol.ODLinBAI(), ol.LinearBandit(fixed_arms=True, availability=0.5), 20, "every arm"),
        (ol.ODLinBAI(), ol.LinearBandit(fixed_arms=True), 20, "ODLinBAI needs a horizon of 21"),
        (ol.BetaTS(), FIXED, 20, "BetaTS needs rewards between 0 and 1"),
        (ol.GLMTS(), ol.ArrayBandit(X[..., None], X), 20, "GLMTS needs rewards"),
        (ol.UCBGLM(), ol.SharedContext(), 20, "UCBGLM needs rewards"),
        (ol.GLMTS(), CLICKS, 10**7, "keeps every round.*use LaplaceTS"),
        (ol.NeuralLinear(), FRESH, 10**7, "NeuralLinear keeps every round"),
        (ol.HybridLinUCB(shared=2), FRESH, 20, "leaves an arm none"),
        (WEIGHTED, CLICKS, 20, "needs the variance"),
    ],
)
def test_it_is_refused_by_name_before_any_work(policy, environment, horizon, cause, compilations):
    with pytest.raises(ol.SettingError, match=cause):
        simulate(policy, environment, horizon)
    assert not compilations


class Unannounced(ol.LinearBandit):
    def unmet_needs(self):
        return set()


@pytest.mark.parametrize(
    ("policy", "cause"), [(ol.RoundRobin(), "the same arms"), (ol.BetaTS(), "between 0 and 1")]
)
@pytest.mark.slow
def test_an_environment_that_does_not_say_is_found_out_in_play(policy, cause):
    with pytest.raises(ol.SimulationError, match=cause):
        simulate(policy, Unannounced(2, 3), 20)


def test_a_history_does_not_wrap_round():
    agent = ol.Agent(ol.LinPHE(), 2, 3, horizon=2)
    with pytest.raises(ol.SimulationError, match="none past the horizon"):
        agent.observe_many(X[:3], np.ones(3))


@pytest.mark.parametrize(
    "environment", [ol.Heteroscedastic(dim=2, arms=3, delay=2), ol.SharedContext(3, dim=2)]
)
@pytest.mark.slow
def test_a_policy_that_asks_is_told_each_rewards_variance(environment):
    options = {"record": 20, "traces": ["arm", "estimate"], "dtype": "float64"}
    result = simulate(WEIGHTED, environment, 20, **options).squeeze()
    drawn, arms = drawn_rounds(environment, 0, 0, 20), result["arm"].values
    own = arms == arms[-1] if environment.arms_share_features() else True
    known = np.flatnonzero((np.arange(20) < 19 - environment.delay) & own)
    z, r, v = (x[known, arms[known]] for x in (drawn.features, drawn.rewards, drawn.variances))
    theta = np.linalg.solve(np.eye(2) + z.T / v @ z, r / v @ z)
    assert result["estimate"][-1] == pytest.approx(drawn.features[-1, arms[-1]] @ theta)


def test_an_agent_has_no_variances_to_show():
    with pytest.raises(ol.SettingError, match="an Agent is told none"):
        ol.Agent(WEIGHTED, 2, 3, 20)


def test_a_subclass_of_a_recipe_is_not_passed_over_on_a_table():
    class Stubborn(ol.RandUCB):
        def update(self, state, feedback):
            return state

    assert not simulate(Stubborn(), ol.SharedContext(), 20, traces="estimate")["estimate"].any()
