"""Regret curves with their bands."""

import textwrap
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from onlinrel_jax.analysis.plots.layout import (
    NewFigure,
    add_legend,
    check_size,
    finish,
    metric_name,
    panels,
    pyplot_figure,
    spans_decades,
    style,
    title_of,
)
from onlinrel_jax.analysis.statistics.bands import band
from onlinrel_jax.core.errors import SettingError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_regret(
    result: xr.Dataset,
    ax: "Axes | None" = None,
    *,
    level: float = 0.95,
    kind: str = "pointwise",
    metric: str = "regret",
) -> Any:
    """Draw each policy's mean curve and band, on `ax` or on a new figure, and return the axes.

    A swept result gets a panel for each of its environments, and an array of axes comes back.
    The title names the band, its level and the runs. The other arguments are those of `band`.
    """
    bands = band(result, level, kind=kind, metric=metric)
    swept = [str(dim) for dim in bands.dims if dim not in ("policy", "round")]
    if swept and ax is None:
        return np.array(regret_figure(bands, pyplot_figure).axes)
    if swept:
        raise SettingError(f"result has several values of {swept[0]!r}: choose one with .sel()")
    ax = ax or pyplot_figure(layout="constrained").subplots()
    add_legend(ax, draw_bands(ax, bands))
    ax.set_title(textwrap.fill(bands.attrs["description"], 90), fontsize="small", loc="left")
    return ax


def regret_figure(bands: xr.Dataset, new_figure: NewFigure) -> "Figure":
    """The output of `band`, with a panel for each combination of the swept values."""
    swept = [str(dim) for dim in bands.dims if dim not in ("policy", "round")]
    check_size(lines=bands.sizes["policy"])
    cells = [dict(zip(swept, x, strict=True)) for x in product(*(bands[d].values for d in swept))]
    across = bands.sizes[swept[-1]] if swept else 1
    figure = panels([title_of(cell) for cell in cells], across, new_figure)
    for ax, cell in zip(figure.axes, cells, strict=True):
        own = bands.sel(cell)
        lines = draw_bands(ax, own)
        if spans_decades(own["mean"].max("round").values):
            ax.set_yscale("log")
    return finish(figure, bands.attrs["description"], lines)


def draw_bands(ax: "Axes", bands: xr.Dataset, only: list[str] | None = None) -> list[Any]:
    """Draw the output of `band`. Policies keep their styles when `only` some are drawn."""
    bands = bands.dropna("round", how="all")  # Rounds that only another horizon recorded.
    rounds, lines = bands["round"].values, []
    for index, label in enumerate(bands["policy"].values):
        if only is not None and label not in only:
            continue
        own, look = bands.isel(policy=index), style(index)
        ax.fill_between(rounds, own["low"], own["high"], color=look["color"], alpha=0.25, lw=0)
        marks = slice(len(rounds) - 1, None, -max(1, len(rounds) // 5))
        lines += ax.plot(rounds, own["mean"], label=label, markevery=marks, lw=1.1, **look)
    ax.set(xlabel="Round", ylabel=metric_name(bands.attrs["metric"]))
    ax.set_xlim(left=0)
    ax.locator_params("x", nbins=5)  # More would collide, at five digits each.
    ax.spines[["top", "right"]].set_visible(False)
    return lines
