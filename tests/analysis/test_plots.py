import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import result_of

CURVES = np.random.default_rng(0).random((3, 5, 2, 10)).cumsum(-1)
RESULT = result_of(CURVES)


def looks(ax):
    return {x.get_label(): (x.get_color(), x.get_marker(), x.get_linestyle()) for x in ax.lines}


def shaded(ax, index):
    return np.concatenate([x.vertices[:, 1] for x in ax.collections[index].get_paths()])


def test_a_plot_shows_the_band_and_names_it():
    _, given = plt.subplots()
    assert ol.plot_regret(RESULT, given, level=0.9) is given
    title = given.get_title()
    assert title == "90% pointwise band for the mean; 10 runs (5 instances × 2 seeds)"
    bands = ol.band(RESULT, 0.9)
    np.testing.assert_allclose([line.get_ydata() for line in given.lines], bands["mean"])
    assert shaded(given, 1).max() == bands["high"][1].max()
    given.set_title("Mine")
    assert [given.get_title(x) for x in ("left", "center", "right")] == ["", "Mine", ""]


def test_labels_stay_text_unless_they_are_given_for_the_legend():
    ax = ol.plot_regret(
        result_of(CURVES, ["_hidden", r"$\nonsense{$", "c"]), labels={"c": r"$\alpha$"}
    )
    ax.figure.canvas.draw()
    texts = [text.get_text() for text in ax.get_legend().get_texts()]
    assert texts == ["_hidden", r"\$\nonsense{\$", r"$\alpha$"]


def test_a_policy_keeps_its_look_in_every_panel_and_figure():
    first = looks(ol.plot_regret(RESULT))
    panels = ol.plot_regret(
        {"one": RESULT.sel(policy=["C"]), "two": result_of(CURVES, list("DCA"))}
    )
    for ax in [*panels, *ol.plot_distribution(RESULT.sel(policy=["C", "B"])).axes]:
        assert {x: look for x, look in looks(ax).items() if x != "D"}.items() <= first.items()
    assert looks(panels[1])["D"][0] not in [look[0] for look in first.values()]


def test_twelve_policies_differ_in_colour_and_in_marker():
    colours, markers, _ = zip(
        *looks(ol.plot_regret(result_of(np.ones((12, 2, 1, 3))))).values(), strict=True
    )
    assert len(set(colours)) == len(set(markers)) == 12


def test_colours_and_order_can_be_given_and_matplotlibs_style_is_kept():
    ol.set_styles({"C": {"c": "red"}})
    with plt.rc_context(
        {"axes.prop_cycle": plt.cycler(color=["teal", "tan"]), "lines.linewidth": 3}
    ):
        ax = ol.plot_regret(RESULT, order=["B", "C", "A"], colors={"B": "blue"})
    drawn = [(x.get_label(), x.get_color(), x.get_linewidth()) for x in ax.lines]
    assert drawn == [("B", "blue", 3), ("C", "red", 3), ("A", "tan", 3)]
    with pytest.raises(ol.SettingError, match="each of colors cannot be 'Z'"):
        ol.plot_regret(RESULT, colors={"Z": "red"})


def test_a_band_that_crosses_zero_does_not_flood_a_log_axis():
    result = result_of(np.array([1.0, 9]).reshape(1, 2, 1, 1) * np.arange(1, 11))
    ax = ol.plot_regret(result)
    assert shaded(ax, 0).min() < 0
    ax.set(xscale="log", yscale="log")
    ax.figure.canvas.draw()
    assert shaded(ax, 0).min() == pytest.approx(0.5)
    assert 0.2 < ax.get_ylim()[0] < 0.5 < ax.get_xlim()[0] < 1


def test_regret_a_round_over_the_root_and_beside_a_baseline():
    mean, rounds = CURVES.mean((1, 2)), np.arange(1, 11)
    for options, expected in [
        ({"per": "round"}, mean / rounds),
        ({"per": "sqrt"}, mean / rounds**0.5),
        ({"baseline": "B"}, mean - mean[1]),
        ({"baseline": "B", "ratio": True}, mean / mean[1]),
    ]:
        ax = ol.plot_regret(RESULT, **options)
        np.testing.assert_allclose([x.get_ydata() for x in ax.lines], expected, atol=1e-12)


def test_bands_beside_a_baseline_are_paired():
    twins = result_of([2 * CURVES[0], CURVES[0], CURVES[0] + 1])
    np.testing.assert_allclose(shaded(ol.plot_regret(twins, baseline="B"), 2), 1)
    np.testing.assert_allclose(shaded(ol.plot_regret(twins, baseline="B", ratio=True), 0), 2)


def test_four_panels_fit_a_page_with_one_legend_and_one_kind_of_scale():
    wide = result_of(CURVES * np.reshape([1, 1, 100], (3, 1, 1, 1)))
    axes = ol.plot_regret({"a": RESULT, "b": wide, "c": RESULT, "d": RESULT}, width=6.75)
    figure = axes[0].figure
    figure.canvas.draw()
    assert (figure.get_figwidth(), len(figure.legends)) == (pytest.approx(6.75), 1)
    assert [ax.get_yscale() for ax in axes] == ["log"] * 4
    boxes = [x.get_tightbbox() for x in [*axes, *figure.legends]]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(0 <= x.x0 < x.x1 <= figure.bbox.width for x in boxes)


def test_a_distribution_of_stopping_times_leaves_out_the_censored():
    times = result_of(np.reshape([3, np.inf, 1, 2], (1, 4, 1, 1))).rename(regret="stopping_time")
    (line,) = ol.plot_distribution(times, metric="stopping_time").axes[0].lines
    assert line.get_xydata().tolist() == [[1, 0], [1, 0.25], [2, 0.5], [3, 0.75]]
    with pytest.raises(ol.SettingError, match="a box cannot show"):
        ol.plot_distribution(times, metric="stopping_time", kind="box")
    boxes = ol.plot_distribution(RESULT, kind="box").axes[0]
    medians = [x.get_ydata()[0] for x in boxes.lines]
    np.testing.assert_allclose(medians, np.median(CURVES[..., -1], (1, 2)))


def test_sweeps_are_drawn_from_the_labels_of_a_grid():
    labels = [*ol.grid(ol.LinUCB, alpha=[2, 1], ridge=[3, 4]), "Uniform"]
    result = result_of(np.arange(1, 6).reshape(5, 1, 1, 1) * np.ones((5, 2, 1, 1)), labels)
    lines = {
        x.get_label(): x.get_xydata().tolist() for x in ol.plot_sweep(result, "alpha").axes[0].lines
    }
    assert list(lines) == ["LinUCB(ridge=3)", "LinUCB(ridge=4)", "Uniform"]
    assert lines["LinUCB(ridge=4)"] == [[1, 4], [2, 2]]
    image = ol.plot_heatmap(result, "alpha", "ridge").axes[0].images[0]
    assert image.get_array().tolist() == [[3, 1], [4, 2]]
