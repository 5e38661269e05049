"""Figure 2 against an independent float64 program's 1,024 instances."""

import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import assert_within_errors, simulate

pytestmark = pytest.mark.xdist_group("figure2")


@pytest.fixture(scope="module")
def result():
    others = {
        "ucb": ol.SupLinRel(explore="ucb"),
        "residual": ol.OnLinRel(residual=True),
        "LinUCB": ol.LinUCB(),
    }
    return simulate(ol.figure2_policies() | others, ol.LinearBandit(), 5000, instances=1024)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("LinRel", {500: 13.2, 2500: 14.9, 5000: 15.6}),
        ("OnLinRel", {500: 21.9, 2500: 25.4, 5000: 26.8}),
        ("SupLinRel", {500: 288.5, 2500: 999.4, 5000: 1693}),
        ("ucb", {5000: 239}),
        ("residual", {5000: 24.5}),
        ("LinUCB", {5000: 9.2}),
    ],
)
@pytest.mark.slow
def test_regret_lands_on_the_reference(result, label, expected):
    regret = result["regret"].sel(policy=label, seed=0, round=list(expected)).values
    # The reference has as many runs, and so the same standard error.
    se = regret.std(0) / np.sqrt(len(regret))
    assert_within_errors(regret, list(expected.values()), errors=3, expected_se=se)


@pytest.mark.slow
def test_both_regrets_have_one_expectation(result):
    noise = (result["realized_regret"] - result["regret"]).sel(seed=0, round=5000)
    assert_within_errors(noise.T, 0)


@pytest.mark.slow
def test_nothing_is_cropped(result):
    figure = ol.plot_figure2(result.isel(policy=slice(3)), kind="simultaneous")
    figure.draw_without_rendering()
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert 0 <= drawn.x0 < drawn.x1 <= width
    assert 0 <= drawn.y0 < drawn.y1 <= height
    assert [len(ax.lines) for ax in figure.axes] == [3, 2]
