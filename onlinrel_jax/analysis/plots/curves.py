"""Regret curves with their bands."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from onlinrel_jax.analysis.plots import layout
from onlinrel_jax.analysis.plots.layout import NewFigure, pyplot_figure
from onlinrel_jax.analysis.plots.styles import Looks
from onlinrel_jax.analysis.statistics.problems import Results, problems_in, usual_columns
from onlinrel_jax.analysis.statistics.views import View
from onlinrel_jax.core.errors import SettingError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NO_VALUES = "No recorded round has a mean:\nruns stop too early, or are censored"
_MARKERS_A_CURVE = 4


def plot_regret(
    result: Results,
    ax: Any = None,
    *,
    level: float = 0.95,
    kind: str = "pointwise",
    metric: str = "regret",
    per: str | None = None,
    baseline: str | None = None,
    ratio: bool = False,
    xscale: str | None = None,
    yscale: str | None = None,
    order: Sequence[str] | None = None,
    colors: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
    width: float | None = None,
    columns: int | None = None,
    caption: bool = True,
    figure: NewFigure = pyplot_figure,
) -> Any:
    """Draw each policy's mean curve and band, and return the axes.

    Args:
        result: one result, or {title: result}. A dict, a swept result or an array metric gets a
            panel for each problem or element and one legend, and an array of axes comes back.
        ax: the axes to draw on, one for each panel. By default a new figure.
        level, kind, metric: as in `band`.
        per: "round" divides the curve by t, and "sqrt" by √t.
        baseline: a policy whose curve is subtracted from all, run by run.
        ratio: divide by the baseline's mean curve, in place of subtracting.
        xscale, yscale: "linear", "log" or "symlog". By default all panels are logarithmic in y if
            one of them would otherwise hide a policy, and a single plot is linear.
        order: the policies to draw, in this order.
        colors, labels: {policy: colour} and {policy: text for the legend}, which may hold $maths$.
        width: of the whole figure, in inches.
        columns: the panels in a row.
        caption: name the band, its level and the runs, in the title or below the panels.
        figure: the function that makes a new figure.
    """
    problems, view = problems_in(result, metric), View(metric, per, baseline, ratio)
    layout.check_size(panels=len(problems))
    bands = [view.bands(own, level, kind) for own in problems.values()]
    looks = Looks(order, colors, labels).of(x for own in bands for x in own["policy"].values)
    description = "; or ".join(dict.fromkeys(x.attrs["description"] for x in bands)) * caption
    is_single = isinstance(result, xr.Dataset) and list(problems) == [""]
    if not is_single:
        layout.check_size(lines=len(looks))
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) != len(problems):
            raise SettingError(
                f"result has {len(problems)} problem(s), and ax has {len(axes)}: give one for "
                "each, or choose one with .sel()"
            )
        for own, title in zip(axes, problems, strict=True):
            if title:
                layout.set_title(own, title, "medium")
    elif is_single and width is None:
        axes = [figure(layout="constrained").subplots()]
    else:
        across = usual_columns(result, metric, len(problems))
        axes = layout.panels(list(problems), across, figure, width=width, columns=columns).axes

    lines: dict[str, Any] = {}
    for own, each in zip(axes, bands, strict=True):
        lines |= draw_bands(own, each, looks)
    layout.label_axes(axes, "Round", view.name())
    if not (is_single or yscale or ax is not None):
        means = [x["mean"].where(x["policy"].isin(list(looks))) for x in bands]
        if not any((x < 0).any() for x in means):  # A logarithmic axis would hide that stretch.
            yscale = layout.scale_for([x.max("round").values for x in means])
    layout.set_scales(axes, xscale=xscale, yscale=yscale)
    drawn = [lines[name] for name in looks]
    if ax is None and not (is_single and width is None):
        layout.finish(axes[0].figure, description, drawn)
    else:
        layout.add_legend(axes[0], drawn)
        if is_single and description:
            layout.set_title(axes[0], textwrap.fill(description, 90))
    return axes[0] if is_single else np.array(axes)


def draw_bands(ax: "Axes", bands: xr.Dataset, looks: Mapping[str, Any]) -> dict[str, Any]:
    """Draw those policies of `band`'s output that have a look, and return their lines."""
    from matplotlib import rcParams
    from matplotlib.ticker import MaxNLocator

    from onlinrel_jax.analysis.plots.shading import shade  # Here, because it imports matplotlib.

    bands = bands.dropna("round", how="all")  # Rounds that only another horizon recorded.
    rounds, lines = bands["round"].values, {}
    if not rounds.size:
        ax.text(0.5, 0.5, _NO_VALUES, ha="center", va="center", transform=ax.transAxes)
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    thin = {"linewidth": 0.65 * rcParams["lines.linewidth"]} if inches < 2 else {}
    held = [str(label) for label in bands["policy"].values]
    for index, (label, look) in enumerate(looks.items()):
        if label in held:
            own = bands.isel(policy=held.index(label))
            mean, low, high = (own[x].values for x in ("mean", "low", "high"))
            shade(ax, rounds, mean, low, high, look["color"])
            # Spaced along the drawn line, and staggered, so that close curves show their markers.
            gap = 1 / _MARKERS_A_CURVE
            marks = (gap * (index + 0.5) / len(looks), gap) if len(rounds) > 1 else None
            (lines[label],) = ax.plot(rounds, mean, **{"markevery": marks} | thin | look)
    if ax.get_xscale() == "linear":  # More would collide, at five digits each.
        ax.xaxis.set_major_locator(
            MaxNLocator(max(2, min(5, int(1.6 * inches))), steps=[1, 2, 2.5, 5, 10])
        )
    ax.update_datalim([(0, 1)], updatey=False)
    return lines
