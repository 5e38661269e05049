"""A sweep gives what `simulate` gives for each of its cells, and the analysis works across them."""

import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import simulate

pytestmark = pytest.mark.xdist_group("sweep")

SWEEP = {
    "environment.noise_sd": [0.5, 0.1, 0],
    "horizon": [20, 1e1],
    "policies.LinUCB.alpha": [0.1, 2],
}


def alone(noise_sd, horizon, **settings):
    policies = ol.grid(ol.LinUCB, alpha=[0.1, 2])
    environment = ol.LinearBandit(2, 3, noise_sd=noise_sd)
    return simulate(
        policies, environment, horizon, instances=21, seeds=2, record=4, tile=4, **settings
    )


@pytest.mark.slow
def test_each_cell_is_its_own_simulation(run, tmp_path):
    result = run(sweep=SWEEP, instances=21, seeds=2, traces=["arm"])
    xr.testing.assert_identical(result, ol.load(tmp_path / "out/result.nc"))
    assert result["regret"].dims == ("policy", "noise_sd", "horizon", "instance", "seed", "round")
    assert result["policy_alpha"].values.tolist() == [0.1, 2]
    for noise_sd, horizon in [(0.5, 10), (0.1, 20), (0, 10)]:
        cell, expected = (
            result.sel(noise_sd=noise_sd, horizon=horizon),
            alone(noise_sd, horizon, traces="arm"),
        )
        own = cell.sel(round=expected["round"]).reset_coords(drop=True)
        xr.testing.assert_equal(own, expected.reset_coords(drop=True))
        assert all(
            cell[name].variable.equals(x.variable)
            for name, x in expected.coords.items()
            if name != "round"
        )
        others = cell.drop_sel(round=expected["round"])
        assert others["regret"].isnull().all()
        assert (others["arm"] == -1).all()
        assert json.loads(cell["environment"].item())["noise_sd"] == noise_sd


@pytest.mark.parametrize(
    ("summary", "kind"),
    [(False, "pointwise"), (False, "simultaneous"), (False, "quantile"), (True, "pointwise")],
)
@pytest.mark.slow
def test_the_analysis_works_across_cells(run, summary, kind):
    result = run(sweep=SWEEP, instances=21, seeds=2, summary=summary)
    table, pairs = ol.summarize(result, kind=kind), ol.compare(result, correction="none")
    for horizon in (10, 20):
        expected, place = alone(0.1, horizon), {"noise_sd": 0.1, "horizon": horizon}
        for got in (
            table.xs((0.1, horizon), level=list(place)),
            ol.summarize(result.sel(place), kind=kind),
        ):
            pd.testing.assert_frame_equal(got, ol.summarize(expected, kind=kind))
        own = pairs.query(f"noise_sd == 0.1 and horizon == {horizon}").drop(columns=list(place))
        pd.testing.assert_frame_equal(
            own.reset_index(drop=True), ol.compare(expected, correction="none")
        )
        bands = ol.band(result, kind=kind).sel(place).dropna("round").reset_coords(drop=True)
        xr.testing.assert_allclose(bands, ol.band(expected, kind=kind))
    assert ol.plot_regret(result, kind=kind).shape == (6,)


@pytest.mark.slow
def test_values_that_only_change_numbers_share_one_compilation(run, compilations):
    sweep = {"environment.noise_sd": [0.1, 0.2], "root_seed": [0, 1], "policies.A.ridge": [1, 2, 3]}
    result = run(sweep=sweep, policies={"A": {"kind": ol.LinUCB}}, environment={"dim": 3})
    assert {x["fun_name"] for x in compilations} >= {"start", "advance"}
    assert len({x["fun_name"] for x in compilations}) == len(compilations)
    assert len(compilations) <= 3  # The instances' program may be known already.
    assert len(np.unique(result["regret"].sum(("instance", "seed", "round")))) == 12


@pytest.mark.slow
def test_words_flags_arrays_and_functions_can_be_swept(run, tmp_path):
    sweep = {
        "environment.fixed_arms": [False, True],
        "environment.theta": ["cube", [1, 0]],
        "policies.LinUCB.alpha": [1, {"function": "jax.numpy:log"}],
    }
    run(sweep=sweep)
    result = ol.load(tmp_path / "out/result.nc")
    assert result["theta"].values.tolist() == ["cube", "[1, 0]"]
    environment = ol.LinearBandit(2, 3, theta=[1, 0], fixed_arms=True)
    expected = simulate(ol.LinUCB(jnp.log), environment, 20, instances=3, seeds=5, record=4, tile=4)
    cell = result.sel(policy="LinUCB(alpha=jax.numpy:log)", fixed_arms=True, theta="[1, 0]")
    np.testing.assert_allclose(cell["regret"], expected["regret"][0], atol=1e-5)
    assert {"sweep-theta.png", "heatmap.pdf"} <= {path.name for path in ol.report(tmp_path / "out")}
