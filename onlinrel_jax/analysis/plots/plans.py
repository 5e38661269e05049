"""The figure of a trial's plan."""

from typing import TYPE_CHECKING

import pandas as pd

from onlinrel_jax.analysis.plots import layout
from onlinrel_jax.analysis.plots.layout import NewFigure
from onlinrel_jax.analysis.plots.styles import as_typed, style, styles_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS = {
    "false_positives": "False positives",
    "calibrated_power": "Power, calibrated",
    "reward": "Reward a participant",
    "bias": "Bias",
    "coverage": "Coverage",
    "width": "Median width",
}


def plot_plan(
    table: pd.DataFrame, comparison: str, level: float, power: float, figure: NewFigure
) -> "Figure":
    """A design has a colour, and a method its dashes."""
    groups = table.groupby(["design", "method"], sort=False)
    layout.check_size(lines=len(groups))
    designs, methods, sizes = (table.index.unique(x).tolist() for x in range(3))
    looks, drawn = styles_of(designs), layout.panels([*_PANELS.values()], 3, figure, (2.9, 2.2))
    aims = {"false_positives": 1 - level, "calibrated_power": power, "bias": 0, "coverage": level}
    for name, ax in zip(_PANELS, drawn.axes, strict=True):
        lines = []
        for (design, method), own in groups:
            look = looks[design] | {"linestyle": style(methods.index(method))["linestyle"]}
            x, y, error = own.index.get_level_values("size"), own[name], 1.96 * own[f"{name}_se"]
            lines += ax.plot(x, y, label=as_typed(f"{design}, {method}"), lw=1.2, **look)
            ax.vlines(x, y - error, y + error, color=look["color"], lw=0.8)
        if name in aims:
            ax.axhline(aims[name], color="0.6", lw=0.8, zorder=0)
        ax.set(xlabel="Participants", xscale="log")
        ax.set_xticks(shown := sizes[:: -(-len(sizes) // 5)], [f"{x:,}" for x in shown])
        ax.xaxis.minorticks_off()
    caption = (
        f"{comparison}, with {100 * level:g}% intervals. Grey lines are the aims, and bars hold "
        "95% of the Monte-Carlo error."
    )
    return layout.finish(drawn, caption, lines)
