"""The fast policies against the literal ones, score by score along one history."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mabwiser.mab import MAB, LearningPolicy

import onlinrel_jax as ol
from tests.reference import baselines, learners, staged

HORIZON, DELTA, SCALE = 50, 0.05, 0.7
FIVE = {"delta": DELTA, "ridge": 2.5, "noise_scale": 0.6, "theta_bound": 1.7, "feature_bound": 3}


def pair(name, dim, arms):
    beta = SCALE * learners.beta(HORIZON, arms, DELTA)
    onlinrel = partial(learners.OnLinRel, dim, beta)
    return {
        "section 2": (ol.OnLinRel(DELTA, SCALE), onlinrel()),
        "figure 1": (ol.OnLinRel(DELTA, SCALE), onlinrel(False, learners.figure1_coefficients)),
        "residual": (ol.OnLinRel(DELTA, SCALE, residual=True), onlinrel(True)),
        "LinRel": (ol.LinRel(DELTA, SCALE), learners.LinRel(dim, beta)),
        "LinUCB": (ol.LinUCB(0.6, 2.5), learners.LinUCB(dim, 0.6, 2.5)),
        "Greedy": (ol.Greedy(2.5), learners.LinUCB(dim, 0, 2.5)),
        "LinTS": (ol.LinTS(0.6, 2.5), learners.LinUCB(dim, 0.6, 2.5)),
        "GPUCB": (ol.GPUCB(DELTA, 2.5, 0.6), baselines.GPUCB(dim, arms, DELTA, 2.5, 0.6)),
        "OFUL": (ol.OFUL(DELTA, 2.5, 0.6, 1.7), baselines.OFUL(dim, DELTA, 2.5, 0.6, 1.7)),
        "discounted": (ol.DiscountedLinUCB(0.9, **FIVE), baselines.Discounted(dim, 0.9, **FIVE)),
        "window": (ol.SlidingWindowLinUCB(5, **FIVE), baselines.Window(dim, 5, **FIVE)),
    }[name]


NAMES = ["section 2", "figure 1", "residual", "LinRel", "LinUCB"]
BASELINES = ["Greedy", "LinTS", "GPUCB", "OFUL", "discounted", "window"]


def assert_same_bounds(name, rounds, dtype, tolerance, generator):
    _, arms, dim = rounds.shape
    policy, reference = pair(name, dim, arms)
    agent = ol.Agent(policy, dim, arms, HORIZON, dtype=dtype)
    for features in rounds:
        expected = reference.bounds(features)
        np.testing.assert_allclose(agent.explain(features), expected, tolerance, tolerance)
        arm, reward = generator.integers(arms), generator.normal()
        agent.observe(features, arm, reward)
        reference.update(features[arm], reward)


@pytest.mark.parametrize("name", NAMES + BASELINES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 2e-4)])
@pytest.mark.parametrize("size", [0.2, 2.0])
def test_bounds_match(name, dtype, tolerance, size):
    generator = np.random.default_rng(1)
    assert_same_bounds(name, size * generator.normal(size=(50, 7, 3)), dtype, tolerance, generator)


@pytest.mark.parametrize("name", [*NAMES, "discounted", "window"])
@given(
    shape=st.sampled_from([(1, 1), (2, 4), (7, 3)]),
    size=st.floats(0.05, 20),
    rank=st.integers(1, 4),
    seed=st.integers(0, 2**32),
)
@pytest.mark.slow
def test_bounds_match_at_any_norm_and_rank(name, shape, size, rank, seed):
    generator = np.random.default_rng(seed)
    basis = generator.normal(size=(rank, shape[1]))
    rounds = size * generator.normal(size=(12, shape[0], rank)) @ basis
    assert_same_bounds(name, rounds, "float64", 1e-6, generator)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_linrel_counts_a_unit_vector_as_eigenvalue_one(dtype):
    generator = np.random.default_rng(2)
    for _ in range(100):
        z = generator.normal(size=(1, 5))
        z /= np.linalg.norm(z)
        agent = ol.Agent(ol.LinRel(), 5, 1, HORIZON, dtype=dtype)
        agent.observe(z, 0, 0.7)
        assert agent.explain(z).estimate == pytest.approx(0.7, abs=1e-5)


def test_figure1_as_printed_holds_only_at_norm_one():
    history = np.random.default_rng(3).normal(size=(30, 4))
    history /= np.linalg.norm(history, axis=1, keepdims=True)
    z = np.array([1.0, -2.0, 0.5, 0.0])

    def error(history):
        printed = learners.figure1_coefficients(history, z, as_printed=True)
        return np.abs(printed - learners.section2_coefficients(history, z)).max()

    assert error(history) < 1e-14
    assert error(2 * history) > 1e3


def replay_staged(name, explore, horizon, size, width_scale, seed):
    generator, theta = np.random.default_rng(seed), np.array([0.8, -0.5])
    policy = getattr(ol, name)(DELTA, width_scale, explore=explore)
    agent = ol.Agent(policy, 2, 5, horizon, dtype="float64")
    reference, decisions = getattr(staged, name)(2, 5, horizon, DELTA, width_scale, explore), []
    for features in size * generator.normal(size=(horizon, 5, 2)):
        decision = reference.decide(features)
        np.testing.assert_allclose(agent.explain(features), decision.bounds, atol=1e-9)
        arm = agent.select(features)
        assert arm in decision.best
        reward = features[arm] @ theta + 0.1 * generator.normal()
        agent.update(reward)
        reference.update(decision, features[arm], reward)
        decisions.append(decision)
    return decisions


@pytest.mark.parametrize("explore", ["widest", "ucb"])
@pytest.mark.parametrize("name", ["SupLinRel", "SupLinUCB"])
@pytest.mark.slow
def test_stages_match_through_elimination_and_the_final_stage(name, explore):
    decisions = replay_staged(name, explore, horizon=400, size=0.7, width_scale=0.08, seed=4)
    assert sum(len(decision.survivors) < 5 for decision in decisions) > 100
    assert sum(not decision.learns for decision in decisions) > 20
    assert {decision.stage for decision in decisions if decision.learns} >= {1, 2, 3, 4}


@given(st.sampled_from([1, 2, 30]), st.floats(0.1, 3), st.floats(0.01, 1), st.integers(0, 2**32))
def test_suplinrel_matches_at_any_norm(horizon, size, width_scale, seed):
    assert len(replay_staged("SupLinRel", "widest", horizon, size, width_scale, seed)) == horizon


def test_linucb_matches_mabwiser():
    generator = np.random.default_rng(5)
    oracle = MAB([0], LearningPolicy.LinUCB(alpha=0.6, l2_lambda=2.5))
    oracle.fit([0], [0.0], np.zeros((1, 3)))
    agent = ol.Agent(ol.LinUCB(0.6, 2.5), 3, 7, HORIZON, dtype="float64")
    for features in 2 * generator.normal(size=(40, 7, 3)):
        expected = [scores[0] for scores in oracle.predict_expectations(features)]
        np.testing.assert_allclose(sum(agent.explain(features)), expected, atol=1e-12)
        arm, reward = agent.select(features), generator.normal()
        agent.update(reward)
        oracle.partial_fit([0], [reward], features[[arm]])
