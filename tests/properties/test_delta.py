"""A policy that states δ keeps it with default settings, wherever rewards are linear."""

import dataclasses

import jax
import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.environments.standard import STANDARD
from onlinrel_jax.policies.catalog import POLICIES
from tests.helpers import simulate

RUNS, HORIZON = 256, 400
WITH_DELTA = {
    name: kind()
    for name, kind in POLICIES.items()
    if "delta" in [field.name for field in dataclasses.fields(kind)]
} | {"OnLinRel": ol.OnLinRel(residual=True)}  # The paper's own width promises nothing.
CHOOSERS = "LinGapE", "RoundRobin", "PhasedElimination"


def arrays():
    generator, features = np.random.default_rng(0), np.array([[1, 0], [0, 1], [0.6, 0.6]])
    means = np.tile(features @ [0.2, 0.7], (HORIZON, 1))
    rewards = means + 8 * generator.normal(size=means.shape)
    return ol.ArrayBandit(np.tile(features, (HORIZON, 1, 1)), rewards, means)


# Those of one class share a compilation, unless their options differ.
LINEAR = {
    "much noise": ol.LinearBandit(2, 3, fixed_arms=True, noise_sd=5),
    "a large θ": ol.LinearBandit(2, 3, fixed_arms=True, theta_scale=10),
    "heavy tails, late": ol.LinearBandit(
        3,
        4,
        features="gaussian",
        theta="gaussian",
        theta_scale=4,
        noise="student",
        noise_sd=3,
        delay=5,
    ),
    "EndOfOptimism": ol.EndOfOptimism(0.2, noise_sd=4),
    "HardBestArm": ol.HardBestArm(0.5, theta_scale=8),
    "SparseBandit": ol.SparseBandit(2, dim=4, arms=3, noise_sd=4),
    "Heteroscedastic": ol.Heteroscedastic(dim=2, arms=3, noise_sd=6, fixed_arms=True),
    "SharedContext": ol.SharedContext(2, dim=2, theta=[[6, 0], [0, 6]], noise_sd=3),
    "ArrayBandit": arrays(),
}
FIXED = ol.LinearBandit(2, 3, fixed_arms=True)
NOT_LINEAR = [
    ol.LinearBandit(fixed_arms=True, link="logistic"),
    ol.LinearBandit(fixed_arms=True, misspecification=0.3),
    ol.LinearBandit(fixed_arms=True, change_after=[50]),
    ol.CosineBandit(fixed_arms=True),
    ol.Corrupted(FIXED),
    ol.Tiring(FIXED),
    ol.ArrayBandit(np.tile([[1.0], [2.0]], (99, 1, 1)), np.tile([1.0, 0.0], (99, 1))),
]


class Failed(ol.SumMetric):
    """Rounds in which a bound misses, the best arm is gone, or the run ends on another."""

    def gain(self, step):
        if isinstance(step.policy, ol.PhasedElimination):
            return ~step.state.phase.active[step.means.argmax()]
        estimate, width = step.policy.bounds(step.state, step.offer)
        misses = (abs(estimate - step.means) > width * (1 + 1e-5)).any()
        if step.policy.can_stop():
            return step.stops & (step.recommended != step.means.argmax())
        return misses


def assert_at_most(failed, delta, of=None):
    assert failed.mean() <= delta + 3 * np.sqrt(delta * (1 - delta) / failed.size), of


def test_every_standard_environment_is_tried():
    assert set(STANDARD) <= {type(x) for x in (*LINEAR.values(), *NOT_LINEAR)}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::onlinrel_jax.PolicyWarning")
@pytest.mark.xdist_group("delta")
@pytest.mark.parametrize("name", LINEAR)
def test_delta_holds(name):
    environment, options = LINEAR[name], {"instances": RUNS, "metrics": {"failed": Failed()}}
    able = {
        k: x for k, x in WITH_DELTA.items() if not x.problem_needs() & environment.unmet_needs()
    }
    failed = simulate(able, environment, HORIZON, record=1, **options)["failed"] > 0
    for label, policy in able.items():
        assert_at_most(failed.sel(policy=label).values, policy.delta, label)


@pytest.mark.slow
@pytest.mark.parametrize("noise_sd", [3, 5])
def test_a_search_is_wrong_more_often_only_with_a_scale_that_the_user_gave(noise_sd):
    policies = {"LinGapE": ol.LinGapE(), "RoundRobin": ol.RoundRobin()}
    policies["given"] = ol.LinGapE(noise_scale=1)
    environment = ol.LinearBandit(2, 3, fixed_arms=True, noise_sd=noise_sd)
    options = {"instances": 512, "record": 1, "metrics": ["stopped", "best_arm_error"]}
    result = simulate(policies, environment, 5000, **options)
    (*wrong, given), stopped = (
        (result["stopped"] * result["best_arm_error"]).values,
        result["stopped"],
    )
    for own in wrong:
        assert_at_most(own, 0.05)
    assert given.mean() > 0.1
    assert stopped.mean(["instance", "seed", "round"]).min() > 0.1


@pytest.mark.parametrize("environment", NOT_LINEAR, ids=lambda x: type(x).__name__)
def test_no_arm_is_named_with_a_delta_where_rewards_are_not_linear(environment):
    for policy in [*map(WITH_DELTA.get, CHOOSERS), ol.UntilCertain(ol.OFUL())]:
        with pytest.raises(ol.SettingError, match="or its δ does not hold"):
            simulate(policy, environment, 99)
    assert not ol.LinGapE(noise_scale=1).problem_needs() & environment.unmet_needs()


@pytest.mark.slow
def test_the_variances_of_a_users_environment_give_its_noise():
    class Loud(ol.Environment):
        def draw(self, instance, round, key):
            noise = 7 * ol.random.normal(key, (2,))
            return ol.Round(np.eye(2), np.zeros(2), noise, variances=np.array([1, 49]))

    policies = {"default": ol.OFUL(), "given": ol.OFUL(noise_scale=7)}
    default, given = simulate(policies, Loud(), 20, traces=["width"])["width"].values
    np.testing.assert_allclose(default, given, rtol=1e-5)


@pytest.mark.parametrize("name", WITH_DELTA)
def test_a_large_theta_behind_a_link_widens_nothing(name):
    def excesses(**told):
        state = WITH_DELTA[name].init(ol.Problem(2, 3, 99, **told), jax.random.key(0))
        leaves = jax.tree.leaves_with_path(state)
        return [x.max() for path, x in leaves if "excess" in jax.tree_util.keystr(path)]

    assert excesses(theta_norm=9, prior_scale=9, has_link=True) == excesses(theta_norm=1)


@pytest.mark.slow
def test_the_environment_tells_of_its_link():
    clicks = ol.LinearBandit(theta_scale=3, noise="bernoulli", link="logistic")
    policies = {"default": ol.OFUL(), "given": ol.OFUL(theta_bound=1)}
    default, given = simulate(policies, ol.Corrupted(clicks), 20, traces=["width"])["width"].values
    np.testing.assert_allclose(default, given, rtol=1e-5)


def test_an_agent_takes_the_noise_that_it_is_told():
    agents = ol.Agent(ol.OFUL(), 1, 1, 9, noise_scale=5), ol.Agent(ol.OFUL(noise_scale=5), 1, 1, 9)
    told, given = (agent.explain([[1]]).width for agent in agents)
    assert told == pytest.approx(given)


def test_a_saved_agent_keeps_a_default_apart_from_a_given_scale(tmp_path):
    for policy, width in [(ol.OFUL(delta=1), 4), (ol.OFUL(delta=1, theta_bound=1), 1)]:
        ol.Agent(policy, 1, 1, 10, theta_norm=4).save(tmp_path / "agent.nc")
        agent = ol.Agent.load(tmp_path / "agent.nc")
        assert agent.explain([[1]]).width == pytest.approx(width)
