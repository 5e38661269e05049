"""Regret curves with their bands, safe for colour-blind readers and in grey."""

import textwrap
from typing import TYPE_CHECKING, Any

import xarray as xr

from onlinrel_jax.analysis.bands import band
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import METRICS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, less its yellow. Dashes and markers carry the same distinction in grey,
# and the three lengths share no factor, so that 140 policies pass before a style comes again.
_COLOURS = ("#0072B2", "#D55E00", "#000000", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = ("o", "s", "^", "D", "v")
_LONGEST_LEGEND_INSIDE = 6


def plot_regret(
    result: xr.Dataset,
    ax: "Axes | None" = None,
    *,
    level: float = 0.95,
    kind: str = "pointwise",
    metric: str = "regret",
) -> "Axes":
    """Draw each policy's mean curve and band, on `ax` or on a new figure, and return the axes.

    The title names the band, its level and the runs. The other arguments are those of `band`.
    """
    bands = band(result, level, kind=kind, metric=metric)
    if swept := [dim for dim in bands.dims if dim not in ("policy", "round")]:
        raise SettingError(f"result has several values of {swept[0]!r}: choose one with .sel()")
    if ax is None:
        import matplotlib.pyplot as plt  # Here, because importing it takes half a second.

        _, ax = plt.subplots(layout="constrained")
    draw_bands(ax, bands)
    ax.set_title(textwrap.fill(bands.attrs["description"], 90), fontsize="small", loc="left")
    return ax


def style(index: int) -> dict[str, Any]:
    """The look of the policy at this place in a result."""
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 4,
    }


def draw_bands(ax: "Axes", bands: xr.Dataset, only: list[str] | None = None) -> None:
    """Draw the output of `band`. Policies keep their styles when `only` some are drawn."""
    rounds, lines = bands["round"].values, []
    for index, label in enumerate(bands["policy"].values):
        if only is not None and label not in only:
            continue
        own, look = bands.isel(policy=index), style(index)
        ax.fill_between(rounds, own["low"], own["high"], color=look["color"], alpha=0.25, lw=0)
        marks = slice(len(rounds) - 1, None, -max(1, len(rounds) // 5))
        lines += ax.plot(rounds, own["mean"], label=label, markevery=marks, lw=1.1, **look)
    metric = bands.attrs["metric"]
    ax.set(xlabel="Round", ylabel=METRICS.get(metric, metric).capitalize())
    ax.set_xlim(left=0)
    ax.spines[["top", "right"]].set_visible(False)
    add_legend(ax, lines)


def add_legend(ax: "Axes", lines: list[Any]) -> None:
    """A legend that shows labels as they were typed: `$` is no formula, and `_` hides nothing."""
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    beside["ncols"] = -(-len(lines) // 20)
    place = beside if len(lines) > _LONGEST_LEGEND_INSIDE else {}
    labels = [line.get_label() for line in lines]
    legend = ax.legend(lines, labels, frameon=False, handlelength=3, fontsize="small", **place)
    for text in legend.get_texts():
        text.set_parse_math(False)
