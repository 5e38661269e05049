"""LinearBandit's clicks, changes, misspecification and availability."""

import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import assert_within_errors, drawn_rounds, simulate


def rounds(horizon=4000, instance=0, **settings):
    return drawn_rounds(ol.LinearBandit(**settings), instance, 0, horizon)


@pytest.mark.parametrize(
    ("link", "expected"), [("linear", [0, 0.3, 1]), ("logistic", [0.5, 0.574443, 0.731059])]
)
def test_bernoulli_rewards_have_the_linked_mean(link, expected):
    drawn = rounds(features=[[0], [0.3], [1]], theta=[1], noise="bernoulli", link=link)
    np.testing.assert_allclose(drawn.means[0], expected, atol=1e-6)
    assert np.isin(drawn.rewards, (0, 1)).all()
    assert_within_errors(drawn.rewards, drawn.means[0])


@pytest.mark.slow
def test_a_linear_mean_that_is_no_probability_stops_the_run():
    with pytest.raises(ol.SimulationError, match=r"round 1: noise 'bernoulli'.*link 'logistic'"):
        simulate(ol.Uniform(), ol.LinearBandit(noise="bernoulli"), 10)
    positive = ol.LinearBandit(1, features="positive", theta="positive", noise="bernoulli")
    assert simulate(ol.Uniform(), positive, 10)["reward"][..., -1] == 10


@pytest.mark.parametrize(
    ("drift", "expected"),
    [(False, [0, 0, 0, 0, 8, 8, 2, 2]), (True, [0, 2, 4, 6, 8, 5, 2, 2])],
)
def test_theta_jumps_or_drifts_after_the_given_rounds(drift, expected):
    thetas = {"theta": [[0], [4], [1]], "theta_scale": 2, "change_after": [4, 6], "drift": drift}
    np.testing.assert_allclose(rounds(8, features=[[1]], **thetas).means[:, 0], expected)


def test_drawn_thetas_differ_and_begin_with_the_unchanging_one():
    thetas = rounds(3, features=np.eye(5), change_after=[1, 2]).means
    np.testing.assert_allclose(np.linalg.norm(thetas, axis=1), 1)
    np.testing.assert_array_equal(thetas[0], rounds(1, features=np.eye(5)).means[0])
    assert len(np.unique(thetas)) == 15


def test_misspecification_is_a_bounded_function_of_the_features_that_is_not_linear():
    plain, bent = rounds(), rounds(misspecification=0.2)
    np.testing.assert_array_equal(plain.features, bent.features)
    np.testing.assert_allclose(bent.rewards - bent.means, plain.rewards - plain.means, atol=1e-12)
    bend = (bent.means - plain.means).ravel()
    assert 0.199 < abs(bend).max() <= 0.2 + 1e-12
    unexplained = np.linalg.lstsq(plain.features.reshape(-1, 5), bend)[1].item()
    assert unexplained > 0.9 * bend @ bend
    assert np.ptp(rounds(9, fixed_arms=True, misspecification=0.2).means, axis=0).max() == 0


def test_arms_are_offered_independently_and_at_least_one_is():
    available = rounds(arms=3, availability=0.3).available
    assert available.any(1).all()
    assert_within_errors(available, 0.3 + 0.7**3 / 3)
    assert_within_errors(available[:, 0] & available[:, 1], 0.3**2)


@pytest.mark.slow
def test_regret_is_against_the_best_arm_that_is_available_in_that_round():
    environment = ol.LinearBandit(2, 5, availability=0.4, change_after=[20])
    run = simulate(ol.Uniform(), environment, 50, traces=["arm"], dtype="float64").squeeze()
    drawn, played = drawn_rounds(environment, 0, 0, 50), (np.arange(50), run["arm"].values)
    best = np.where(drawn.available, drawn.means, -np.inf).max(1)
    np.testing.assert_allclose(run["regret"], np.cumsum(best - drawn.means[played]), atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"link": "logit"}, "link"),
        ({"drift": True}, "drift needs change_after"),
        ({"change_after": [5, 5]}, "increasing"),
        ({"change_after": [0.5]}, "change_after"),
        ({"change_after": [5], "theta": [1, 0]}, r"theta must have shape \[periods=2, dim\]"),
        ({"theta": [[1, 0], [0, 1]]}, "theta must have shape"),
        ({"availability": 0}, "availability"),
        ({"misspecification": -1}, "misspecification"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ol.SettingError, match=message):
        ol.LinearBandit(**settings)
