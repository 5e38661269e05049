import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.papers.condition import block_norms
from tests.helpers import drawn_rounds, simulate
from tests.reference import learners


def test_the_bound_is_theorem_1():
    expected = 2 * 3 * np.sqrt(2 * 100 * np.log(2 * 100 * 7 / 0.2)) / (0.5**2 * 0.4) + 2 * 3 / 0.4
    bounds = ol.regret_bound([100, 10**9], dim=3, arms=7, c=0.6, delta=0.2, min_norm=0.5)
    assert bounds[0] == pytest.approx(expected)
    assert np.isfinite(bounds[1])
    with pytest.raises(ol.SettingError, match=r"c must be .* below 1"):
        ol.regret_bound(100, dim=3, arms=7, c=1)


@pytest.mark.slow
def test_the_overlay_takes_its_settings_from_the_result():
    result = simulate({"_mine": ol.OnLinRel(0.3)}, ol.LinearBandit(3, 4), 60, seeds=4)
    ax = ol.plot_bound(result, c=0.5)
    expected = ol.regret_bound(result["round"], dim=3, arms=4, c=0.5, delta=0.3)
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), expected)
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend == ["_mine", "Theorem 1, c = 0.5, δ = 0.3"]


@pytest.mark.parametrize(("dim", "expected"), [(2, 2 / np.pi), (5, 0.957), (10, 0.991)])
@pytest.mark.slow
def test_c_of_uniform_play_on_the_sphere(dim, expected):
    estimate = ol.estimate_c(ol.Uniform(), ol.LinearBandit(dim, 2), 400, progress=False)
    rounding = 0.0005 * (dim > 2)  # Those two are known to three digits.
    assert abs(estimate.c - expected) < 4 * estimate.se + rounding
    assert "only the play observed" in repr(estimate)


@pytest.mark.slow
def test_c_follows_the_arms_that_were_played():
    environment, runs = ol.LinearBandit(3, 4, features="gaussian"), {"instances": [2], "seeds": [5]}
    arms = simulate(ol.LinUCB(), environment, 11, traces=["arm"], **runs)["arm"].values.ravel()
    played = drawn_rounds(environment, 2, 5, 11).features[np.arange(11), arms]
    P = [np.eye(3) - np.outer(z, z) / (z @ z) for z in played]
    expected = [np.linalg.norm(P[j + 2] @ P[j + 1] @ P[j], 2) for j in (0, 3, 6)]
    estimate = ol.estimate_c(ol.LinUCB(), environment, 11, progress=False, **runs)
    np.testing.assert_allclose(estimate.result["c"].values.ravel(), expected, 1e-5)
    assert estimate.result["round"].values.tolist() == [3, 6, 9]


def test_a_block_that_does_not_span_the_space_has_norm_one():
    features = np.array([(1, 0), (2, 0), (0, 0), (1, 1), (3, 0), (0, 2)])
    np.testing.assert_allclose(block_norms(features), [1, 1, 0], atol=1e-15)


def test_coefficients_are_those_of_section_2():
    generator = np.random.default_rng(0)
    history, query = 3 * generator.normal(size=(40, 3)), generator.normal(size=3)
    expected = learners.section2_coefficients(history, query)
    np.testing.assert_allclose(ol.coefficients(history, query), expected, atol=1e-13)
    with_zero = ol.coefficients(np.insert(history, 7, 0, axis=0), query)
    np.testing.assert_allclose(with_zero, np.insert(expected, 7, 0), atol=1e-13)
    drawn = ol.plot_coefficients(history, query).lines[1].get_ydata()
    np.testing.assert_allclose(drawn, expected, atol=1e-13)
