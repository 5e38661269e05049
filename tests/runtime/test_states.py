import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import drawn_rounds, simulate

ARMS = ol.LinearBandit(2, 3)
PAIR = {"a/b": ol.LinUCB(), "LinTS": ol.LinTS()}
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(400, 2)), RANDOM.integers(2, size=400)


@pytest.mark.parametrize(
    ("policies", "environment"),
    [
        (PAIR, ol.LinearBandit(2, 3, delay=4, batch=3)),
        (PAIR, ol.Tiring(ARMS)),
        (PAIR, ol.LoggedBandit(Y, X[:, 0], features=X, uniform=True)),
    ],
    ids=["delay", "reactive", "log"],
)
@pytest.mark.filterwarnings("ignore::onlinrel_jax.PolicyWarning")
@pytest.mark.slow
def test_a_resumed_simulation_equals_an_unbroken_one(policies, environment, tmp_path):
    options = {"instances": 2, "seeds": 3, "root_seed": 7, "record": 5, "traces": "arm"}
    whole = simulate(policies, environment, 40, metrics="switches", **options)
    part = simulate(
        policies, environment, 40, metrics="switches", until=5, keep_states=True, **options
    )
    for until in (16, 21, None):
        ol.save(part, tmp_path / "part.nc")
        resume = ol.load(tmp_path / "part.nc")
        part = simulate(
            policies, environment, 40, resume=resume, until=until, keep_states=bool(until)
        )
    xr.testing.assert_equal(part, whole)
    assert part.attrs["warnings"] == whole.attrs["warnings"]


@pytest.fixture(scope="module")
def half():
    return simulate(
        PAIR, ARMS, 40, seeds=4, until=20, keep_states=True, traces="arm", dtype="float64"
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"horizon": 50}, "another horizon"),
        ({"root_seed": 1}, "another root_seed"),
        ({"policies": {"a/b": ol.LinUCB(2)}}, "another policy 'a/b'"),
        ({"environment": ol.LinearBandit(2, 3, noise_sd=1)}, "another environment"),
        ({"seeds": 5}, "must hold each seed"),
        ({"until": 20}, "nothing is left"),
        ({"summary": True, "traces": []}, "summary cannot"),
    ],
)
@pytest.mark.slow
def test_resuming_another_simulation_is_refused(half, changes, cause):
    with pytest.raises(ol.SettingError, match=cause):
        simulate(**{"policies": PAIR, "environment": ARMS, "horizon": 40} | changes, resume=half)


def past_of(half):
    drawn, arms = drawn_rounds(ARMS, 0, 2, 20), half["arm"].sel(policy="a/b", instance=0, seed=2)
    return drawn.features[range(20), arms.values], drawn.rewards[range(20), arms.values]


def test_a_saved_state_holds_the_ridge_estimate(half):
    z, rewards = past_of(half)
    saved = ol.saved_state(half, "a/b", seed=2)
    expected = np.linalg.solve(np.eye(2) + z.T @ z, z.T @ rewards)
    np.testing.assert_allclose(saved.arrays["fit.theta"], expected)
    assert saved.rounds == 20


@pytest.mark.slow
def test_a_warm_start_from_a_state_is_that_from_its_rounds_under_the_new_settings(half):
    (z, rewards), policy = past_of(half), ol.LinUCB(alpha=lambda t: 20 / t, ridge=5)
    starts = {
        "state": ol.WarmStart(policy, ol.saved_state(half, "a/b", seed=2)),
        "rounds": ol.WarmStart(policy, features=z, rewards=rewards),
    }
    result = simulate(starts, ARMS, 10, traces=["width", "arm"], dtype="float64").squeeze()
    np.testing.assert_allclose(*result["width"])
    first = drawn_rounds(ARMS, 0, 0, 1).features[0, result["arm"][0, 0]]
    spread = np.sqrt(first @ np.linalg.solve(5 * np.eye(2) + z.T @ z, first))
    assert result["width"][0, 0] == pytest.approx(20 / 21 * spread)
