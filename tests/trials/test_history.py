import numpy as np
import pandas as pd
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import Stateless, drawn_rounds, simulate
from tests.trials.arms import assert_calibrated, coins

DESIGNS, COINS = {"Floor": ol.Floor(ol.BetaTS()), "Uniform": ol.Uniform()}, coins(0.3, 0.5)
MASKED = ol.LinearBandit(2, 3, availability=0.7)


@pytest.fixture(scope="module")
def runs():
    return simulate(DESIGNS, COINS, 300, instances=2, seeds=5, history=True)


def test_it_holds_every_round_and_fixed_features_once(runs):
    assert runs["round"].values.tolist() == list(range(1, 301))
    np.testing.assert_array_equal(runs["paid"].cumsum("round"), runs["reward"])
    np.testing.assert_allclose(0.2 * (runs["arm"] == 0).cumsum("round"), runs["regret"], 1e-5)
    assert runs["probabilities"].dims == (*runs["arm"].dims, "of_arm")
    assert runs["features"].dims == ("policy", "instance", "seed", "of_arm", "feature")
    assert (runs["features"] == np.eye(2)).all()


def test_it_survives_saving(runs, tmp_path):
    ol.save(runs, tmp_path / "runs.nc")
    xr.testing.assert_identical(loaded := ol.load(tmp_path / "runs.nc"), runs)
    xr.testing.assert_identical(ol.estimate_arms(loaded), ol.estimate_arms(runs))
    assert ol.summarize(loaded)["runs"].tolist() == [10, 10]


def test_it_survives_resuming(runs):
    options = {"instances": 2, "seeds": 5, "history": True, "keep_states": True}
    part = simulate(DESIGNS, COINS, 300, until=70, **options)
    xr.testing.assert_equal(simulate(DESIGNS, COINS, 300, resume=part), runs)


def test_a_study_keeps_it(runs, tmp_path):
    arms = {"features": np.eye(2).tolist(), "theta": [0.3, 0.5], "noise": "bernoulli"}
    policies = {"Floor": {"policy": {"kind": "BetaTS"}}, "Uniform": {}}
    settings = {"horizon": 300, "instances": 2, "seeds": 5, "history": True, "policies": policies}
    settings |= {"environment": arms, "sweep": {"environment.theta_scale": [1, 1.5]}}
    found = ol.estimate_arms(result := ol.Study(settings).run(tmp_path, progress=False))
    xr.testing.assert_equal(
        result["features"].isel(theta_scale=1).variable, runs["features"].variable
    )
    assert found["low"].dims == ("policy", "theta_scale", "instance", "seed", "arm")
    np.testing.assert_allclose(found["low"].sel(theta_scale=1), ol.estimate_arms(runs)["low"])


def test_its_size_is_stated_first_and_one_that_cannot_fit_is_refused(runs, capsys, compilations):
    ol.simulate(DESIGNS, COINS, 300, instances=2, seeds=5, history=True)
    size = sum(x.nbytes for x in runs.values() if "round" in x.dims)
    assert capsys.readouterr().err.startswith(
        f"With its history, the result will take {size / 1e3} kB"
    )
    compilations.clear()
    with pytest.raises(ol.SettingError, match=r"rounds of history need [\d.]+ TB"):
        simulate(DESIGNS, COINS, 10**5, seeds=10**6, history=True)
    assert compilations == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"record": 10}, "leave record out"),
        ({"summary": True}, "summary"),
        ({"metrics": {"paid": "switches"}}, "uses the name 'paid'"),
        ({"history": "yes"}, "true or false"),
        ({"environment": ol.Cascade()}, "one arm a round"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ol.SettingError, match=cause):
        simulate(ol.Uniform(), **{"environment": COINS, "horizon": 50, "history": True} | options)


@pytest.mark.slow
def test_it_changes_no_run_and_keeps_fresh_features_and_offers():
    options = {"seeds": 400, "dtype": "float64"}
    runs = simulate(ol.LinTS(), MASKED, 40, history=True, traces=["probability"], **options)
    plain = simulate(ol.LinTS(), MASKED, 40, traces=["arm"], **options)
    xr.testing.assert_equal(runs["arm"], plain["arm"])
    assert_calibrated(runs)
    chosen = runs["probabilities"].isel(of_arm=runs["arm"].drop_vars("round"))
    np.testing.assert_array_equal(chosen, runs["probability"])
    drawn, run = drawn_rounds(MASKED, 0, 3, 40), runs.isel(policy=0, instance=0, seed=3)
    np.testing.assert_allclose(run["features"], drawn.features, atol=1e-6)
    np.testing.assert_array_equal(run["available"], drawn.available)
    log = ol.LoggedBandit.from_frame(ol.export_log(run))
    np.testing.assert_array_equal(log.offered, drawn.available)
    np.testing.assert_array_equal(
        log.features_of(np.arange(40)), run["features"] * run["available"]
    )


@pytest.mark.slow
def test_a_run_that_has_stopped_has_no_more_rounds():
    policy = ol.UntilCertain(ol.Composed(ol.LinUCB(), ol.Epsilon(1)))
    runs = simulate(policy, coins(0.1, 0.9), 100, seeds=8, history=True)
    lengths = runs["stopped_after"].values.ravel()
    assert (runs["arm"] >= 0).sum("round").values.ravel().tolist() == lengths.tolist()
    assert len(ol.export_log(runs)) == lengths.sum() < 400
    with pytest.raises(ol.SettingError, match=r"stopped early.*'anytime'"):
        ol.estimate_arms(runs)
    means = runs["paid"].where(runs["arm"] == 1).mean("round")
    np.testing.assert_allclose(
        ol.estimate_arms(runs, "anytime")["estimate"].sel(arm=1), means, 1e-6
    )


def test_many_runs_are_exported_at_once_and_read_back(runs):
    frame = ol.export_log(runs)
    assert [*frame][:7] == ["policy", "instance", "seed", "round", "arm", "reward", "propensity"]
    assert len(frame) == 2 * 2 * 5 * 300
    shuffled = ol.estimate_arms(frame.sample(frac=1, random_state=0))
    expected = ol.estimate_arms(runs)
    xr.testing.assert_allclose(shuffled.sel(expected.coords), expected, atol=1e-6)


@pytest.mark.slow
def test_exporting_plays_the_same_runs(runs):
    many = ol.export_log(DESIGNS["Floor"], COINS, 300, instances=2, seeds=5)
    pd.testing.assert_frame_equal(many, ol.export_log(runs.sel(policy="Floor")))
    one = ol.export_log(DESIGNS["Floor"], COINS, 300, instance=1, seed=3)
    own = many.query("instance == 1 and seed == 3").reset_index(drop=True)
    pd.testing.assert_frame_equal(one, own[one.columns])


@pytest.mark.slow
def test_a_stated_propensity_is_exported_as_it_is():
    class Leaning(Stateless):
        def select(self, state, offer, key):
            arm = (ol.random.uniform(key) < 0.25).astype(int)
            return ol.Choice(arm, 0.75 - 0.5 * arm)

    frame = ol.export_log(Leaning(), COINS, 50)
    assert (frame["propensity"] == 0.75 - 0.5 * frame["arm"]).all()
    assert "probability_0" not in frame


@pytest.mark.slow
def test_an_export_refuses_means_that_float32_cannot_tell_apart():
    arms = ol.LinearBandit(features=np.eye(2), theta=[1e6, 1e6 + 0.1])
    with pytest.raises(ol.SettingError, match="float64"):
        ol.export_log(ol.Uniform(), arms, 50)
