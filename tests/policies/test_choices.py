"""Policies whose choice is more than a highest bound, against the literal ones."""

import math

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import onlinrel_jax as ol
from onlinrel_jax.policies.learners.design import Span, g_optimal
from tests.helpers import drawn_rounds, simulate
from tests.reference import choices as literal
from tests.reference.regressions import most_likely

ROWS = np.random.default_rng(0).normal(size=(12, 3))
CLICKS = (ROWS @ [1, -1, 0] + np.random.default_rng(1).normal(size=12) > 0) * 1.0
OFFER = np.random.default_rng(2).normal(size=(4, 3))
FIT = literal.ridge_fit(ROWS, CLICKS, 2.5)
DRAWS = 200_000


def probabilities(policy, features=OFFER, samples=10_000):
    agent = ol.Agent(policy, 3, len(features), 12, dtype="float64")
    agent.observe_many(ROWS, CLICKS, np.arange(12) % len(features))
    return agent.probabilities(features, samples=samples)


def assert_near(found, expected, samples=10_000):
    """Within 4 standard errors, of a distribution that is no certainty."""
    assert expected.max() < 0.9
    variance = expected * (1 - expected) * (1 / samples + 1 / DRAWS)
    np.testing.assert_array_less(abs(found - expected), 4 * np.sqrt(variance) + 1 / samples)


def test_randucb_plays_each_arm_as_often_as_it_should():
    expected = literal.randucb(OFFER, *FIT, 30, 0.2, 12)
    assert_near(probabilities(ol.RandUCB(30, 2.5, 0.2, 12)), expected)


@pytest.mark.slow
def test_linphe_does():
    expected = literal.linphe(OFFER, ROWS, CLICKS, 8, 2.5, np.random.default_rng(3))
    assert_near(probabilities(ol.LinPHE(8, 2.5)), expected)


@pytest.mark.slow
def test_glm_thompson_does():
    theta, H = most_likely(ROWS, CLICKS, np.zeros(3), 2.5 * np.eye(3))
    draws = np.random.default_rng(3).multivariate_normal(theta, 4 * np.linalg.inv(H), DRAWS)
    assert_near(probabilities(ol.GLMTS(2, 2.5)), literal.shares(draws @ OFFER.T))


@pytest.mark.slow
def test_beta_thompson_does():
    wins = CLICKS.reshape(3, 4).sum(0)
    draws = np.random.default_rng(3).beta(0.5 + wins, 0.2 + 3 - wins, (DRAWS, 4))
    assert_near(probabilities(ol.BetaTS(0.5, 0.2)), literal.shares(draws))


@pytest.mark.parametrize(
    "policy",
    [ol.IDS(20_000, 2.5, 0.6), ol.Composed(ol.Ridge(2.5), ol.InformationDirected(20_000, 0.6))],
    ids=["IDS", "its rule"],
)
@pytest.mark.slow
def test_ids_mixes_two_arms_as_it_should(policy):
    (theta, inverse), features = FIT, np.random.default_rng(20).normal(size=(4, 3))
    expected = literal.ids(features, theta, 0.36 * inverse, np.random.default_rng(3))
    assert_near(probabilities(policy, features, 1000), expected, 1000)


@pytest.mark.parametrize("concentration", [1, 2.5, 1e6])
def test_gamma_draws(concentration):
    drawn = ol.random.gamma(jax.random.key(0), np.full(50_000, concentration))
    assert stats.kstest(np.array(drawn), stats.gamma(concentration).cdf).pvalue > 1e-3


@pytest.mark.parametrize("tosses", [0, 1, 32, 33, 1000])
def test_heads(tosses):
    drawn = np.array(ol.random.heads(jax.random.key(0), np.full(50_000, tosses)))
    found = (drawn[:, None] <= np.arange(tosses + 1)).mean(0)
    assert abs(found - stats.binom.cdf(np.arange(tosses + 1), tosses, 0.5)).max() < 2 / 50_000**0.5


@pytest.mark.slow
def test_the_ols_bandit_plays_as_the_literal_one():
    contexts, options = ol.SharedContext(3, dim=2), {"record": 120, "traces": "arm"}
    result = simulate(ol.OLSBandit(2, 0.5, 1e-9), contexts, 120, dtype="float64", **options)
    played, drawn = result["arm"].values.ravel(), drawn_rounds(contexts, 0, 0, 120)
    rows, rewards = drawn.features[:, 0], drawn.rewards[np.arange(120), played]
    played = np.argsort(played[:3])[played]  # Numbered in the order of their turns.
    for t, arm in enumerate(played):
        assert arm == literal.ols_bandit(rows[t], played[:t], rows[:t], rewards[:t], 3, 2, 0.5)


@pytest.mark.parametrize(
    ("kind", "threshold"),
    [(ol.LinGapE, "ellipsoid"), (ol.LinGapE, "union"), (ol.RoundRobin, "heuristic")],
)
@pytest.mark.slow
def test_a_search_plays_and_stops_as_the_literal_one(kind, threshold):
    policy, generator = kind(0.1, 0.05, threshold, 2.5, 0.6, 0.3), np.random.default_rng(4)
    agent, rows, rewards = ol.Agent(policy, 3, 4, 1000, dtype="float64"), [], []
    means, stops, scores = OFFER @ [0.1, 0.1, 0.2], False, None
    while not stops:
        arm = agent.select(OFFER)
        if kind is ol.RoundRobin:
            assert agent.state.order.places[arm] == len(rows) % 4
        elif scores is not None:
            assert arm == scores.argmax()
        rows.append(OFFER[arm])
        rewards.append(means[arm] + 0.6 * generator.normal())
        agent.update(rewards[-1])
        if len(rows) >= 4:
            past = np.array(rows), np.array(rewards)
            stops, best, scores = literal.gap_search(OFFER, *past, policy, kind is ol.LinGapE)
            assert agent.recommend(OFFER) == best
        assert agent.should_stop(OFFER) == stops
    assert len(rows) > 20
    assert len(np.unique(rows[:4], axis=0)) == 4


design = jax.jit(lambda features, among: g_optimal(Span.of(features, among)))


@given(st.integers(1, 6), st.integers(1, 30), st.floats(1e-3, 1e3), st.integers(0, 2**32))
def test_a_design_meets_kiefer_and_wolfowitz_bound_in_any_subspace(rank, active, size, seed):
    generator = np.random.default_rng(seed)
    low, among = generator.normal(size=(30, rank)), np.arange(30) < active
    features = size * low @ np.linalg.qr(generator.normal(size=(6, 6)))[0][:rank]
    weights = np.array(design(features.astype(np.float32), among), float)
    assert weights.sum() == pytest.approx(1, abs=1e-4)
    assert (weights >= 0).all()
    assert not weights[~among].any()
    squares = literal.spread(low[among], np.linalg.pinv(low.T * weights @ low, 1e-10)) ** 2
    assert squares.max() <= 1.011 * min(rank, active)


def phases(policy, features, means, horizon):
    """Each finished phase's active arms, plays, least-squares estimates and survivors."""
    agent, generator = ol.Agent(policy, 6, len(features), horizon), np.random.default_rng(5)
    played, rewards, found = [], [], []
    for _ in range(horizon + 1):
        old, arm = agent.state.phase, agent.select(features)
        if played and agent.state.phase.number > old.number:
            estimates = features @ np.linalg.lstsq(features[played], rewards, 1e-6)[0]
            counts = np.bincount(played, minlength=len(features))
            estimates = np.where(old.active, estimates, -np.inf)
            found.append((np.array(old.active), counts, estimates, agent.state.phase.active))
            played, rewards = [], []
        played.append(arm)
        rewards.append(means[arm] + 0.1 * generator.normal())
        agent.update(rewards[-1])
    return found, agent.recommend(features)


SPHERE = np.random.default_rng(6).normal(size=(30, 6))
SPHERE /= np.linalg.norm(SPHERE, axis=1, keepdims=True)


def planned(active, length):
    places = np.array(ol.Agent(ol.ODLinBAI(), 6, 30, 400).state.order.places)
    turns = np.argsort(places)
    return np.array(design(SPHERE[turns].astype(np.float32), active[turns]))[places] * length


@pytest.mark.slow
def test_phased_elimination_follows_the_book():
    found, _ = phases(ol.PhasedElimination(0.05, 0.1), SPHERE, SPHERE[:, 0], 500)
    assert len(found) >= 4
    for number, (active, counts, estimates, left) in enumerate(found, start=1):
        length = 2 * 6 * 0.1**2 * math.log(30 * number * (number + 1) / 0.05) * 4**number
        np.testing.assert_array_equal(counts, np.ceil(planned(active, length)))
        np.testing.assert_array_equal(left, estimates.max() - estimates <= 2 * 0.5**number)
    assert found[-1][3].sum() < 6


def test_the_fixed_budget_search_follows_its_paper():
    found, recommended = phases(ol.ODLinBAI(), SPHERE, SPHERE[:, 0], 400)
    for kept, (active, counts, estimates, left) in zip([3, 2, 1], found, strict=True):
        np.testing.assert_array_equal(counts, np.ceil(planned(active, (400 - 21 - 5) / 3)))
        assert set(np.flatnonzero(left)) == set(np.argsort(-estimates)[:kept])
    assert recommended == found[-1][2].argmax()
