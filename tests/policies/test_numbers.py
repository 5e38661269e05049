"""Known answers, and inputs at which floating point goes wrong."""

import jax
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Gap
from tests.reference import learners


def explain_after(policy, history, rewards, query, horizon=10, dtype="float32"):
    agent = ol.Agent(policy, len(query), 1, horizon, dtype=dtype)
    for z, reward in zip(history, rewards, strict=True):
        agent.observe([z], 0, reward)
    return [x.item() for x in agent.explain([query])]


BETA = learners.beta(10, 1, 0.1)


def test_onlinrel_worked_example():
    history, rewards = [(2, 0), (1, 1), (0, 0.5)], [1, 0.5, -1]
    a = learners.section2_coefficients(np.array(history), np.array([1, 2]))
    assert a == pytest.approx([1 / 6, 5 / 6, 7 / 3])
    plain = explain_after(ol.OnLinRel(), history, rewards, (1, 2))
    assert plain == pytest.approx([-1.75, 2.483277 * BETA])
    with_residual = explain_after(ol.OnLinRel(residual=True), history, rewards, (1, 2))
    assert with_residual == pytest.approx([-1.75, 2.483277 * BETA + 1 / 6])


@pytest.mark.parametrize("made_with", [False, True])
def test_the_residual_is_the_policys_setting_whoever_made_the_state(made_with):
    maker = ol.OnLinRel(residual=made_with)
    state = maker.init(ol.Problem(dim=2, arms=1, horizon=10), jax.random.key(0))
    state = state._replace(M=state.M + np.diag([0, 1]), n=1)  # As after one play of (1, 0).
    offer = ol.Offer(np.array([[3.0, 4.0]]), np.array([True]), 2)
    plain, wide = (ol.OnLinRel(residual=x).bounds(state, offer).width for x in (False, True))
    assert wide - plain == pytest.approx(4)


def test_linrel_worked_example():
    bounds = explain_after(ol.LinRel(), [(2, 0), (0, 0.5)], [1, -1], (1, 2))
    assert bounds == pytest.approx([0.5, 0.5 * BETA + 2])


@pytest.mark.parametrize(("query", "score"), [((1, 0), 0.62310), ((1, 1), 0.91068)])
def test_linucb_worked_example(query, score):
    bounds = explain_after(ol.LinUCB(alpha=1, ridge=4), [(1, 1)], [1], query)
    assert sum(bounds) == pytest.approx(score, abs=1e-5)


def test_linucb_follows_a_schedule_over_rounds():
    bounds = explain_after(ol.LinUCB(alpha=lambda t: t**2), [(0, 0)] * 2, [0, 0], (1, 0))
    assert bounds == [0, 9]


def test_onlinrel_knows_nothing_without_data_and_learns_nothing_from_a_zero_vector():
    assert explain_after(ol.OnLinRel(), [(0, 0)], [5], (1, 2)) == [0, np.inf]
    with_zero = explain_after(ol.OnLinRel(), [(2, 0), (0, 0), (1, 1)], [1, 5, 2], (1, 2))
    assert with_zero == explain_after(ol.OnLinRel(), [(2, 0), (1, 1)], [1, 2], (1, 2))


def test_linucb_width_survives_a_huge_feature():
    _, width = explain_after(ol.LinUCB(), [(10000,)], [1], (10000,))
    assert width == pytest.approx(1, abs=1e-3)


def test_linucb_stops_when_its_update_would_be_noise():
    with pytest.raises(ol.SimulationError, match=r"round 1: .*scale them"):
        explain_after(ol.LinUCB(), [(1e8,)], [1], (1e8,))


def test_beta_is_finite_when_2tk_overflows_int32():
    agent = ol.Agent(ol.LinRel(), 1, 200, 10**7)
    agent.observe(np.ones((200, 1)), 0, 0)
    assert agent.explain(np.ones((200, 1))).width == pytest.approx(learners.beta(1e7, 200, 0.1))


def awkward_rounds(kind):
    rounds = np.random.default_rng(0).normal(size=(300, 4, 3))
    match kind:
        case "unscaled":
            return rounds * [300, 200, 0.1] + [3000, 2000, 1]
        case "duplicate column":
            rounds[..., 1] = rounds[..., 0]
        case "zero column":
            rounds[..., 1] = 0
        case "zero arm":
            rounds[:, 0] = 0
    return rounds


def last_bounds(policy, rounds, dtype):
    agent = ol.Agent(policy, 3, 4, len(rounds), dtype=dtype)
    for round, features in enumerate(rounds):
        agent.observe(features, round % 4, np.sin(round))
    return agent.explain(rounds[0])


@pytest.mark.parametrize(
    "policy", [ol.OnLinRel(), ol.OFUL(), ol.LinUCB(), ol.LinRel(), ol.SupLinRel()]
)
@pytest.mark.parametrize("kind", ["unscaled", "duplicate column", "zero column", "zero arm"])
@pytest.mark.slow
def test_awkward_features_give_the_float64_bounds_or_an_error_that_names_the_cause(policy, kind):
    rounds = awkward_rounds(kind)
    exact = last_bounds(policy, rounds, "float64")
    assert np.isfinite(exact).all()
    if kind == "unscaled" and isinstance(policy, ol.LinRel | ol.SupLinRel):
        with pytest.raises(ol.SimulationError, match="scale them or use dtype float64"):
            last_bounds(policy, rounds, "float32")
    else:
        np.testing.assert_allclose(last_bounds(policy, rounds, "float32"), exact, 1e-3, 1e-4)


@pytest.mark.parametrize("policy", [ol.DiscountedLinUCB(0.9), ol.SlidingWindowLinUCB(20)])
@pytest.mark.slow
def test_forgetting_is_accurate_on_large_features_or_names_the_cause(policy):
    growing = awkward_rounds("plain") * np.geomspace(1, 1e4, 300)[:, None, None]
    single, double = (last_bounds(policy, growing, dtype) for dtype in ("float32", "float64"))
    np.testing.assert_allclose(single, double, 1e-3)
    with pytest.raises(ol.SimulationError, match="scale them"):
        last_bounds(policy, awkward_rounds("unscaled"), "float32")


def test_a_window_keeps_no_trace_of_what_has_left_it():
    rounds = awkward_rounds("plain")
    loud = np.concatenate([20 * rounds[:100], rounds[100:]])
    loud[0] = rounds[0]  # The query.
    policy = ol.SlidingWindowLinUCB(7)
    np.testing.assert_array_equal(*(last_bounds(policy, x, "float32") for x in (rounds, loud)))


@pytest.mark.slow
def test_a_window_that_a_delay_empties_does_not_fit_its_own_rounding():
    features = 100 * awkward_rounds("plain")
    environment = ol.ArrayBandit(features, features[..., 0], delay=60)
    with pytest.raises(ol.SimulationError, match="too large"):
        ol.simulate(ol.SlidingWindowLinUCB(50), environment, 300, progress=False)


def test_oful_asks_the_oracle_for_each_instance_and_allows_delta_one():
    policy = ol.OFUL(delta=1, ridge=4, theta_bound="oracle")
    agent = ol.Agent(policy, 1, 1, 10, theta_norm=3)
    assert agent.explain([[1]]).width == pytest.approx(3)
    with pytest.raises(ol.SettingError, match="theta_bound is 'oracle'"):
        ol.simulate(policy, Gap(), 10, progress=False)
