"""Summary mode: curves reduced to their means, spreads and skews over the independent units.

The unit is the instance, averaged over its seeds; or the seed, if there is only one instance.
"""

import functools
import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

from onlinrel_jax.core.result import SUMMARY_DIMS, is_censored
from onlinrel_jax.runtime.columns import Column
from onlinrel_jax.runtime.curves import Arrays, Curves


class Moments(NamedTuple):
    units: int
    mean: np.ndarray
    squares: np.ndarray  # Σ (x − mean)²
    cubes: np.ndarray  # Σ (x − mean)³

    def merge(self, other: "Moments") -> "Moments":
        """Chan's pairwise update, which never subtracts two large sums."""
        units, step = self.units + other.units, other.mean - self.mean
        between = step**2 * (self.units * other.units / units)
        mean = self.mean + step * (other.units / units)
        crossed = self.units * other.squares - other.units * self.squares
        shifted = step * (between * (self.units - other.units) + 3 * crossed) / units
        squares = self.squares + other.squares + between
        return Moments(units, mean, squares, self.cubes + other.cubes + shifted)

    def sd(self) -> np.ndarray:
        return np.sqrt(self.squares / (self.units - 1 or np.nan))

    def skew(self) -> np.ndarray:
        return np.where(self.squares == 0, 0, self.cubes * self.units**0.5 / self.squares**1.5)


class Part(NamedTuple):
    """The moments of whole instances, or of some seeds of one instance."""

    first_instance: int
    first_seed: int
    instances: int
    moments: Moments


class Summary(Curves):
    cure = ""

    def __init__(self, shape: tuple[int, ...], columns: Mapping[str, Column]) -> None:
        super().__init__(
            shape[:-1],
            {f"{k}_final": x._replace(dtype=np.dtype(float)) for k, x in columns.items()},
        )
        self._instances = shape[1]
        self._parts: dict[str, list[list[Part]]] = {
            x: [[] for _ in range(shape[0])] for x in columns
        }

    def take(self, row: int, target: tuple, arrays: Arrays, source: tuple) -> None:
        super().take(row, target, arrays, source)
        instances, seeds = target
        units = instances.size if instances.size > 1 else seeds.size
        for metric, parts in self._parts.items():
            moments = Moments(units, *(arrays[f"{metric}_{x}"] for x in Moments._fields[1:]))
            parts[row].append(Part(instances.min(), seeds.min(), instances.size, moments))

    @np.errstate(invalid="ignore")  # A censored run is infinite.
    def finish(self) -> Arrays:
        arrays = super().finish()
        for metric, parts in self._parts.items():
            merged = [merge_parts(own, self._instances) for own in parts]
            mean = np.array([moments.mean for moments in merged])
            if is_censored(metric):
                mean[np.isnan(mean)] = np.inf
            arrays |= {f"{metric}_mean": mean, f"{metric}_sd": np.array([x.sd() for x in merged])}
            arrays[f"{metric}_skew"] = np.array([x.skew() for x in merged])
        return arrays

    @staticmethod
    @np.errstate(invalid="ignore")
    def condensed(curves: Arrays) -> Arrays:
        """From [policy, instance, seed, round] to final values and moments."""
        condensed = {}
        for metric, x in curves.items():
            units = x.mean(2, float) if x.shape[1] > 1 else x[:, 0].astype(float, copy=False)
            condensed[f"{metric}_final"] = x[:, :, :, -1].copy()
            condensed[f"{metric}_mean"] = units.mean(1)
            residuals = units - units.mean(1, keepdims=True)
            condensed[f"{metric}_squares"] = np.einsum("pu...,pu...->p...", residuals, residuals)
            condensed[f"{metric}_cubes"] = np.einsum("pu...,pu...,pu...->p...", *[residuals] * 3)
        return condensed

    @staticmethod
    def can_be_a_piece(instances: int, all_seeds: bool) -> bool:
        return instances == 1 or all_seeds

    @staticmethod
    def can_use(is_whole: bool, done: np.ndarray) -> bool:
        """Moments cannot be taken apart, so a piece serves whole or not at all."""
        return is_whole and not done.any()

    @staticmethod
    def what(points: int) -> str:
        return "final values"

    @staticmethod
    def numbers(runs: int, points: int) -> int:
        return runs + 3 * points

    @staticmethod
    def variables(arrays: Arrays, columns: Mapping[str, Column]) -> dict[str, xr.Variable]:
        variables = {}
        for name, array in arrays.items():
            metric, part = name.rsplit("_", 1)
            column, (instances, seeds) = columns[metric], arrays[f"{metric}_final"].shape[1:3]
            # The counts let the analysis notice a selection of runs, which moments cannot follow.
            counts = {} if part == "final" else {"instances": instances, "seeds": seeds}
            attributes = column.attributes(metric) | counts
            variables[name] = xr.Variable(SUMMARY_DIMS[part] + column.axes, array, attributes)
        return variables

    @staticmethod
    def names(metric: str) -> list[str]:
        return [f"{metric}_{part}" for part in SUMMARY_DIMS]

    @staticmethod
    def finals(result: xr.Dataset, metric: str) -> np.ndarray:
        return result[f"{metric}_final"].values


def merge_parts(parts: list[Part], instances: int) -> Moments:
    """Parts are sorted first, so that the last bits do not depend on which arrived when."""
    wholes = []
    for _, group in itertools.groupby(sorted(parts, key=lambda p: p[:2]), lambda p: p[0]):
        own = list(group)
        merged = functools.reduce(Moments.merge, (part.moments for part in own))
        is_one_unit = own[0].instances == 1 and instances > 1
        none = 0 * merged.squares
        wholes.append(Moments(1, merged.mean, none, none) if is_one_unit else merged)
    return functools.reduce(Moments.merge, wholes)
