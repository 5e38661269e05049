"""A policy is never ranked or compared at a round that it did not play."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import Aiming, Always, Gap, simulate

pytestmark = pytest.mark.xdist_group("stopped")


class Quitter(Always):
    """Plays the worse arm, and stops in one of the three rounds from `first` on."""

    first: float = 10.0

    def init(self, problem, key):
        return self.first + 3 * ol.random.uniform(key) - 1

    def should_stop(self, last, offer):
        return offer.round >= last


class Losses(ol.SumMetric):
    def gain(self, step):
        return step.choice.arm == 0


class Verdict(Losses):
    outlasts_stopping = True


POLICIES = {"quits": Quitter(), "plays": Aiming()}
OWN = {"losses": Losses(), "verdict": Verdict(), "error": "best_arm_error", "switches": "switches"}


def play(policies=POLICIES, **options):
    return simulate(policies, Gap(), 60, **{"seeds": 16, "record": [5, 10, 11, 30]} | options)


@pytest.fixture(params=["plain", "stopping_time", "summary", "saved", "joined", "resumed", "part"])
def result(request, tmp_path):
    if request.param == "saved":
        ol.save(play(), tmp_path / "result.nc")
    return {
        "plain": play,
        "stopping_time": lambda: play(metrics="stopping_time"),
        "summary": lambda: play(summary=True),
        "saved": lambda: ol.load(tmp_path / "result.nc"),
        "joined": lambda: xr.concat([play({k: x}) for k, x in POLICIES.items()], "policy"),
        "resumed": lambda: play(resume=play(until=11, keep_states=True)),
        "part": lambda: play()[["regret"]],
    }[request.param]()


def test_frozen_regret_does_not_win(result):
    table = ol.paper_table(result)
    assert table.cells["bold"].tolist() == [False, True]
    assert "| quits | stopped |" in table.to_markdown()
    summary = ol.summarize(result)
    assert summary["stopped"].tolist() == [16, 0]
    assert summary.loc["quits", ["mean", "se", "low", "high", "median"]].isna().all()
    paired = ol.compare(result)
    assert paired[["difference", "low", "high", "p_value", "p_adjusted"]].isna().all(axis=None)
    assert paired["stopped"].item() == 16
    curve = ol.band(result)["mean"].sel(policy="quits")
    np.testing.assert_allclose(curve, [0.5, 1, np.nan, np.nan, np.nan], 1e-6)
    assert 0 < ol.summarize(result, round=11)["stopped"]["quits"] < 16


def test_rounds_that_all_runs_played_are_compared():
    assert ol.compare(play(), round=10)["low"].item() > 0
    assert "stopped" not in ol.summarize(play(), round=10)
    assert ol.compare(play({"at the end": Quitter(first=60), "plays": Aiming()}))["low"].item() > 0


def test_alone_a_policy_has_its_regret_until_it_stopped():
    alone = play().sel(policy="quits")
    (row,) = ol.summarize(alone).itertuples()
    assert (row.mean, row.stopped) == (pytest.approx(0.1 * alone["stopped_after"].mean()), 16)
    assert not ol.paper_table(alone).cells["bold"].any()


@pytest.mark.parametrize("summary", [False, True])
def test_only_a_metric_that_outlasts_stopping_is_compared(summary):
    result = play(metrics=OWN, summary=summary)
    known = [
        x for x in ["reward", *OWN] if ol.compare(result, metric=x)["difference"].notna().all()
    ]
    assert known == ["verdict", "error"]


@pytest.mark.parametrize(
    "view",
    [{}, {"per": "round"}, {"kind": "quantile"}, {"kind": "simultaneous"}]
    + [{"baseline": x, "ratio": ratio} for x in POLICIES for ratio in (False, True)],
)
def test_a_curve_ends_where_its_first_run_stops(view):
    ax = ol.plot_regret(play(), **view)
    x, y = ax.lines[0].get_data()
    assert x[np.isfinite(y)].tolist() == [5, 10]
    assert "one of its runs has stopped" in ax.get_title().replace("\n", " ")


def test_a_distribution_leaves_it_out():
    (legend,) = ol.plot_distribution(play(), order=list(POLICIES)).legends
    assert [x.get_text() for x in legend.get_texts()] == ["plays"]
    with pytest.raises(ol.SettingError, match="all have stopped"):
        ol.plot_distribution(play(ol.grid(Quitter, first=[3, 9])))


def test_a_result_that_has_lost_its_stops_is_refused():
    with pytest.raises(ol.SettingError, match="lost 'stopped_after'"):
        ol.paper_table(play().reset_coords(drop=True))


def test_searches_by_regret_are_refused():
    grid, small = ol.grid(Quitter, first=[3, 9, 20]), {"instances": 16, "progress": False}
    with pytest.raises(ol.SettingError, match=r"Quitter\(first=3\) stopped before the horizon"):
        ol.pick_best(grid, Gap(), 60, **small)
    with pytest.raises(ol.SettingError, match="Quitter stopped before the horizon"):
        ol.tune(Quitter(), Gap(), 60, "first", steps=2, **small)
    with pytest.raises(ol.SettingError, match="Quitter stopped before the horizon"):
        ol.worst_case(Always(), ol.LinearBandit(2, 2), 60, Quitter(), steps=2, **small)
    with pytest.raises(ol.SettingError, match="stopped before the horizon"):
        ol.estimate_c(Quitter(), Gap(), 60, progress=False)


@pytest.mark.filterwarnings("ignore:the winner")
def test_stopping_time_picks_among_policies_that_stop():
    options = {"metric": "stopping_time", "instances": 16, "held_out": 16, "progress": False}
    picked = ol.pick_best(ol.grid(Quitter, first=[3, 9, 90]), Gap(), 60, **options)
    assert picked.labels == {"Quitter": "Quitter(first=3)"}


class Gambler(Quitter):
    """Stops at once, but for the runs in which it never does."""

    def init(self, problem, key):
        return self.first + 1000 * (ol.random.uniform(key) < 0.3)


def test_a_setting_that_may_yet_be_the_quickest_does_not_lose():
    family = {"family": {"sure": Quitter(first=50), "gambles": Gambler(first=1)}}
    with pytest.raises(ol.SettingError, match="gambles has not stopped in every run"):
        ol.pick_best(family, Gap(), 60, metric="stopping_time", instances=16, progress=False)


@pytest.mark.slow
@pytest.mark.parametrize("others", [{}, {"plays": {"kind": Aiming}}])
def test_a_study_and_its_report(others, tmp_path):
    settings = {"horizon": 60, "seeds": 16, "environment": {"kind": Gap}, "summary": not others}
    settings["policies"] = {"quits": {"kind": Quitter}} | others
    settings["sweep"] = {"environment.gap": [0.1, 5], "policies.quits.first": [3, 9]}
    ol.Study(settings).run(tmp_path, progress=False)
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert summary["mean"].isna().tolist() == [True] * 4 + [False] * 2 * len(others)
    assert pd.read_csv(tmp_path / "differences.csv")["difference"].isna().all()
    assert (tmp_path / "table.md").read_text().count("| stopped") == 4
    with pytest.raises(ol.SettingError, match="stopped before the horizon"):
        ol.Study(settings | {"pick_best": {"instances": 2}}).run(tmp_path, progress=False)
