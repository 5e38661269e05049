"""Final values across a sweep: against one setting, over two, and as paired differences."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from onlinrel_jax.analysis.plots import layout
from onlinrel_jax.analysis.plots.layout import NewFigure, pyplot_figure
from onlinrel_jax.analysis.plots.styles import Looks, as_typed
from onlinrel_jax.analysis.statistics.bands import BANDS
from onlinrel_jax.analysis.statistics.grids import policy_axes, summary_table, with_settings
from onlinrel_jax.analysis.statistics.problems import swept_dims
from onlinrel_jax.analysis.statistics.runs import Runs
from onlinrel_jax.analysis.statistics.tables import compare
from onlinrel_jax.analysis.text import metric_name, round_name, text_of, title_of
from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import POLICY_AXIS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_sweep(
    result: xr.Dataset,
    over: str,
    *,
    level: float = 0.95,
    kind: str = "pointwise",
    metric: str = "regret",
    xscale: str | None = None,
    yscale: str | None = None,
    order: Sequence[str] | None = None,
    colors: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
    width: float | None = None,
    columns: int | None = None,
    caption: bool = True,
    figure: NewFigure = pyplot_figure,
) -> "Figure":
    """Final regret against a swept setting, with a panel for each value of the others.

    `over` is a dimension of a study's result, such as "dim", or an axis of an array metric. Or it
    is a setting of the policies, such as "alpha", in a study or a `grid`. A policy that lacks the
    setting is a level line. The other arguments are those of `plot_regret`.
    """
    over = _axis(result := with_settings(result), metric, over)
    table = _with_series(result, summary_table(result, level, kind=kind, metric=metric), [over])
    looks = Looks(order, colors, labels).of(table["series"])
    layout.check_size(lines=len(looks))
    table = table[table["series"].isin(looks)]
    values = _values(table[over])
    on_scale = pd.api.types.is_any_real_numeric_dtype(np.array(values))
    places = dict(zip(values, values if on_scale else range(len(values)), strict=True))

    others = [dim for dim in swept_dims(result, metric) if dim != over]
    drawn, groups = _panels(table, others, figure, width=width, columns=columns)
    for ax, cell in zip(drawn.axes, groups, strict=True):
        cell = cell.assign(x=cell[over].map(places)).sort_values("x")
        lines = [_draw_series(ax, cell[cell["series"] == name], x) for name, x in looks.items()]
    xscale = xscale or layout.scale_for([values] if on_scale else [])
    yscale = yscale or layout.scale_for([cell["mean"] for cell in groups])
    layout.set_scales(drawn.axes, xscale=xscale, yscale=yscale)
    for ax in drawn.axes:
        if len(values) <= 6 or not on_scale:
            ax.set_xticks(list(places.values()), [as_typed(text_of(x)) for x in values])
            ax.set_xticks([], minor=True)
        elif xscale == "linear" and isinstance(values[0], int):
            ax.locator_params("x", integer=True)
    layout.label_axes(drawn.axes, over.removeprefix(POLICY_AXIS), metric_name(metric))
    bars = f"Bars: {100 * level:g}% {BANDS[kind]}" if table["runs"].max() > 1 else "No band"
    about = f"At {round_name(table)}. {bars}; {Runs.of(result, metric)}."
    return layout.finish(drawn, about * caption, lines)


def plot_heatmap(
    result: xr.Dataset, x: str, y: str, *, metric: str = "regret", figure: NewFigure = pyplot_figure
) -> "Figure":
    """Mean final regret over two swept settings, a panel for each policy that has both."""
    result = with_settings(result)
    x, y = _axis(result, metric, x), _axis(result, metric, y)
    table = _with_series(result, summary_table(result, metric=metric), [x, y])
    table = table.dropna(subset=[x, y])
    if x == y or table.empty:
        raise SettingError(f"a heat map needs two settings of one policy, not {x!r} and {y!r}")
    others = [dim for dim in swept_dims(result, metric) if dim not in (x, y)]
    drawn, groups = _panels(table, [*others, "series"], figure, inches=(3.6, 2.8))
    scale = layout.scale_for([cell["mean"] for cell in groups])
    for ax, cell in zip(list(drawn.axes), groups, strict=True):
        grid = cell.pivot(index=y, columns=x, values="mean")
        _draw_heatmap(ax, grid.reindex(index=_values(cell[y]), columns=_values(cell[x])), scale)
    caption = f"Mean {metric_name(metric).lower()} at {round_name(table)}, with no band; "
    return layout.finish(
        drawn, f"{caption}{Runs.of(result, metric)}. Each panel has its own range."
    )


def plot_differences(
    result: xr.Dataset,
    *,
    level: float = 0.95,
    baseline: str | None = None,
    metric: str = "regret",
    figure: NewFigure = pyplot_figure,
) -> "Figure":
    """The paired differences of `compare`, with intervals that all hold together."""
    table = compare(result, level, baseline=baseline, metric=metric)
    labels = [f"{a} − {b}" for a, b in table[["policy", "versus"]].drop_duplicates().values]
    layout.check_size(lines=len(labels))
    inches = (2.8 + 0.07 * max(map(len, labels)), 1.1 + 0.2 * len(labels))
    drawn, groups = _panels(table, swept_dims(result, metric), figure, inches=inches)
    for ax, cell in zip(drawn.axes, groups, strict=True):
        rows = np.arange(len(cell))
        ax.axvline(0, color="0.6", lw=0.8)
        ax.hlines(rows, cell["low"], cell["high"], color="black")
        ax.plot(cell["difference"], rows, "o", color="black", markersize=3)
        ax.set_yticks(rows, list(map(as_typed, labels)), fontsize="small")
        ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"Difference in {metric.replace('_', ' ')}")
    bars = f"Bars: {100 * level:g}% paired intervals, corrected for {len(table)} comparisons"
    bars = bars if table["runs"].max() > 1 else "No band"
    return layout.finish(drawn, f"At {round_name(table)}. {bars}; {Runs.of(result, metric)}.")


def _axis(result: xr.Dataset, metric: str, name: str) -> str:
    axes = {axis.removeprefix(POLICY_AXIS): axis for axis in policy_axes(result)}
    axes |= {dim: dim for dim in swept_dims(result, metric)}
    if name not in axes.values():
        check_choice("the swept setting", name, axes)
    return axes.get(name, name)


def _with_series(result: xr.Dataset, table: pd.DataFrame, shown: list[str]) -> pd.DataFrame:
    """Name each row by its policy, less the settings that are `shown` on the axes."""
    if not set(shown) & set(policy_axes(result)):
        return table.assign(series=table["policy"])
    labels, names = (np.atleast_1d(result[x]).tolist() for x in ("policy", "family"))
    families = dict(zip(labels, names, strict=True))
    hidden = [axis for axis in policy_axes(result) if axis not in shown]

    def name(row: pd.Series) -> str:
        rest = title_of(row[hidden].dropna().to_dict())
        return families[row["policy"]] + (f"({rest})" if rest else "")

    return table.assign(series=table.apply(name, axis=1))


def _values(column: pd.Series) -> list[Any]:
    values = column.dropna().unique().tolist()
    return values if isinstance(values[0], str) else sorted(values)


def _panels(
    table: pd.DataFrame, by: list[str], figure: NewFigure, **options: Any
) -> tuple["Figure", list[pd.DataFrame]]:
    groups = list(table.groupby(by, sort=False)) if by else [((), table)]

    def title(key: tuple) -> str:
        values = dict(zip(by, key, strict=True))
        return ", ".join(filter(None, [values.pop("series", ""), title_of(values)]))

    across = table[by[-1]].nunique() if by else 1
    drawn = layout.panels([title(key) for key, _ in groups], across, figure, **options)
    return drawn, [group for _, group in groups]


def _draw_series(ax: "Axes", own: pd.DataFrame, look: dict[str, Any]) -> Any:
    if own["x"].isna().all():
        low, high, mean = own.iloc[0][["low", "high", "mean"]]
        ax.axhspan(low, high, color=look["color"], alpha=0.2, lw=0)
        look = look | {"marker": ""}
        return ax.axhline(mean, **look)
    ax.vlines(own["x"], own["low"], own["high"], color=look["color"])
    return ax.plot(own["x"], own["mean"], **look)[0]


def _draw_heatmap(ax: "Axes", grid: pd.DataFrame, scale: str) -> None:
    scale = scale if grid.notna().any(axis=None) else "linear"  # A logarithm needs some value.
    image = ax.imshow(grid.values, origin="lower", aspect="auto", cmap="viridis", norm=scale)
    ax.figure.colorbar(image, ax=ax)
    for axis, values in [(ax.xaxis, grid.columns), (ax.yaxis, grid.index)]:
        shown = range(0, len(values), -(-len(values) // 6))
        labels = [text_of(values[index]) for index in shown]
        axis.set_ticks(shown, list(map(as_typed, labels)), fontsize="small")
        axis.set_label_text(values.name.removeprefix(POLICY_AXIS))
    if max(grid.shape) <= 6:
        for (row, column), value in np.ndenumerate(grid.values):
            colour = "black" if np.asarray(image.norm(value)) > 0.5 else "white"
            text = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
            text = "" if np.isnan(value) else text
            ax.text(column, row, text, color=colour, ha="center", va="center", fontsize="small")
