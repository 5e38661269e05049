"""What all figures share: styles that survive grey print, panels, legends and captions.

Users' labels are shown as they were typed: `$` starts no formula, and `_` hides nothing.
"""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from onlinrel_jax.core.checks import is_number
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import POLICY_AXIS, attributes_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

NewFigure = Callable[..., "Figure"]

MOST_PANELS, MOST_LINES = 48, 40

# Okabe and Ito's palette, less its yellow. Dashes and markers carry the same distinction in grey,
# and the three lengths share no factor, so that 140 policies pass before a style comes again.
_COLOURS = ("#0072B2", "#D55E00", "#000000", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = ("o", "s", "^", "D", "v")
_LONGEST_LEGEND_INSIDE = 6
_PANEL_INCHES = (3.3, 2.6)


class TooLargeToDraw(SettingError):
    """Nobody could read the figure. A report goes on without it."""


def pyplot_figure(**options: Any) -> "Figure":
    """A figure that a notebook shows."""
    import matplotlib.pyplot as plt  # Here, because importing it takes half a second.

    return plt.figure(**options)


def style(index: int) -> dict[str, Any]:
    """The look of the policy at this place in a result."""
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 4,
    }


def check_size(panels: int = 1, lines: int = 1) -> None:
    for count, most, what in [(panels, MOST_PANELS, "panels"), (lines, MOST_LINES, "entries")]:
        if count > most:
            raise TooLargeToDraw(
                f"it would take {count:,} {what}, and a figure holds at most {most}: "
                "draw a part of the result, chosen with .sel()"
            )


def panels(
    titles: Sequence[str], across: int, new_figure: NewFigure, inches: Any = _PANEL_INCHES
) -> "Figure":
    """A figure with a panel for each title, `across` to a row if that makes a good shape."""
    check_size(panels=len(titles))
    if not (across <= 6 and len(titles) <= 3 * across**2):
        across = math.ceil(math.sqrt(len(titles)))
    down, scale = -(-len(titles) // across), 1.4 if len(titles) == 1 else 1
    size = (inches[0] * across * scale, inches[1] * down * scale)
    figure = new_figure(figsize=size, layout="constrained")
    for index, title in enumerate(titles):
        ax = figure.add_subplot(down, across, index + 1)
        wrapped = textwrap.fill(title, int(12 * inches[0] * scale))
        ax.set_title(wrapped, fontsize="small", loc="left", parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def finish(figure: "Figure", caption: str, lines: Sequence[Any] = ()) -> "Figure":
    """Add the caption, and a legend for which the figure grows."""
    width, height = figure.get_size_inches()
    if lines:
        legend = _legend(figure, lines, loc="outside right upper", ncols=-(-len(lines) // 20))
        box = legend.get_window_extent()
        width, height = width + box.width / figure.dpi, max(height, box.height / figure.dpi + 0.4)
    figure.set_size_inches(width, height + 0.3)
    text = textwrap.fill(caption, int(15 * width))
    figure.supxlabel(text, fontsize=8, x=0.01, ha="left", parse_math=False)
    return figure


def add_legend(ax: "Axes", lines: Sequence[Any], *, beside: bool = False) -> None:
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": -(-len(lines) // 20)}
    _legend(ax, lines, **(place if beside or len(lines) > _LONGEST_LEGEND_INSIDE else {}))


def _legend(owner: Any, lines: Sequence[Any], **place: Any) -> Any:
    labels = [drawn_text(line.get_label()) for line in lines]
    legend = owner.legend(lines, labels, frameon=False, handlelength=3, fontsize="small", **place)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return legend


def spans_decades(values: Any) -> bool:
    """Whether a linear axis would hide the smaller values."""
    known = np.asarray(values)[np.isfinite(values)]
    return bool(known.size and 0 < 20 * known.min() < known.max())


def round_name(table: Any) -> str:
    """The round of a table's rows. Swept horizons each have their own."""
    rounds = table["round"].unique()
    return f"round {rounds[0]:,}" if len(rounds) == 1 else "the last round"


def metric_name(metric: str) -> str:
    return attributes_of(metric)["long_name"].capitalize()


def drawn_text(label: str) -> str:
    """Matplotlib knows one kind of line break."""
    return "\n".join(label.splitlines())


def text_of(value: Any) -> str:
    return f"{value:.{10 if value % 1 == 0 else 6}g}" if is_number(value) else str(value)


def title_of(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name.removeprefix(POLICY_AXIS)}={text_of(x)}" for name, x in values.items())
