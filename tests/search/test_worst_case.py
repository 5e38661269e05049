import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.search.instances import PARTS, InstanceSpace
from tests.helpers import Always, simulate

SMALL = {"instances": 20, "steps": 60, "pairs": 8, "starts": 2, "held_out": 64, "progress": False}


@pytest.mark.slow
def test_it_finds_a_known_worst_case_within_the_norms():
    """Arm 0 loses most if it points away from θ, and another arm along it."""
    worst = ol.worst_case(Always(0), ol.LinearBandit(4, 3, theta_scale=2), 10, **SMALL)
    assert 39.5 < worst.regret <= 40.001
    assert worst.random_regret < 38
    np.testing.assert_allclose(np.linalg.norm(worst.environment.features, axis=1), 1, 1e-6)
    assert np.linalg.norm(worst.environment.theta) == pytest.approx(2, 1e-6)
    again = simulate(Always(0), worst.environment, 10, seeds=64)
    np.testing.assert_array_equal(again["regret"], worst.result["regret"])


@pytest.mark.slow
def test_against_another_policy_and_with_the_arms_held():
    environment = ol.LinearBandit(features=np.eye(3, 4))
    worst = ol.worst_case(Always(0), environment, 10, Always(2), over="theta", **SMALL)
    np.testing.assert_array_equal(worst.environment.features, np.eye(3, 4))
    assert worst.regret == pytest.approx(10 * 2**0.5, 0.01)


@pytest.mark.parametrize("source", ["positive", "cube", "gaussian"])
def test_a_point_stays_where_the_environment_draws(source):
    space = InstanceSpace(ol.LinearBandit(4, 3, features=source, theta=source), PARTS, 20, 0)
    np.testing.assert_allclose(space.nearest(space.random_points), space.random_points, atol=1e-9)
    moved = space.nearest(5 * np.random.default_rng(0).normal(size=(50, 16)))
    for new, drawn in zip(
        *(space.instances(x)[:2] for x in (moved, space.random_points)), strict=True
    ):
        assert np.linalg.norm(new, axis=-1).max() <= np.linalg.norm(drawn, axis=-1).max() + 1e-9
        assert new.min() >= {"positive": 0, "cube": -0.5}.get(source, -np.inf)


@pytest.mark.slow
def test_it_beats_the_worst_of_2000_random_instances():
    environment = ol.LinearBandit(3, 5, fixed_arms=True)
    worst = ol.worst_case(ol.LinTS(0.3), environment, 300, progress=False)
    random = simulate(ol.LinTS(0.3), environment, 300, instances=2000, seeds=32, record=1)
    # The largest of noisy means is too large, which only makes it harder to beat.
    assert worst.regret - 3 * worst.se > random["regret"].mean("seed").max()


@pytest.mark.parametrize(
    ("environment", "message"),
    [(ol.EndOfOptimism(), "must be a LinearBandit"), (ol.LinearBandit(change_after=[5]), "change")],
)
def test_an_environment_that_it_cannot_move_is_refused(environment, message):
    with pytest.raises(ol.SettingError, match=message):
        ol.worst_case(ol.LinUCB(), environment, 10)
