"""What all figures share: panels, scales, legends and captions. The rest is matplotlib's style."""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from onlinrel_jax.analysis.plots.styles import as_typed
from onlinrel_jax.core.checks import as_count, check_choice, check_number
from onlinrel_jax.core.errors import SettingError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

NewFigure = Callable[..., "Figure"]

MOST_PANELS, MOST_LINES = 48, 40
_LONGEST_LEGEND_INSIDE = 6
_PANEL_INCHES = (3.3, 2.6)
_SCALES = ("linear", "log", "symlog")


class TooLargeToDraw(SettingError):
    """Nobody could read the figure. A report goes on without it."""


def pyplot_figure(**options: Any) -> "Figure":
    """A figure that a notebook shows."""
    import matplotlib.pyplot as plt  # Here, because importing it takes half a second.

    return plt.figure(**options)


def check_size(panels: int = 1, lines: int = 1) -> None:
    for count, most, what in [(panels, MOST_PANELS, "panels"), (lines, MOST_LINES, "entries")]:
        if count > most:
            raise TooLargeToDraw(
                f"it would take {count:,} {what}, and a figure holds at most {most}: "
                "draw a part of the result, chosen with .sel()"
            )


def panels(
    titles: Sequence[str],
    across: int,
    new_figure: NewFigure,
    inches: Any = _PANEL_INCHES,
    *,
    width: float | None = None,
    columns: int | None = None,
) -> "Figure":
    """A figure with a panel for each title, `across` to a row if that makes a good shape.

    `width` and `columns` are the user's, and come before all else.
    """
    check_size(panels=len(titles))
    if columns is not None:
        across = as_count("columns", columns, most=MOST_PANELS)
    elif not (across <= 6 and len(titles) <= 3 * across**2):
        across = math.ceil(math.sqrt(len(titles)))
    if width is None:
        scale = 1.4 if len(titles) == 1 else 1
    else:
        check_number("width", width, at_least=1, at_most=100)
        scale = width / (inches[0] * across)
    down, height = -(-len(titles) // across), max(inches[1] * scale, min(inches[1], 1.9))
    figure = new_figure(figsize=(inches[0] * across * scale, height * down), layout="constrained")
    for index, title in enumerate(titles):
        ax = figure.add_subplot(down, across, index + 1)
        is_narrow = inches[0] * scale < 2.4
        wrapped = textwrap.fill(title, int(13 * inches[0] * scale))
        set_title(ax, wrapped, "small" if is_narrow else "medium")
        if is_narrow:
            ax.tick_params(which="both", labelsize="x-small", pad=2)
            for axis in (ax.xaxis, ax.yaxis):
                axis.label.set_fontsize("small")
    return figure


def set_title(ax: "Axes", text: str, size: str = "small") -> None:
    """Where `ax.set_title` puts one, so that a later call replaces it."""
    ax.set_title(as_typed(text), fontsize=size)


def label_axes(axes: Sequence["Axes"], x: str, y: str) -> None:
    """Of panels side by side, only the first has the y label."""
    for ax in axes:
        place = ax.get_subplotspec()
        ax.set_xlabel(as_typed(x))
        if ax is axes[0] or place is None or place.is_first_col():
            ax.set_ylabel(as_typed(y))


def set_scales(axes: Iterable["Axes"], **scales: str | None) -> None:
    for name, scale in scales.items():
        if scale is not None:
            check_choice(name, scale, _SCALES)
    for ax in axes:
        ax.set(**{k: x for k, x in scales.items() if x not in (None, getattr(ax, f"get_{k}")())})


def scale_for(panels: Sequence[Any]) -> str:
    """One for all panels: logarithmic if some would otherwise hide its smaller values."""
    is_positive = all(not (np.asarray(values) <= 0).any() for values in panels)
    return "log" if is_positive and any(map(spans_decades, panels)) else "linear"


def spans_decades(values: Any) -> bool:
    known = np.asarray(values)[np.isfinite(values)]
    return bool(known.size and 0 < 20 * known.min() < known.max())


def finish(figure: "Figure", caption: str, lines: Sequence[Any] = ()) -> "Figure":
    """Add a legend above the panels and a caption below. The figure grows only in height."""
    width, height = figure.get_size_inches()
    if lines:
        for rows in range(1, len(lines) + 1):
            legend = _legend(
                figure, lines, loc="outside upper center", ncols=-(-len(lines) // rows)
            )
            box = legend.get_window_extent()
            if box.width < (width - 0.1) * figure.dpi or rows == len(lines):
                break
            legend.remove()
        height += box.height / figure.dpi + 0.05
    if caption:
        text = figure.supxlabel("", fontsize="x-small", x=0.01, ha="left")
        size = float(text.get_fontsize())
        wrapped = textwrap.wrap(caption, int(125 * width / size))
        text.set_text(as_typed("\n".join(wrapped)))
        height += 0.08 + len(wrapped) * size / 60
    figure.set_size_inches(width, height)
    return figure


def add_legend(ax: "Axes", lines: Sequence[Any], *, beside: bool = False) -> None:
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": -(-len(lines) // 20)}
    _legend(ax, lines, **(place if beside or len(lines) > _LONGEST_LEGEND_INSIDE else {}))


def _legend(owner: Any, lines: Sequence[Any], **place: Any) -> Any:
    import matplotlib

    ours = {"frameon": False, "handlelength": 2.6, "fontsize": "small", "columnspacing": 1.2}
    now, usual = matplotlib.rcParams, matplotlib.rcParamsDefault
    ours = {k: x for k, x in ours.items() if now[f"legend.{k}"] == usual[f"legend.{k}"]}  # type: ignore[index]
    # Given so, a label that begins with _ is not hidden.
    return owner.legend(lines, [line.get_label() for line in lines], **ours, **place)
