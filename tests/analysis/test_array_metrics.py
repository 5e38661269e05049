"""Metrics that are arrays or dicts, in results that are built by hand."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import onlinrel_jax as ol
from onlinrel_jax.cli.report import final_values
from onlinrel_jax.core.identity import identities, over_runs
from onlinrel_jax.core.result import AXES, DIMS, STOPPED_AFTER
from onlinrel_jax.search import picking
from onlinrel_jax.study.combine import combine
from onlinrel_jax.study.sweep import Axis
from tests.helpers import result_of

UNITS = 8  # Few enough for Student's interval.
both_modes = pytest.mark.parametrize("summary", [False, True])


def with_array(result, name, values, *axes):
    variable = xr.Variable((*DIMS, *axes), values, {AXES: " ".join(axes)} if axes else {})
    coords = {axis: np.arange(variable.sizes[axis]) for axis in axes}
    return result.assign({name: variable}).assign_coords(coords)


def made(arms=3, horizon=5, summary=False):
    """The array metrics come first, where code that looks at any one variable would meet them."""
    generator, shape = np.random.default_rng(arms), (2, UNITS, 2, horizon)
    sums = result_of(generator.normal(1, 1, shape).cumsum(3))
    pulls = generator.poisson(np.arange(1, arms + 1), (*shape, arms)).cumsum(3).astype(float)
    result = with_array(sums.drop_vars("regret"), "pulls", pulls, "arm")
    gram = generator.normal(size=(*shape, arms, 2))
    result = with_array(result, "fit.gram", gram, "arm", "feature")
    result = with_array(result, "fit.error", np.sort(generator.random(shape), 0)[::-1])
    result = result.assign(regret=sums["regret"], reward=-sums["regret"]).assign_attrs(
        policies=json.dumps({"A": {}, "B": {}}),
        metrics=json.dumps({"pulls": {"kind": "Pulls"}, "fit": {"kind": "Fit"}}),
        horizon=horizon,
        root_seed=0,
        arms=arms,
    )
    result = summarized(result) if summary else result
    stops = over_runs(xr.Variable((), np.inf), result)
    return result.assign_coords(identities(result) | {STOPPED_AFTER: stops})


def summarized(result):
    parts = {}
    for name, x in result.items():
        units, dims = x.values.mean(2), ("policy", *x.dims[3:])
        attrs = x.attrs | {"instances": UNITS, "seeds": 2}
        parts[f"{name}_final"] = x.variable.isel(round=-1)
        parts[f"{name}_mean"] = dims, units.mean(1), attrs
        parts[f"{name}_sd"] = dims, units.std(1, ddof=1), attrs
        parts[f"{name}_skew"] = dims, stats.skew(units, 1), attrs
    return xr.Dataset(parts, result.coords, result.attrs)


def studied(setting, values, cells):
    requests = [
        SimpleNamespace(horizon=x.attrs["horizon"], rounds=x["round"].to_numpy) for x in cells
    ]
    axes = [Axis("", setting, values)]
    return combine(SimpleNamespace(axes=axes, requests=requests, policy_coordinates={}), cells)


def over_arms(summary=False):
    return studied("arms", [3, 4, 2], [made(arms, summary=summary) for arms in (3, 4, 2)])


def titles(axes):
    return [ax.get_title() for ax in axes]


@both_modes
def test_each_element_has_its_band_and_its_row(summary):
    result, units = made(summary=summary), made()["fit.gram"].values.mean(2)
    mean, error = units.mean(1), units.std(1, ddof=1) / UNITS**0.5
    band = ol.band(result, metric="fit.gram")
    assert band["mean"].dims == ("policy", "arm", "feature", "round")
    high = mean + stats.t.ppf(0.975, UNITS - 1) * error
    np.testing.assert_allclose(band["high"], np.moveaxis(high, 1, -1))
    for round, place in [(None, -1), (2, 1)]:
        table = ol.summarize(result, metric="fit.gram", round=round)
        assert table.index.names == ["policy", "arm", "feature"]
        np.testing.assert_allclose(table["mean"], mean[:, place].ravel())
        np.testing.assert_allclose(table["se"], error[:, place].ravel())
    assert "policy arm" in final_values(result, metric="pulls")


@pytest.mark.parametrize("kind", ["pointwise", "simultaneous", "quantile"])
def test_a_selected_element_has_the_band_that_it_had(kind):
    whole, one = (ol.band(x, kind=kind, metric="pulls") for x in (made(), made().sel(arm=2)))
    xr.testing.assert_allclose(whole.sel(arm=2), one)


@both_modes
def test_the_correction_counts_every_element(summary):
    table = ol.compare(made(summary=summary), metric="pulls", correction="bonferroni")
    test = stats.ttest_rel(*made()["pulls"].values[:, :, :, -1].mean(2))
    assert table["arm"].tolist() == [0, 1, 2]
    np.testing.assert_allclose(table["p_adjusted"], np.minimum(3 * test.pvalue, 1))
    np.testing.assert_allclose(table["low"], test.confidence_interval(1 - 0.05 / 3).low)


@both_modes
def test_arrays_change_nothing_about_regret(summary):
    for result in made(summary=summary), over_arms(summary):
        plain = result.drop_dims("arm")
        assert not {"arm", "feature"} & {*result[STOPPED_AFTER].dims, *result["id_of_policy"].dims}
        xr.testing.assert_identical(ol.band(result), ol.band(plain))
        for table in ol.summarize, ol.compare, lambda x: ol.paper_table(x).cells:
            pd.testing.assert_frame_equal(table(result), table(plain))
            pd.testing.assert_frame_equal(table(result.sel(arm=1)), table(plain))
        assert np.size(ol.plot_regret(result)) == result.sizes.get("arms", 1)
        with pytest.raises(ol.SettingError, match="swept setting cannot be 'arm'"):
            ol.plot_sweep(result, "arm")


def test_an_axis_is_no_setting_of_a_policy():
    result = made()
    result = with_array(result, "policy_w", result["pulls"].values, "policy_w_dim_0")
    for own in result, result.sel(policy_w_dim_0=1):
        assert len(ol.plot_sweep(own, "arm", metric="pulls").axes) == 1


def test_a_run_that_stopped_has_no_value_in_any_element():
    result = made()
    result = result.assign_coords({STOPPED_AFTER: result[STOPPED_AFTER].copy()})
    result[STOPPED_AFTER].values[0, 0, 0] = 2
    table = ol.summarize(result, metric="pulls")
    assert table["stopped"].tolist() == [1, 1, 1, 0, 0, 0]
    assert table["mean"].isna().tolist() == [True] * 3 + [False] * 3


def test_figures_and_the_table_show_each_element():
    result, names = made(), ["arm=0", "arm=1", "arm=2"]
    means = result["pulls"].values.mean((1, 2))
    axes = ol.plot_regret(result, metric="pulls")
    assert titles(axes) == names
    np.testing.assert_allclose(axes[2].lines[1].get_ydata(), means[1, :, 2])
    for plot in ol.plot_distribution, ol.plot_differences:
        assert titles(plot(result, metric="pulls").axes) == names
    (ax,) = ol.plot_sweep(result, "arm", metric="pulls").axes
    np.testing.assert_allclose(ax.lines[0].get_ydata(), means[0, -1])
    image = ol.plot_heatmap(result, "feature", "arm", metric="fit.gram").axes[0].images[0]
    np.testing.assert_allclose(image.get_array(), result["fit.gram"][0, :, :, -1].mean(DIMS[1:3]))
    cells = ol.paper_table(result, metric="pulls").cells
    assert cells["problem"].unique().tolist() == names
    np.testing.assert_allclose(cells["mean"], means[:, -1].T.ravel())


@pytest.mark.parametrize("plot", [ol.plot_regret, ol.plot_distribution, ol.plot_differences])
def test_too_many_elements_are_refused_with_the_cure(plot):
    with pytest.raises(ol.SettingError, match=r"49 panels.*\.sel\(\)"):
        plot(made(49), metric="pulls")


@both_modes
@pytest.mark.parametrize("analysis", [ol.band, ol.compare, ol.plot_regret, ol.paper_table])
def test_a_dict_s_label_is_answered_with_its_members(analysis, summary):
    with pytest.raises(ol.SettingError, match=r"one of fit\.gram, fit\.error$"):
        analysis(made(summary=summary), metric="fit")


@pytest.mark.parametrize("name", ["arm", "arm.0", "arm.first"])
def test_choices_are_not_averaged(name):
    result = with_array(made().drop_dims("arm"), name, np.ones((2, UNITS, 2, 5, 2), int), "slot")
    for metric in name, "arm":
        with pytest.raises(ol.SettingError, match="metric cannot be"):
            ol.band(result, metric=metric)


@both_modes
def test_files_and_joins_keep_the_elements(tmp_path, summary):
    result = made(summary=summary)
    ol.save(result, tmp_path / "result.nc")
    xr.testing.assert_identical(ol.load(tmp_path / "result.nc"), result)
    options = {"data_vars": "all", "coords": "different", "compat": "equals", "join": "outer"}
    expected = ol.compare(result, metric="pulls")
    for dim in "policy", "instance":
        parts = [result.isel({dim: x}) for x in (slice(1), slice(1, None))]
        joined = xr.concat(parts, dim, **options)
        pd.testing.assert_frame_equal(ol.compare(joined, metric="pulls"), expected)
    joined = xr.concat([made(2, summary=summary), result], "problem", **options)
    assert len(ol.summarize(joined)) == 4
    assert len(ol.paper_table(joined, metric="pulls").cells) == 2 * (2 + 3)


@both_modes
def test_a_sweep_pads_an_axis_whose_length_differs(summary):
    result = over_arms(summary)
    for arms in 3, 4, 2:
        cell, own = result.sel(arms=arms, drop=True), made(arms, summary=summary)
        xr.testing.assert_identical(
            cell.isel(arm=slice(arms)).drop_attrs(deep=False), own.drop_attrs(deep=False)
        )
        table = ol.summarize(result, metric="pulls").xs(arms, level="arms")
        pd.testing.assert_frame_equal(table, ol.summarize(own, metric="pulls"))
        assert cell.isel(arm=slice(arms, None))[next(iter(own))].isnull().all()
    table = ol.compare(result, metric="pulls", correction="bonferroni")
    test = stats.ttest_rel(*made(3)["pulls"].values[:, :, :, -1].mean(2))
    np.testing.assert_allclose(table["low"][:3], test.confidence_interval(1 - 0.05 / 9).low)
    np.testing.assert_allclose(table["p_adjusted"], np.minimum(9 * table["p_value"], 1))
    shown = [f"arms={arms}, arm={arm}" for arms in (3, 4, 2) for arm in range(arms)]
    assert titles(ol.plot_regret(result, metric="pulls")) == shown
    assert titles(ol.plot_differences(result, metric="pulls").axes) == shown


@both_modes
def test_each_swept_horizon_gives_its_own_last_round(summary):
    cells = [made(horizon=horizon, summary=summary) for horizon in (3, 5)]
    table = ol.summarize(studied("horizon", [3, 5], cells), metric="pulls")
    for horizon in 3, 5:
        expected = made(horizon=horizon)["pulls"].values[:, :, :, -1].mean((1, 2))
        np.testing.assert_allclose(table.xs(horizon, level="horizon")["mean"], expected.ravel())


def test_a_sweep_pads_choices_with_no_arm_and_counts_with_nan():
    def cell(size):
        ones = np.ones((2, UNITS, 2, size, size), np.int32)
        result = with_array(made(horizon=size), "arm.0", ones, "slot")
        return with_array(result, "counts", ones, "slot")

    for sizes in [2, 3], [3, 2]:
        short = studied("horizon", sizes, [cell(x) for x in sizes]).sel(horizon=2)
        assert short["arm.0"].dtype == np.int32
        for name, gap in [("arm.0", -1), ("counts", np.nan)]:
            np.testing.assert_equal(short[name][0, 0, 0].values, [[1, 1, gap]] * 2 + [[gap] * 3])


def test_a_variable_that_some_cells_lack_is_nan_there():
    cells = [made(), made().assign(realized_regret=made()["regret"])]
    assert studied("k", [0, 1], cells)["realized_regret"].sel(k=0).isnull().all()


def test_an_axis_cannot_have_the_name_of_a_swept_setting():
    with pytest.raises(ol.SettingError, match="'feature' is swept, and is a metric's axis"):
        studied("feature", [0, 1], [made(), made()])


@both_modes
def test_only_one_number_can_pick_a_setting(summary):
    trials, families = made(summary=summary), {"F": ["A", "B"]}
    picking.check_metric("fit.error", ["regret", "fit"])
    with pytest.raises(ol.SettingError, match="metric cannot be 'fitted'"):
        picking.check_metric("fitted", ["regret", "fit"])
    assert picking.winners(trials, families, "fit.error", None) == {"F": "B"}
    with pytest.raises(ol.SettingError, match="'pulls' is an array over arm"):
        picking.winners(trials, families, "pulls", None)


def test_regret_that_falls_below_zero_stays_in_sight():
    result = result_of(np.array([[1, 2, 300], [1, -2, -3]])[:, None, None] * np.ones((2, 2, 1, 1)))
    (ax,) = ol.plot_regret({"": result})
    assert ax.get_yscale() == "linear"
    ax = ol.plot_regret(result, baseline="B", ratio=True)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [1, -1, -100])


@pytest.mark.slow
def test_a_report_has_files_for_each_array_and_member(tmp_path):
    names = {path.name for path in ol.report(tmp_path, made(2))}
    assert {"pulls.sweep-arm.png", "fit.gram.heatmap.png", "fit.error.summary.csv"} <= names
    assert not {"sweep-arm.png", "heatmap.png", "fit.error.sweep-arm.png"} & names
    assert [len(pd.read_csv(tmp_path / x)) for x in ("summary.csv", "pulls.summary.csv")] == [2, 4]
