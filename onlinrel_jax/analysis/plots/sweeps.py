"""Final values across a sweep: against one setting, over two, and as paired differences."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from onlinrel_jax.analysis.plots import layout
from onlinrel_jax.analysis.plots.layout import (
    NewFigure,
    pyplot_figure,
    round_name,
    text_of,
    title_of,
)
from onlinrel_jax.analysis.statistics.bands import BANDS
from onlinrel_jax.analysis.statistics.runs import Runs
from onlinrel_jax.analysis.statistics.tables import compare, summarize
from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import DIMS, POLICY_AXIS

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
    figure: NewFigure = pyplot_figure,
) -> "Figure":
    """Final regret against a swept setting, with a panel for each value of the others.

    `over` is a dimension, such as "dim", or a policy's setting, such as "alpha". A policy that
    lacks the setting is a level line. `figure` makes the figure; the rest is as in `band`.
    """
    over = _axis(result, over)
    table = _with_series(result, summary_table(result, level, kind=kind, metric=metric), [over])
    names = table["series"].unique().tolist()
    layout.check_size(lines=len(names))
    values = _values(table[over])
    on_scale = pd.api.types.is_any_real_numeric_dtype(np.array(values))
    places = dict(zip(values, values if on_scale else range(len(values)), strict=True))

    drawn, groups = _panels(table, [dim for dim in swept_dims(result) if dim != over], figure)
    for ax, cell in zip(drawn.axes, groups, strict=True):
        lines = []
        for index, name in enumerate(names):
            own, look = cell[cell["series"] == name], dict(layout.style(index), label=name)
            own = own.assign(x=own[over].map(places)).sort_values("x")
            if own["x"].isna().all():
                low, high, mean = own.iloc[0][["low", "high", "mean"]]
                ax.axhspan(low, high, color=look["color"], alpha=0.2, lw=0)
                look["marker"] = ""
                lines.append(ax.axhline(mean, lw=1.1, **look))
            else:
                ax.vlines(own["x"], own["low"], own["high"], color=look["color"])
                lines += ax.plot(own["x"], own["mean"], lw=1.1, **look)
        if on_scale and layout.spans_decades(values):
            ax.set_xscale("log")
        if layout.spans_decades(cell["mean"]):
            ax.set_yscale("log")
        if len(values) <= 6 or not on_scale:
            ax.set_xticks(list(places.values()), map(text_of, values), parse_math=False)
            ax.set_xticks([], minor=True)
        ax.set(xlabel=over.removeprefix(POLICY_AXIS), ylabel=layout.metric_name(metric))
    bars = f"Bars: {100 * level:g}% {BANDS[kind]}" if table["runs"].max() > 1 else "No band"
    return layout.finish(
        drawn, f"At {round_name(table)}. {bars}; {Runs.of(result, metric)}.", lines
    )


def plot_heatmap(
    result: xr.Dataset, x: str, y: str, *, metric: str = "regret", figure: NewFigure = pyplot_figure
) -> "Figure":
    """Mean final regret over two swept settings, a panel for each policy that has both."""
    x, y = _axis(result, x), _axis(result, y)
    table = _with_series(result, summary_table(result, metric=metric), [x, y])
    table = table.dropna(subset=[x, y])
    if x == y or table.empty:
        raise SettingError(f"a heat map needs two settings of one policy, not {x!r} and {y!r}")
    others = [dim for dim in swept_dims(result) if dim not in (x, y)]
    drawn, groups = _panels(table, [*others, "series"], figure, inches=(3.6, 2.8))
    for ax, cell in zip(list(drawn.axes), groups, strict=True):
        grid = cell.pivot(index=y, columns=x, values="mean")
        _draw_heatmap(ax, grid.reindex(index=_values(cell[y]), columns=_values(cell[x])))
    caption = f"Mean {layout.metric_name(metric).lower()} at {round_name(table)}, with no band; "
    return layout.finish(
        drawn, f"{caption}{Runs.of(result, metric)}. Each panel has its own scale."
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
    drawn, groups = _panels(table, swept_dims(result), figure, inches=inches)
    for ax, cell in zip(drawn.axes, groups, strict=True):
        rows = np.arange(len(cell))
        ax.axvline(0, color="0.6", lw=0.8)
        ax.hlines(rows, cell["low"], cell["high"], color="black")
        ax.plot(cell["difference"], rows, "o", color="black", markersize=3)
        ax.set_yticks(
            rows, list(map(layout.drawn_text, labels)), fontsize="small", parse_math=False
        )
        ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"Difference in {metric.replace('_', ' ')}")
    bars = (
        f"Bars: {100 * level:g}% paired Student intervals, corrected for {len(table)} comparisons"
    )
    bars = bars if table["runs"].max() > 1 else "No band"
    return layout.finish(drawn, f"At {round_name(table)}. {bars}; {Runs.of(result, metric)}.")


def swept_dims(result: xr.Dataset) -> list[str]:
    return [str(dim) for dim in next(iter(result.values())).dims if dim not in DIMS]


def policy_axes(result: xr.Dataset) -> list[str]:
    return [str(name) for name in result.coords if str(name).startswith(POLICY_AXIS)]


def summary_table(result: xr.Dataset, level: float = 0.95, **options: Any) -> pd.DataFrame:
    """`summarize` as a flat table, with a column for each swept setting, the policies' too."""
    table = summarize(result, level, **options).reset_index()
    for place, axis in enumerate(policy_axes(result), start=1):
        table.insert(place, axis, table["policy"].map(_by_policy(result, axis)))
    return table


def _by_policy(result: xr.Dataset, name: str) -> dict[str, Any]:
    labels, values = (np.atleast_1d(result[x]).tolist() for x in ("policy", name))
    return {label: x for label, x in zip(labels, values, strict=True) if x != ""}


def _axis(result: xr.Dataset, name: str) -> str:
    axes = {axis.removeprefix(POLICY_AXIS): axis for axis in policy_axes(result)}
    axes |= {dim: dim for dim in swept_dims(result)}
    if name not in axes.values():
        check_choice("the swept setting", name, axes)
    return axes.get(name, name)


def _with_series(result: xr.Dataset, table: pd.DataFrame, shown: list[str]) -> pd.DataFrame:
    """Name each row by its policy, less the settings that are `shown` on the axes."""
    if not set(shown) & set(policy_axes(result)):
        return table.assign(series=table["policy"])
    families = _by_policy(result, "family")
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


def _draw_heatmap(ax: "Axes", grid: pd.DataFrame) -> None:
    scale = "log" if layout.spans_decades(grid.values) else "linear"
    image = ax.imshow(grid.values, origin="lower", aspect="auto", cmap="viridis", norm=scale)
    ax.figure.colorbar(image, ax=ax)
    for axis, values in [(ax.xaxis, grid.columns), (ax.yaxis, grid.index)]:
        shown = range(0, len(values), -(-len(values) // 6))
        labels = [text_of(values[index]) for index in shown]
        axis.set_ticks(
            shown, list(map(layout.drawn_text, labels)), fontsize="small", parse_math=False
        )
        axis.set_label_text(values.name.removeprefix(POLICY_AXIS))
    if max(grid.shape) <= 6:
        for (row, column), value in np.ndenumerate(grid.values):
            colour = "black" if np.asarray(image.norm(value)) > 0.5 else "white"
            text = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
            ax.text(column, row, text, color=colour, ha="center", va="center", fontsize="small")
