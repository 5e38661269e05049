"""Real files, where they are at hand: in ../shared/data, or the folder that ONLINREL_DATA names."""

import os
from pathlib import Path

import pytest

import onlinrel_jax as ol
from tests.helpers import ROOT, assert_within_errors, simulate

DATA = Path(os.environ.get("ONLINREL_DATA", ROOT.parent / "shared" / "data"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not DATA.is_dir(), reason="the public data files are absent"),
]


@pytest.mark.parametrize(
    ("name", "label", "shape", "classes"),
    [
        ("agaricus-lepiota.data", 0, (8124, 118), ["e", "p"]),
        ("winequality-red.csv", "quality", (1599, 12), [3, 4, 5, 6, 7, 8]),
        ("heart_scale", None, (270, 14), [-1, 1]),
    ],
)
def test_it_is_read_whole(name, label, shape, classes):
    table = ol.ClassificationBandit.from_file(DATA / name, label)
    assert (table.rows.shape, table.classes) == (shape, classes)


@pytest.mark.parametrize(
    ("name", "label", "expected"),
    [("agaricus-lepiota.data", 0, [50, 475]), ("magic04.data", -1, [1070, 1170])],
)
def test_mistakes_match_three_runs_of_an_independent_program(name, label, expected):
    table = ol.ClassificationBandit.from_file(DATA / name, label)
    result = simulate([ol.LinUCB(), ol.OnLinRel()], table, 5000, seeds=8)
    mistakes = result["regret"].values[:, 0, :, -1].T
    assert_within_errors(mistakes, expected, 3, mistakes.std(0, ddof=1) / 3**0.5)


def test_uniform_on_the_open_bandit_log():
    columns = {"arm": "item_id", "reward": "click", "propensity": "propensity_score"}
    log = ol.LoggedBandit.from_file(DATA / "obd_random_men.csv", **columns)
    result = simulate(ol.Uniform(), log, 200, seeds=1024)
    assert_within_errors(result["reward"][0, 0, :, -1] / 200, 0.0046)
