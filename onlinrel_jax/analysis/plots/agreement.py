"""How far measured figures lie from those of another program."""

from typing import TYPE_CHECKING

import pandas as pd

from onlinrel_jax.analysis.plots import layout
from onlinrel_jax.analysis.plots.layout import NewFigure
from onlinrel_jax.analysis.plots.styles import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_agreement(tables: dict[str, pd.DataFrame], figure: NewFigure) -> "Figure":
    """A panel for each table, with the `z` of each of its rows."""
    rows = max(map(len, tables.values()))
    drawn = layout.panels([*tables], len(tables), figure, (3.3, 0.9 + 0.2 * rows))
    for ax, table in zip(drawn.axes, tables.values(), strict=True):
        ax.axvspan(-3, 3, color="0.92")
        ax.plot(table["z"], table.index, "o", color=style(0)["color"], markersize=4)
        ax.set(xlabel="Standard errors", ylim=(len(table) - 0.5, -0.5))
    return layout.finish(drawn, "Measured less independent. The band holds three standard errors.")
