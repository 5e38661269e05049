import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import onlinrel_jax as ol
from onlinrel_jax.runtime import simulation
from onlinrel_jax.runtime.summary import Moments
from tests.helpers import simulate

pytestmark = pytest.mark.xdist_group("summary")


def both(instances, seeds):
    arguments = [ol.LinUCB(), ol.Uniform()], ol.LinearBandit(2, 3), 20
    settings = {"instances": instances, "seeds": seeds, "record": 4, "tile": 4}
    return [simulate(*arguments, summary=summary, **settings) for summary in (True, False)]


@pytest.mark.parametrize(("instances", "seeds"), [(21, 1), (9, 3), (3, 19), (1, 19), (1, 1)])
@pytest.mark.slow
def test_a_summary_has_the_statistics_of_the_whole(instances, seeds, monkeypatch):
    monkeypatch.setattr(simulation, "_PIECE_BYTES", 1)  # So that seeds span several pieces.
    summary, whole = both(instances, seeds)
    np.testing.assert_array_equal(summary["reward_final"], whole["reward"][..., -1])
    for metric in ("regret", "reward"):
        xr.testing.assert_allclose(*(ol.band(x, metric=metric) for x in (summary, whole)), 1e-12)
    assert ol.band(summary).attrs == ol.band(whole).attrs
    for table in (ol.compare, ol.summarize, lambda x: ol.summarize(x, kind="quantile")):
        pd.testing.assert_frame_equal(table(summary), table(whole))
    early, expected = (ol.summarize(x, round=5) for x in (summary, whole))
    pd.testing.assert_frame_equal(early, expected.assign(median=np.nan))


@pytest.mark.parametrize(
    ("ask", "name"),
    [
        (lambda x: ol.band(x, kind="simultaneous"), "a simultaneous band"),
        (lambda x: ol.summarize(x, kind="simultaneous"), "a simultaneous band"),
        (lambda x: ol.plot_regret(x, kind="quantile"), "a quantile band"),
        (lambda x: ol.compare(x, round=5), "a comparison before the horizon"),
        (lambda x: ol.band(x.sel(instance=[0, 1])), "a selection of runs"),
    ],
)
def test_what_needs_every_curve_is_refused_by_name(ask, name):
    with pytest.raises(ol.SettingError, match=f"{name} needs every run's curve.*summary mode"):
        ask(both(9, 3)[0])


def test_final_values_follow_a_selection_of_runs():
    pd.testing.assert_frame_equal(*(ol.summarize(x.sel(instance=[0, 4])) for x in both(9, 3)))


def test_moments_keep_a_small_spread_beside_a_huge_mean():
    values = 1e9 + np.random.default_rng(0).normal(size=1000)
    merged = Moments(1, values[0], 0.0, 0.0)
    for value in values[1:]:
        merged = merged.merge(Moments(1, value, 0.0, 0.0))
    assert merged.sd() == pytest.approx(values.std(ddof=1), rel=1e-6)
    assert merged.skew() == pytest.approx(stats.skew(values), rel=1e-4)
