"""Policies on other learners than plain ridge, against the literal ones along one history."""

import numpy as np
import pytest
from scipy.special import expit

import onlinrel_jax as ol
from tests.helpers import drawn_rounds, simulate
from tests.reference import regressions as literal

ARMS, DIM, HORIZON = 4, 3, 40
OFUL = 0.05, 2.5, 0.6, 1.7


def rbf(x, y):
    return np.exp(-((x - y) ** 2).sum() / (2 * 0.7**2))


def matern(x, y):
    r = np.sqrt(5) * np.linalg.norm(x - y) / 0.7
    return (1 + r + r**2 / 3) * np.exp(-r)


def kernel_pair(name, function, budget):
    policy = ol.KernelUCB(0.6, name, 0.7, 2.5, budget, novelty=0)
    return policy, literal.Kernel(DIM, 0.6, function, 2.5, budget), 1e-8


# Each has a tolerance. The logistic fits end Newton's method at 1%, and the online one at 0.1%.
PAIRS = {
    "BayesUCB": lambda: (ol.BayesUCB(2.5, 0.6), literal.BayesUCB(DIM, 2.5, 0.6), 1e-10),
    "switching": lambda: (
        ol.RarelySwitchingOFUL(*OFUL, growth=3),
        literal.RarelySwitchingOFUL(DIM, 3, *OFUL),
        1e-10,
    ),
    "rbf": lambda: kernel_pair("rbf", rbf, 40),
    "matern past its budget": lambda: kernel_pair("matern", matern, 9),
    "hybrid": lambda: (ol.HybridLinUCB(0.6, 1, 2.5), literal.Hybrid(ARMS, 1, 2, 0.6, 2.5), 1e-10),
    "UCB1": lambda: (ol.UCB1(0.6), literal.UCB1(ARMS, 0.6), 1e-10),
    "BetaTS": lambda: (ol.BetaTS(0.5, 2), literal.BetaTS(ARMS, 0.5, 2), 1e-10),
    "GLMTS": lambda: (ol.GLMTS(0.6, 2.5), literal.LogisticFit(DIM, 2.5, 0.6), 5e-3),
    "separable": lambda: (ol.GLMTS(0.6, 1e-4), literal.LogisticFit(DIM, 1e-4, 0.6), 1e-2),
    "UCBGLM": lambda: (ol.UCBGLM(0.6, 2.5), literal.UCBGLM(DIM, 2.5, 0.6), 1e-4),
    "LaplaceTS": lambda: (ol.LaplaceTS(0.6, 0.05), literal.Laplace(DIM, 0.05, 0.6), 1e-4),
}


def learn(reference, features, arm, reward):
    if hasattr(reference, "learn"):
        reference.learn(arm, features[arm], reward)
    else:
        reference.update(features[arm], reward)


def assert_same_bounds(agent, reference, tolerance):
    generator = np.random.default_rng(1)
    for features in generator.normal(size=(HORIZON, ARMS, DIM)):
        expected = reference.bounds(features)
        np.testing.assert_allclose(agent.explain(features), expected, tolerance, tolerance)
        arm = generator.integers(ARMS)
        reward = float(generator.random() < expit(features[arm] @ [2, -1, 0]))
        agent.observe(features, arm, reward)
        learn(reference, features, arm, reward)


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.filterwarnings("ignore:the kernel's budget")
@pytest.mark.slow
def test_bounds_match(name):
    policy, reference, tolerance = PAIRS[name]()
    assert_same_bounds(ol.Agent(policy, DIM, ARMS, HORIZON, dtype="float64"), reference, tolerance)


@pytest.mark.slow
def test_neural_linear_matches_through_its_trainings():
    policy = ol.NeuralLinear(0.6, 2.5, 6, 1, 12, 5, 7, "sgd", 0.05)
    agent = ol.Agent(policy, DIM, ARMS, HORIZON, dtype="float64")

    def chances(training):
        return np.array(ol.random.uniform(ol.random.fold_in(agent.state.key, training), (5, 7)))

    reference = literal.NeuralLinear(agent.state.model.layers, chances, 12, 0.05, 0.6, 2.5)
    assert_same_bounds(agent, reference, 1e-9)


@pytest.mark.slow
def test_on_fixed_arms_and_in_float32_the_engine_matches_too():
    names = ["GLMTS", "separable", "UCBGLM", "LaplaceTS", "hybrid"]
    clicks = ol.LinearBandit(DIM, ARMS, fixed_arms=True, noise="bernoulli", link="logistic")
    options = {"record": 60, "traces": ["arm", "estimate", "width"]}
    result = simulate({name: PAIRS[name]()[0] for name in names}, clicks, 60, **options).squeeze()
    drawn = drawn_rounds(clicks, 0, 0, 60)
    for name in names:
        (_, reference, tolerance), own = PAIRS[name](), result.sel(policy=name)
        for t, arm in enumerate(own["arm"].values):
            found, expected = (
                [own["estimate"][t], own["width"][t]],
                reference.bounds(drawn.features[t]),
            )
            np.testing.assert_allclose(found, expected[:, arm], *[max(tolerance, 2e-4)] * 2)
            learn(reference, drawn.features[t], arm, float(drawn.rewards[t, arm]))


@pytest.mark.slow
def test_kernels_and_networks_learn_what_a_line_cannot():
    policies = {"line": ol.LinUCB(), "kernel": ol.KernelUCB(), "network": ol.NeuralLinear(0.3)}
    result = simulate(policies, ol.CosineBandit(dim=3), 1000, instances=16)
    regret = ol.summarize(result)["mean"]
    assert regret[["kernel", "network"]].max() < 0.3 * regret["line"]


@pytest.mark.slow
def test_a_kernel_warns_of_a_budget_that_is_too_small():
    with pytest.warns(ol.PolicyWarning, match="budget of points is spent"):
        simulate(ol.KernelUCB(budget=3), ol.CosineBandit(dim=3), 30, instances=8)
