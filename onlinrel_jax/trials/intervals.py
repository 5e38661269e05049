"""What every method answers."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Intervals(NamedTuple):
    """Each is an array [run, ..., arm]. An interval reaches `below` and `above` its `centre`."""

    estimate: np.ndarray
    se: np.ndarray
    centre: np.ndarray
    below: np.ndarray
    above: np.ndarray

    @classmethod
    def around(cls, estimate: np.ndarray, se: np.ndarray, multiple: np.ndarray) -> "Intervals":
        return cls(estimate, se, estimate, multiple * se, multiple * se)

    @classmethod
    def joined(cls, blocks: Iterable["Intervals"]) -> "Intervals":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    def minus(self, versus: int | None, both: np.ufunc = np.hypot) -> "Intervals":
        """Each arm less that one, where their errors are independent (Newcombe, 1998)."""
        if versus is None:
            return self
        other = Intervals(*(x[..., versus, None] for x in self))
        return Intervals(
            self.estimate - other.estimate,
            np.hypot(self.se, other.se),
            self.centre - other.centre,
            both(self.below, other.above),
            both(self.above, other.below),
        )

    def where(self, is_known: np.ndarray) -> "Intervals":
        blanks = np.nan, np.nan, 0, np.inf, np.inf
        return Intervals(*(np.where(is_known, x, y) for x, y in zip(self, blanks, strict=True)))

    def distance_from_zero(self) -> np.ndarray:
        """With its sign, in units of the interval's reach. Beyond ±1 the interval leaves 0 out."""
        towards = np.where(self.centre > 0, self.below, self.above)
        return np.where(self.centre == 0, 0 * self.estimate, self.centre / towards)
