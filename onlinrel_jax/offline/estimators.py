"""The four estimators of a policy's value, from a few numbers for each row of a log.

With the weight w = π(a|x)/p of the logged arm, its reward r, a model q, and q̄ = Σₐ π(a|x)·q(x, a):

    ips = mean(w·r)      snips = Σ w·r / Σ w      dm = mean(q̄)      dr = mean(q̄ + w·(r − q))

See Dudík, Langford and Li (2011), and Swaminathan and Joachims (2015).
"""

from typing import NamedTuple

import numpy as np


class Judged(NamedTuple):
    """One target on every row."""

    weight: np.ndarray
    predicted: np.ndarray  # q
    expected: np.ndarray  # q̄
    unexplored: np.ndarray  # The target's probability of arms that are known to have had no chance.
    emphasis: np.ndarray  # 1, or 0 in the rows of an adaptive log that the target learnt from.

    def shares(self) -> np.ndarray:
        """How much each row counts, with a mean of 1."""
        return self.emphasis / (self.emphasis.mean() or np.nan)

    def counted(self, clip: float | None = None) -> np.ndarray:
        """The weights, as the estimators count them."""
        return np.nan_to_num(self.shares()) * self.weight.clip(max=clip or np.inf)


class Estimate(NamedTuple):
    mean: float
    errors: np.ndarray  # Each row's part in its error, which is their mean.

    @property
    def se(self) -> float:
        rows = len(self.errors)  # A position may have only one.
        return float(self.errors.std(ddof=1) / np.sqrt(rows)) if rows > 1 else np.nan

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.mean - other.mean, self.errors - other.errors)


def estimates(judged: Judged, rewards: np.ndarray, clip: float | None) -> dict[str, Estimate]:
    def mean_of(terms: np.ndarray) -> Estimate:
        return Estimate(mean := (emphasis * terms).mean(), emphasis * (terms - mean))

    weight, emphasis = judged.weight.clip(max=clip or np.inf), judged.shares()
    share = emphasis * weight / ((emphasis * weight).mean() or np.nan)
    normalised = (share * rewards).mean()
    robust = mean_of(judged.expected + weight * (rewards - judged.predicted))
    return {
        "ips": mean_of(weight * rewards),
        "snips": Estimate(normalised, share * (rewards - normalised)),
        # The spread of its own rows would leave out the model's error.
        "dm": Estimate(mean_of(judged.expected).mean, robust.errors),
        "dr": robust,
    }


def effective_sample_size(weight: np.ndarray) -> float:
    """How many rows of equal weight would be as precise."""
    return float(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0.0
