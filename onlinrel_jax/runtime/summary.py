"""Summary mode: curves reduced to their means and spreads over the independent units.

The unit is the instance, averaged over its seeds; or the seed, if there is only one instance.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    units: int
    mean: np.ndarray
    squares: np.ndarray  # Σ (x − mean)²

    def merge(self, other: "Moments") -> "Moments":
        """Chan's pairwise update, which never subtracts two large sums."""
        units, step = self.units + other.units, other.mean - self.mean
        between = step**2 * (self.units * other.units / units)
        mean = self.mean + step * (other.units / units)
        return Moments(units, mean, self.squares + other.squares + between)

    def sd(self) -> np.ndarray:
        return np.sqrt(self.squares / (self.units - 1 or np.nan))


class Part(NamedTuple):
    """The moments of whole instances, or of some seeds of one instance."""

    first_instance: int
    first_seed: int
    instances: int
    moments: Moments


def condense(curves: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """From [policy, instance, seed, round] to final values and moments."""
    condensed = {}
    for metric, x in curves.items():
        units = x.mean(2) if x.shape[1] > 1 else x[:, 0]
        condensed[f"{metric}_final"] = x[..., -1].copy()
        condensed[f"{metric}_mean"] = units.mean(1)
        condensed[f"{metric}_squares"] = units.var(1) * units.shape[1]
    return condensed


def merge_parts(parts: list[Part], instances: int) -> Moments:
    """Parts are sorted first, so that the last bits do not depend on which arrived when."""
    wholes = []
    for _, group in itertools.groupby(sorted(parts, key=lambda p: p[:2]), lambda p: p[0]):
        own = list(group)
        merged = functools.reduce(Moments.merge, (part.moments for part in own))
        is_one_unit = own[0].instances == 1 and instances > 1
        wholes.append(Moments(1, merged.mean, 0 * merged.squares) if is_one_unit else merged)
    return functools.reduce(Moments.merge, wholes)
