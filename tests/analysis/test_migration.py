"""Results of format 1 that lack what is kept today. Those in stored/ are of `play` in 7b01694."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import ROOT, simulate

RELEASE, STORED = ROOT / "tests/released/acca00c", Path(__file__).with_name("stored")
STOPS = [7, 9, 20, 7, 10, 22]


def play(**options):
    stopper = ol.UntilCertain(ol.Composed(ol.LinUCB(), ol.Epsilon(1)), tolerance=0.5)
    policies = {"stopper": stopper, "Uniform": ol.Uniform()}
    arms = ol.LinearBandit(2, 3, fixed_arms=True)
    return simulate(policies, arms, 60, **{"instances": 6, "record": 6} | options)


@pytest.mark.parametrize(
    "path", [*STORED.glob("*.nc"), *RELEASE.glob("*.nc")], ids=lambda x: x.name
)
def test_all_that_was_stored_is_kept_and_a_second_load_adds_nothing(path, tmp_path):
    result, stored = ol.load(path), xr.load_dataset(path, engine="h5netcdf")
    assert all(result[name].variable.equals(x) for name, x in stored.variables.items())
    ol.save(result, tmp_path / "again.nc")
    xr.testing.assert_identical(ol.load(tmp_path / "again.nc"), result)


@pytest.mark.parametrize("name", ["stopped", "stopped_summary", "stopped_timed"])
def test_a_stopped_policy_is_not_ranked(name):
    result = ol.load(STORED / f"{name}.nc")
    assert ol.paper_table(result).cells["bold"].tolist() == [False, True]
    assert (result["stopped_after"].sel(policy="stopper", seed=0) <= STOPS).all()
    assert np.isinf(result["stopped_after"].sel(policy="Uniform")).all()


def test_a_recorded_stopping_time_is_used_and_a_recommendation_stands():
    result = ol.load(STORED / "stopped_timed.nc")
    assert result["stopped_after"].values[0, :, 0].tolist() == STOPS
    assert ol.summarize(result, metric="error")["mean"].notnull().all()


def test_a_users_own_policy_is_seen_to_have_stopped(tmp_path):
    stored = xr.load_dataset(STORED / "stopped.nc", engine="h5netcdf")
    stored.attrs["policies"] = stored.attrs["policies"].replace("UntilCertain", "Mine")
    ol.save(stored, tmp_path / "mine.nc")
    assert ol.summarize(ol.load(tmp_path / "mine.nc"))["stopped"].tolist() == [6, 0]


@pytest.mark.slow
def test_stored_states_of_a_policy_that_stops_go_on():
    resumed = play(resume=ol.load(STORED / "stopped_states.nc"))
    xr.testing.assert_allclose(
        resumed.reset_coords(drop=True), play().reset_coords(drop=True), 1e-5
    )
    assert ol.summarize(resumed)["stopped"].tolist() == [6, 0]


@pytest.mark.slow
def test_a_stored_result_joins_more_of_its_experiment_and_no_other():
    old = ol.load(RELEASE / "plain.nc")[["regret"]]

    def joined(environment):
        options = {"instances": [3, 4], "seeds": 2, "record": 3}
        new = simulate([ol.OnLinRel(), ol.LinUCB()], environment, 30, **options)
        return xr.concat([old, new[["regret"]]], "instance")

    assert ol.compare(joined(ol.LinearBandit(2, 3)))["instances"].item() == 5
    with pytest.raises(ol.SettingError, match="different environments"):
        ol.summarize(joined(ol.LinearBandit(2, 3, noise_sd=1)))


def test_the_cells_of_a_stored_study_are_told_apart():
    study = ol.load(RELEASE / "study.nc").sel(horizon=30, drop=True)
    cells = [study.isel(policy=[x], noise_sd=x, drop=True)[["regret"]] for x in (0, 1)]
    with pytest.raises(ol.SettingError, match="different environments"):
        ol.compare(
            xr.concat([x.drop_vars("environment", errors="ignore") for x in cells], "policy")
        )


def test_a_stored_summary_has_the_skew_of_its_final_values():
    summary, plain = (ol.load(RELEASE / f"{name}.nc") for name in ("summary", "plain"))
    skew = plain["regret"].sel(round=30).mean("seed").to_pandas().skew(axis=1)
    np.testing.assert_allclose(summary["regret_skew"].sel(round=10) * 6**0.5, skew, 1e-5)


def test_a_selection_from_a_stored_replay_keeps_its_error():
    old = ol.load(RELEASE / "log.nc")
    one = old.isel(instance=[0, 1], seed=0)
    spread = one["reward"].sel(round=30).std("instance", ddof=1) / 2**0.5
    expected = np.hypot(spread, old["log_error"].sel(round=30)).to_series()
    pd.testing.assert_series_equal(
        ol.summarize(one, metric="reward")["se"], expected, check_names=False
    )
