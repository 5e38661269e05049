"""Metrics that read arrays and dicts."""

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import Always, Gap, simulate


class Pulls(ol.SumMetric):
    axes = ("item",)

    def gain(self, step):
        return jnp.arange(len(step.offer.available)) == step.choice.arm


class Fit(ol.Metric):
    def init(self, problem):
        return {"theta": jnp.zeros(problem.dim), "rounds": 0}

    def update(self, state, step):
        return {"theta": step.next_state.fit.theta, "rounds": step.round}


PLAY = ol.grid(ol.LinUCB, alpha=[0.1, 2]), ol.LinearBandit(2, 3), 12
OPTIONS = {"instances": 3, "seeds": 2, "metrics": {"pulls": Pulls(), "fit": Fit()}}


@pytest.fixture(scope="module")
def result():
    return simulate(*PLAY, traces="arm", keep_states=True, **OPTIONS)


def test_each_axis_is_a_dimension_and_each_key_a_variable(result):
    played = (result["arm"] == result["item"]).cumsum("round").transpose(..., "item")
    np.testing.assert_array_equal(result["pulls"], played)
    assert result["fit.theta"].dims == (*result["regret"].dims, "fit.theta_dim_0")
    assert (result["fit.rounds"] == result["round"]).all()
    learnt = ol.saved_state(result, "LinUCB(alpha=2)", 1, 1).arrays["fit.theta"]
    np.testing.assert_array_equal(result["fit.theta"][1, 1, 1, -1], learnt)
    table = ol.summarize(result, metric="pulls")
    np.testing.assert_allclose(
        table["mean"], played[:, :, :, -1].mean(["instance", "seed"]).values.ravel()
    )


def test_they_resume_from_a_file(result, tmp_path):
    ol.save(simulate(*PLAY, traces="arm", keep_states=True, until=5, **OPTIONS), tmp_path / "a.nc")
    whole = simulate(*PLAY, resume=ol.load(tmp_path / "a.nc"), keep_states=True, **OPTIONS)
    xr.testing.assert_equal(whole, result)


def test_a_summary_has_the_same_bands(result):
    summary = simulate(*PLAY, summary=True, **OPTIONS)
    for name in ("pulls", "fit.theta"):
        xr.testing.assert_allclose(
            *(ol.band(x, metric=name).drop_attrs() for x in (summary, result))
        )


@pytest.mark.slow
def test_a_study_sweeps_the_size_of_an_axis(tmp_path):
    settings = {
        "policies": {"LinUCB": {}},
        "horizon": 12,
        "seeds": 2,
        "metrics": {"pulls": {"kind": Pulls}},
    }
    study = ol.Study(settings | {"sweep": {"environment.arms": [2, 3]}})
    study.run(tmp_path, progress=False)
    again = study.run(tmp_path, progress=False)
    assert again.attrs["new_runs"] == 0
    assert (again["pulls"].sum("item") == again["round"]).all()
    assert again["pulls"].isel(item=2).isnull().any(
        ["policy", "instance", "seed", "round"]
    ).values.tolist() == [1, 0]


def test_a_replay_blanks_them_after_its_end():
    log = ol.LoggedBandit([0, 1] * 5, [0, 1] * 5, uniform=True)
    with pytest.warns(UserWarning, match="ran out"):
        result = simulate(ol.Uniform(), log, 12, metrics={"pulls": Pulls()}).squeeze(drop=True)
    totals = result["pulls"].sum("item", skipna=False)
    xr.testing.assert_equal(totals.notnull(), result["round"] <= result["accepted"])


@pytest.mark.parametrize("axis", ["arm", "round", "mean", "two words"])
def test_an_axis_cannot_take_a_name_that_is_in_use(axis):
    metric = type("Named", (Pulls,), {"axes": (axis,)})()
    with pytest.raises(ol.SettingError, match=f"cannot have an axis '{axis}'"):
        simulate(Always(), Gap(), 2, traces="arm", metrics={"pulls": metric})
