"""A band that suits its axis, even if that is made logarithmic later."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

_DEEPEST = 10  # On a logarithmic axis, a band ends at the mean over this.


class Shading(PolyCollection):
    def __init__(
        self, linear: list[np.ndarray], logarithmic: list[np.ndarray], **look: Any
    ) -> None:
        super().__init__(linear, **look)
        self._logarithmic = PolyCollection(logarithmic).get_paths()

    def get_paths(self) -> Any:
        is_log = self.axes is not None and self.axes.get_yscale() == "log"
        return self._logarithmic if is_log else super().get_paths()


def shade(
    ax: Axes, x: np.ndarray, mean: np.ndarray, low: np.ndarray, high: np.ndarray, color: Any
) -> None:
    if not x.size:
        return
    cut = np.where(mean > 0, np.maximum(low, mean / _DEEPEST), np.nan)
    outlines = (_outlines(x, bottom, high) for bottom in (low, cut))
    ax.add_collection(Shading(*outlines, color=color, alpha=0.25, linewidth=0), autolim=False)
    # A logarithmic axis reaches down to the least positive value that it is told of.
    for edge in (np.where((low > 0) & (mean > 0), cut, low), cut, high):
        ax.update_datalim(np.column_stack([x, edge]))


def _outlines(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
    """One for each stretch in which both edges are known."""
    return [
        np.vstack([np.column_stack([x, low])[known], np.column_stack([x, high])[known][::-1]])
        for known in np.ma.clump_unmasked(np.ma.masked_invalid(low + high))
    ]
