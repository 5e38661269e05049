import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import assert_within_errors, result_of, simulate


def covers(bands, truth):
    return ((bands["low"] <= truth) & (truth <= bands["high"])).values


def repeated(curves):
    """Independent experiments, side by side as if they were policies."""
    return result_of(curves, labels=[str(index) for index in range(len(curves))])


@pytest.mark.parametrize("shape", [(1, 5, 1, 1), (1, 1, 5, 1)])
def test_five_runs_get_students_band(shape):
    bands = ol.band(result_of(np.reshape([0, 10, 20, 30, 40], shape)))
    assert bands["mean"].dims == ("policy", "round")
    expected = [20, 20 - 19.63, 20 + 19.63]
    assert [bands[name].item() for name in bands] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("kind", ["pointwise", "simultaneous", "quantile"])
def test_one_run_has_a_curve_and_no_band(kind):
    bands = ol.band(result_of([[[[1, 2]]]]), kind=kind)
    assert bands["mean"].values.tolist() == [[1, 2]]
    assert np.isnan([bands["low"], bands["high"]]).all()
    assert bands.attrs["description"] == "no band; 1 run"


def test_the_instance_is_the_unit():
    generator = np.random.default_rng(0)
    runs = generator.normal(size=(4000, 5, 1, 1)) + 0.1 * generator.normal(size=(4000, 5, 20, 1))
    assert_within_errors(covers(ol.band(repeated(runs)), 0), 0.95)
    pooled = runs.reshape(4000, 1, 100, 1)
    assert covers(ol.band(repeated(pooled)), 0).mean() < 0.35


def random_walks(experiments, instances):
    generator = np.random.default_rng(instances)
    shared = generator.normal(size=(experiments, instances, 1, 30))
    return repeated((shared + generator.normal(size=(experiments, instances, 3, 30))).cumsum(-1))


@pytest.mark.parametrize("instances", [20, 100])
@pytest.mark.slow
def test_a_simultaneous_band_covers_the_whole_curve(instances):
    result = random_walks(1500, instances)
    bands = ol.band(result, 0.9, kind="simultaneous")
    assert covers(bands, 0).all(1).mean() >= 0.9 - 4 * (0.9 * 0.1 / 1500) ** 0.5
    # These walks have no skew, so the band is exact without the side that allows for it.
    half = np.minimum(bands["high"] - bands["mean"], bands["mean"] - bands["low"])
    assert_within_errors((abs(bands["mean"]) <= half).all("round"), 0.9)
    assert covers(ol.band(result, 0.9), 0).all(1).mean() < 0.65


def test_a_simultaneous_band_of_few_units_errs_on_the_safe_side():
    bands = ol.band(random_walks(1500, 5), 0.9, kind="simultaneous")
    assert covers(bands, 0).all(1).mean() >= 0.9


@pytest.mark.slow
def test_bands_cover_real_regret_curves():
    result = simulate(ol.LinUCB(), ol.LinearBandit(), 200, instances=128 * 300, record=20)
    regret = result["regret"].values
    experiments, truth = repeated(regret.reshape(300, 128, 1, 20)), regret.mean((0, 1, 2))
    assert_within_errors(covers(ol.band(experiments), truth).mean(1), 0.95)
    assert_within_errors(covers(ol.band(experiments, kind="simultaneous"), truth).all(1), 0.95)


def test_a_quantile_band_holds_a_new_run():
    generator = np.random.default_rng(1)
    runs = generator.normal(size=(2000, 201, 1, 1)) + generator.exponential(size=(2000, 201, 4, 1))
    bands = ol.band(repeated(runs[:, 1:]), 0.8, kind="quantile")
    assert_within_errors(covers(bands, runs[:, 0, 0]), 0.8)


@pytest.mark.parametrize("kind", ["pointwise", "simultaneous", "quantile"])
def test_runs_that_agree_have_a_band_of_no_width(kind):
    bands = ol.band(result_of(np.ones((1, 30, 1, 4))), kind=kind)
    assert (bands.to_dataarray() == 1).all()


def test_a_selection_is_a_result_too():
    result = result_of(np.random.default_rng(2).normal(size=(2, 3, 4, 5)))
    one = ol.band(result.sel(policy="B", instance=1))
    xr.testing.assert_identical(one, ol.band(result.sel(policy=["B"], instance=[1])))
    assert one.attrs["unit"] == "seed"


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"level": 95}, "level"), ({"kind": "simul"}, "kind"), ({"metric": "regrets"}, "'regret'")],
)
def test_a_bad_argument_is_named(settings, message):
    with pytest.raises(ol.SettingError, match=message):
        ol.band(result_of(np.ones((1, 2, 1, 1))), **settings)
