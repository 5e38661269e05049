import csv
import json

import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import result_of

LABELS = ["=1+1", r"$\a{$ & _b|c", "[d]"]


def swept(labels=LABELS):
    """Regret is dim × (1, 2, 3) by policy, plus noise of mean 0. Two policies have an alpha."""
    curves = np.arange(1, 4).reshape(3, 1, 1, 1) * np.ones((3, 2, 1, 2))
    noise = np.array([-0.1, 0.1]).reshape(2, 1, 1)
    dims = xr.DataArray([5, 2], dims="dim", name="dim")
    cells = [result_of(dim * curves + noise, labels) for dim in dims.values]
    return xr.concat(cells, dims).assign_coords(
        family=("policy", [labels[0], "$_", "$_"]), policy_alpha=("policy", [np.nan, 3, 1])
    )


def test_a_sweep_plot_shows_each_policys_values_in_order():
    (ax,) = ol.plot_sweep(swept(), "dim").axes
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [(2, 4), (5, 10)])
    figure = ol.plot_sweep(swept(), "alpha")
    assert [ax.get_title() for ax in figure.axes] == ["dim=5", "dim=2"]
    level, curve = figure.axes[1].lines
    np.testing.assert_allclose(level.get_ydata(), 2)
    np.testing.assert_allclose(curve.get_xydata(), [(1, 6), (3, 4)])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["=1+1", r"\$_"]


def test_a_heat_map_puts_each_value_in_its_place():
    ax = ol.plot_heatmap(swept(), "dim", "alpha").axes[0]
    np.testing.assert_allclose(ax.images[0].get_array(), [(6, 15), (4, 10)])
    assert [text.get_text() for text in ax.get_xticklabels()] == ["2", "5"]
    with pytest.raises(ol.SettingError, match="did you mean 'dim'"):
        ol.plot_heatmap(swept(), "dims", "alpha")


def test_differences_are_drawn_by_pair():
    ax = ol.plot_differences(swept(list("ABC")), baseline="B").axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["A − B", "C − B"]
    np.testing.assert_allclose(ax.lines[1].get_xdata(), [-5, 5])


@pytest.mark.slow
def test_labels_stay_text_in_every_file(tmp_path):
    names = {path.name for path in ol.report(tmp_path, swept())}
    figures = ("regret", "sweep-dim", "sweep-policy_alpha", "heatmap", "differences")
    assert {f"{name}.{suffix}" for name in figures for suffix in ("png", "pdf")} <= names
    with (tmp_path / "summary.csv").open() as file:
        labels = [row["policy"] for row in csv.DictReader(file)]
    assert labels[::2] == ["'=1+1", *LABELS[1:]]
    assert r"| =1+1 | \$\\a{\$ \& \_b\|c | 5 | -5.00 |" in (tmp_path / "differences.md").read_text()
    latex = (tmp_path / "summary.tex").read_text()
    assert r"\$\textbackslash{}a\{\$ \& \_b\textbar{}c & 3 & 5 & 10.00 & 0.10 &" in latex
    assert "\n{[}d] &" in latex
    assert "band: pointwise, level: 0.95, runs: 2" in latex


@pytest.mark.slow
def test_a_new_report_removes_the_old_ones_files_and_no_others(tmp_path):
    ol.report(tmp_path, result_of(np.ones((2, 1, 1, 2))))
    (tmp_path / "mine.png").touch()
    written = ol.report(tmp_path, result_of(np.ones((1, 1, 1, 2))))
    assert set(tmp_path.glob("[!.]*")) == {*written, tmp_path / "mine.png"}
    assert not list(tmp_path.glob("differences.*"))


def test_a_figure_too_large_to_read_is_left_out_and_the_tables_stay(tmp_path):
    many = result_of(np.ones((50, 2, 1, 2)), [f"P{index}" for index in range(50)])
    with pytest.warns(UserWarning, match="png is left out: it would take"):
        written = ol.report(tmp_path, many)
    assert {path.suffix for path in written} == {".csv", ".md", ".tex"}
    assert len((tmp_path / "differences.csv").read_text().splitlines()) == 1 + 49


@pytest.mark.parametrize("content", [b"", b"[1]", b"null", b"\xff"])
def test_a_damaged_list_of_the_last_report_s_files_is_replaced(tmp_path, content):
    (tmp_path / ".report.json").write_bytes(content)
    written = ol.report(tmp_path, result_of(np.ones((1, 2, 1, 3))))
    assert json.loads((tmp_path / ".report.json").read_text()) == [x.name for x in written]


def test_a_label_with_line_breaks_keeps_to_its_row(tmp_path):
    labels = ["a\rb", 'c"\r\nd', "e\nf"]
    ol.report(tmp_path, result_of(np.ones((3, 2, 1, 3)), labels))
    with (tmp_path / "summary.csv").open(newline="") as file:
        assert [row["policy"] for row in csv.DictReader(file)] == labels
