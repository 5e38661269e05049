import numpy as np
import pytest
from scipy import stats

import onlinrel_jax as ol
from tests.helpers import assert_within_errors, result_of

CURVES = np.random.default_rng(0).normal(size=(3, 6, 4, 2)) + np.reshape([0, 0.5, 1], (3, 1, 1, 1))
RESULT = result_of(CURVES, ["z", "a", "m"])


def test_summary_has_a_row_a_policy_and_names_its_band():
    table, units = ol.summarize(RESULT, 0.9), CURVES[..., -1].mean(2)
    assert list(table.index) == ["z", "a", "m"]
    low, high = stats.ttest_1samp(units, 0, axis=1).confidence_interval(0.9)
    expected = [units.mean(1), stats.sem(units, 1), low, high, np.median(CURVES[..., -1], (1, 2))]
    np.testing.assert_allclose(table[["mean", "se", "low", "high", "median"]].T, expected)
    about = table.loc["a", ["round", "band", "level", "runs", "instances"]].tolist()
    assert about == [2, "pointwise", 0.9, 24, 6]


@pytest.mark.parametrize("kind", ["simultaneous", "quantile"])
def test_summary_agrees_with_the_band(kind):
    table = ol.summarize(RESULT, kind=kind, round=1)
    np.testing.assert_allclose(table["high"], ol.band(RESULT, kind=kind)["high"].sel(round=1))


def test_comparisons_are_paired_t_tests_on_instances():
    table, units = ol.compare(RESULT), CURVES[..., -1].mean(2)
    assert table[["policy", "versus"]].to_numpy().tolist() == [["z", "a"], ["z", "m"], ["a", "m"]]
    test = stats.ttest_rel(units[[0, 0, 1]], units[[1, 2, 2]], axis=1)
    np.testing.assert_allclose(table["p_value"], test.pvalue)
    np.testing.assert_allclose(table[["low", "high"]].T, test.confidence_interval(1 - 0.05 / 3))
    holm = np.maximum.accumulate(np.sort(test.pvalue) * [3, 2, 1]).clip(max=1)
    np.testing.assert_allclose(table.sort_values("p_value")["p_adjusted"], holm)
    plain = ol.compare(RESULT, correction="none")
    np.testing.assert_allclose(plain[["low", "high"]].T, test.confidence_interval(0.95))
    strict = ol.compare(RESULT, correction="bonferroni")
    np.testing.assert_allclose(strict["p_adjusted"], (3 * test.pvalue).clip(max=1))


@pytest.mark.slow
def test_the_correction_holds_false_findings_to_the_level():
    generator = np.random.default_rng(1)
    tables = [ol.compare(result_of(generator.normal(size=(6, 8, 2, 1))), 0.8) for _ in range(300)]
    assert_within_errors([(table["p_value"] < 0.2).mean() for table in tables], 0.2)
    assert np.mean([(table["p_value"] < 0.2).any() for table in tables]) > 0.6
    assert np.mean([(table["p_adjusted"] < 0.2).any() for table in tables]) <= 0.2


def test_a_baseline_limits_the_pairs():
    table = ol.compare(RESULT, baseline="a")
    assert table[["policy", "versus"]].to_numpy().tolist() == [["z", "a"], ["m", "a"]]


def test_twins_do_not_differ_and_one_run_proves_nothing():
    assert ol.compare(result_of(CURVES[[0, 0]]))["p_adjusted"].item() == 1
    alone = ol.compare(result_of(CURVES[:2, :1, :1]))
    assert alone[["se", "low", "p_value", "p_adjusted"]].isna().all(axis=None)


def test_bad_requests_are_named():
    with pytest.raises(ol.SettingError, match="at least two policies"):
        ol.compare(result_of(CURVES[:1]))
    with pytest.raises(ol.SettingError, match="round 7 was not recorded"):
        ol.summarize(RESULT, round=7)
