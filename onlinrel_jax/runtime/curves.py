"""What is kept of the runs: here every run's curve. summary.py has the other way."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from onlinrel_jax.core.result import DIMS
from onlinrel_jax.runtime.columns import Column

Arrays = dict[str, np.ndarray]


class Curves:
    """Gathers the pieces of a request. `shape` is that of all its curves."""

    cure = ", or keep only a summary"

    def __init__(self, shape: tuple[int, ...], columns: Mapping[str, Column]) -> None:
        self.arrays = {name: np.empty(shape + x.shape, x.dtype) for name, x in columns.items()}

    def take(self, row: int, target: tuple, arrays: Arrays, source: tuple) -> None:
        """Keep one policy's share of a piece."""
        for name, array in self.arrays.items():
            array[row][target] = arrays[name][source]

    def finish(self) -> Arrays:
        arrays, self.arrays = self.arrays, {}
        return arrays

    @staticmethod
    def condensed(curves: Arrays) -> Arrays:
        """What a piece holds of its curves."""
        return curves

    @staticmethod
    def can_be_a_piece(instances: int, all_seeds: bool) -> bool:
        return True

    @staticmethod
    def can_use(is_whole: bool, done: np.ndarray) -> bool:
        """Whether a stored piece serves, given which of its runs are already `done`."""
        return not done.all()

    @staticmethod
    def what(points: int) -> str:
        return f"{points:,} recorded rounds"

    @staticmethod
    def numbers(runs: int, points: int) -> int:
        """How many a result holds, for each policy and metric."""
        return runs * points

    @staticmethod
    def variables(arrays: Arrays, columns: Mapping[str, Column]) -> dict[str, xr.Variable]:
        return {
            k: xr.Variable(DIMS + x.axes, arrays[k], x.attributes(k)) for k, x in columns.items()
        }

    @staticmethod
    def names(metric: str) -> list[str]:
        """Its variables. The first holds the runs."""
        return [metric]

    @staticmethod
    def finals(result: xr.Dataset, metric: str) -> np.ndarray:
        return result[metric].values[..., -1]
