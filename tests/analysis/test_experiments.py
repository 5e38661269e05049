"""Runs of different experiments are never pooled or paired, however they were joined."""

import json

import pandas as pd
import pytest
import xarray as xr

import onlinrel_jax as ol
from onlinrel_jax.core import identity
from tests.helpers import Aiming, Gap, result_of, simulate

pytestmark = pytest.mark.xdist_group("experiments")


class Above(ol.SumMetric):
    margin: float = 0.0

    def gain(self, step):
        return step.reward > self.margin


def play(label="A", place=0.6, gap=0.1, horizon=20, margin=0.0, **options):
    options = {"instances": 2, "seeds": 2, "record": [10, 20], "tile": 4} | options
    metrics = {"above": Above(margin)}
    return simulate({label: Aiming(place)}, Gap(gap), horizon, metrics=metrics, **options)


OTHER_RUNS = {
    "instance": {"instances": [2, 3]},
    "seed": {"seeds": [2, 3]},
    "policy": {"label": "B"},
}
LATER_DEFAULTS = {"data_vars": "minimal", "coords": "minimal", "compat": "override"}
JOINS = {
    "concat": xr.concat,
    "minimal": lambda parts, dim: xr.concat(parts, dim, **LATER_DEFAULTS),
    "merge": lambda parts, dim: xr.merge(parts, join="outer", compat="no_conflicts"),
    "by_coords": lambda parts, dim: xr.combine_by_coords(parts, combine_attrs="override"),
    "one_variable": lambda parts, dim: xr.concat([x[["regret"]] for x in parts], dim),
}
PAIRINGS = [ol.compare, ol.paper_table, ol.plot_differences]
PAIRINGS += [lambda x: ol.plot_regret(x, baseline="A")]


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("dim", OTHER_RUNS)
def test_every_join_takes_one_experiment_and_refuses_two(join, dim, tmp_path):
    statistic = ol.compare if dim == "policy" else ol.summarize
    same = JOINS[join]([play(), play(**OTHER_RUNS[dim])], dim)
    assert statistic(same)["runs"].item() == (4 if dim == "policy" else 8)
    mixed = JOINS[join]([play(), play(gap=1.0, **OTHER_RUNS[dim])], dim)
    ol.save(mixed, tmp_path / "mixed.nc")
    for result in (mixed, ol.load(tmp_path / "mixed.nc"), mixed * 2):
        with pytest.raises(ol.SettingError, match="different environments are joined"):
            statistic(result)
    ol.summarize(mixed.isel({dim: [-1]}))


@pytest.mark.parametrize("summary", [False, True])
@pytest.mark.parametrize(
    ("dim", "change", "cause"),
    [
        ("instance", {"place": 0.3}, "policy settings"),
        ("seed", {"place": 0.3}, "policy settings"),
        ("instance", {"horizon": 40}, "policy settings or horizons"),
        ("seed", {"root_seed": 1}, "root seeds"),
        ("instance", {"margin": 1.0}, "metrics"),
    ],
)
def test_what_cannot_be_pooled(dim, change, cause, summary):
    parts = [play(summary=summary), play(summary=summary, **change, **OTHER_RUNS[dim])]
    with pytest.raises(ol.SettingError, match=f"different {cause}"):
        ol.summarize(xr.concat(parts, dim, data_vars="all", join="inner"), metric="above", round=20)


def test_the_rounds_of_a_curve_are_of_one_experiment():
    parts = [play().sel(round=[10]), play(place=0.3).sel(round=[20])]
    with pytest.raises(ol.SettingError, match="different policy settings"):
        ol.band(xr.concat(parts, "round", coords="different", compat="equals"))


@pytest.mark.parametrize("change", [{"gap": 1.0}, {"root_seed": 1}])
def test_policies_on_other_draws_are_shown_but_not_paired(change, tmp_path):
    parts = [play(), play("B", **change)]
    joined = xr.concat(parts, "policy")
    pd.testing.assert_frame_equal(ol.summarize(joined), pd.concat(map(ol.summarize, parts)))
    for pairing in [*PAIRINGS, lambda x: ol.report(tmp_path, x)]:
        with pytest.raises(ol.SettingError, match="cannot be compared run by run"):
            pairing(joined)


def test_what_does_not_change_the_experiment():
    for change in [{"root_seed": 1}, {"margin": 1.0}, {"dtype": "float64"}]:
        joined = xr.concat([play(), play(instances=[2, 3], **change)], "instance")
        assert ol.summarize(joined)["instances"].item() == 4
    assert len(ol.compare(xr.concat([play(), play("B", place=0.3)], "policy"))) == 1


def test_different_experiments_join_along_a_new_dimension():
    parts = [xr.concat([play(gap=x), play("B", x, gap=x)], "policy") for x in (0.1, 1.0)]
    table = ol.compare(xr.concat(parts, "problem"))
    assert table["difference"].tolist() == [ol.compare(x)["difference"].item() for x in parts]


def ids(policy):
    described = {"policies": json.dumps({"A": policy}), "horizon": 5, "root_seed": 0}
    found = identity.identities(result_of([[[[0]]]]).assign_attrs(described))
    return [found[name].item() for name in (identity.POLICY, identity.DEFAULTS)]


def test_an_id_rests_on_the_settings_alone():
    policy = {"kind": "Mine", "alpha": 1.0, "schedule": "__main__:decay"}
    assert ids(policy) == ids({"schedule": "mine:decay", "alpha": 1, "kind": "Mine", "new": None})
    assert ids(policy | {"alpha": 0}) != ids(policy | {"alpha": None})
    assert ids(policy | {"left at default": ["alpha"]}) != ids(policy)
    assert ids(policy) == [9847881, 5198797], "results that users have saved hold these"
