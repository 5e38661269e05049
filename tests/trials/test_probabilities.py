"""The probabilities of a history are those with which its arms were drawn."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import onlinrel_jax as ol
from onlinrel_jax.core.probabilities import known
from onlinrel_jax.policies.learners.two_coins import chances_of_best
from tests.helpers import assert_within_errors, every_policy, simulate
from tests.trials.arms import assert_calibrated, coins

BY_DRAWS = {"LangevinTS", "LinPHE", "IDS"}
BY_DRAWS_FROM_THREE_ARMS = {"LinTS", "BetaTS", "GLMTS", "LaplaceTS", "NeuralLinear"}


def has_formula(policy, arms):
    def found(key):
        offer = ol.Offer(jnp.eye(arms), jnp.ones(arms, bool), jnp.int32(1))
        state = policy.init(ol.Problem(arms, arms, 100, fixed_arms=True), key)
        return known(policy, state, offer, policy.select(state, offer, key))

    return jax.eval_shape(found, jax.random.key(0)) is not None


@pytest.mark.slow
def test_which_policies_have_a_formula():
    assert {k for k, x in every_policy().items() if not has_formula(x, 2)} == BY_DRAWS
    assert not any(has_formula(every_policy()[name], 3) for name in BY_DRAWS_FROM_THREE_ARMS)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::onlinrel_jax.PolicyWarning")
def test_every_built_in_policy_plays_by_its_probabilities():
    arms = ol.LinearBandit(features=[(1, 0), (0.6, 0.7)], theta=[0.4, 0.3], noise="bernoulli")
    policies = every_policy() | {
        "of a rule": ol.Composed(ol.Ridge(), ol.Sampling(0.3)),
        "for each arm": ol.PerArm(ol.LinTS(0.5)),
        "optimistic for each arm": ol.PerArm(ol.OnLinRel()),
    }
    runs = simulate(policies, arms, 12, seeds=1000, history=True)
    for label in policies:
        assert_calibrated(runs.sel(policy=label), label)


class Contrary(ol.LinUCB):
    def scores(self, state, offer, key):
        return -super().scores(state, offer, key)


class Coin(ol.Wrapper):
    """It leaves its policy's probabilities beside another arm."""

    inner: ol.Policy

    def select(self, state, offer, key):
        choice, is_first = self.inner.select(state, offer, key), ol.random.uniform(key) < 0.5
        return dataclasses.replace(choice, arm=jnp.where(is_first, 0, choice.arm))


class Hiding(ol.Wrapper):
    inner: ol.Policy

    def shown(self, message):
        if isinstance(message, ol.Feedback):
            return message
        return dataclasses.replace(message, available=jnp.array([True, message.round % 2 == 0]))


class Shrunk(ol.LinTS):
    def sample(self, state, offer, key):
        return super().sample(state, offer, key) * jnp.array([1, 0.1])


@pytest.mark.slow
def test_a_subclass_or_a_wrapper_that_changes_the_choice_loses_the_formula():
    policies = [Contrary(), Coin(ol.EpsilonGreedy()), Shrunk(), ol.Floor(Coin(ol.Uniform()))]
    policies += [Hiding(ol.LinTS())]
    runs = simulate(policies, coins(0.3, 0.6), 12, seeds=1000, history=True, traces=["probability"])
    for label in runs["policy"].values:
        assert_calibrated(runs.sel(policy=label), label)
    chosen = runs["probabilities"].isel(of_arm=runs["arm"].drop_vars("round"))
    np.testing.assert_array_equal(chosen, runs["probability"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "features",
    [
        [(1, 0, 0), (0.5, 1, 0), (0, 0.3, 0.4)],
        [(1, 0, 0), (1, 0, 0), (0, 0.3, 0.4)],  # Two always tie.
        [(1, 0, 0), (0.5, 0, 0), (-1, 0, 0)],  # One never wins.
    ],
)
def test_the_shares_of_normal_draws_are_those_of_independent_ones(features):
    policy = ol.LinTS(prior_mean=[0.3, -0.2, 0.5])
    arms = ol.LinearBandit(features=np.array(features, float))
    runs = simulate(policy, arms, 1, seeds=20_000, history=True)
    assert_calibrated(runs)
    generator, shares = np.random.default_rng(0), runs["probabilities"].values.reshape(-1, 3)
    scores = generator.normal(policy.prior_mean, size=(10**6, 3)) @ arms.features.T
    wins = (scores + 1e-9 * generator.random(scores.shape)).argmax(1)
    expected = np.bincount(wins, minlength=3) / len(wins)
    assert_within_errors(shares, expected, expected_se=0.0005)
    squares = (shares - shares.mean(0)) ** 2
    assert_within_errors(squares, expected * (1 - expected) / 100, expected_se=5e-6)


@pytest.mark.parametrize(("dtype", "error"), [("float32", 2e-4), ("float64", 1e-8)])
def test_the_chance_that_one_coin_is_the_better(dtype, error):
    def expected(first, second):
        upset = lambda u: stats.beta(*first).sf(stats.beta(*second).ppf(u))  # noqa: E731
        return integrate.quad(upset, 0, 1, epsabs=0, limit=500)[0]

    pairs = [
        ((1, 1), (1, 1)),
        ((0.5, 0.5), (3.5, 0.5)),
        ((200, 190), (180, 210)),
        ((3, 9), (900, 100)),
        ((50_000, 50_000), (49_800, 50_200)),
        ((0.01, 5), (2, 0.02)),
        ((2, 10**5), (1, 10**5)),
    ]
    with jax.enable_x64(dtype == "float64"):
        found = jax.jit(jax.vmap(chances_of_best))(np.array(pairs, dtype).swapaxes(1, 2))
    np.testing.assert_allclose(np.asarray(found)[:, 0], [expected(*x) for x in pairs], error)


def test_an_agent_gives_the_exact_probability_of_its_choice():
    agent = ol.Agent(ol.LinTS(), 2, 2, 10)
    agent.observe(np.eye(2), 0, 1.0)
    first, decision = stats.norm.cdf(0.5 / 1.5**0.5), agent.choose(np.eye(2))
    assert decision.probability == pytest.approx([first, 1 - first][decision.arm], 1e-5)
