"""Intervals that hold with rare clicks, skewed weights, and arms that a log never tried.

If the truth lies a distance h from the estimate, the log has missed some rewards on that side, and
with them some of the variance. So, as in Wilson's interval, h solves h² = z²·(se² + h·jump/ESS).
The jump is the size of such a reward: for clicks, 1 − mean upwards and the mean downwards.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from onlinrel_jax.analysis.statistics.intervals import reach
from onlinrel_jax.core.checks import as_reward_range
from onlinrel_jax.offline.estimators import Judged, effective_sample_size

_SURE = 3.5  # Standard errors.


class Rewards(NamedTuple):
    """Those of a log, and what a reward can be."""

    seen: np.ndarray
    least: float
    most: float

    @classmethod
    def checked(cls, seen: np.ndarray, limits: Any) -> "Rewards":
        low, high = seen.min(), seen.max()
        if limits is not None:
            return cls(seen, *as_reward_range(limits, low, high))
        if low >= 0:
            return cls(seen, 0, 1 if high <= 1 else np.inf)
        return cls(seen, -1 if high <= 0 and low >= -1 else -np.inf, 0 if high <= 0 else np.inf)

    def ends(self) -> np.ndarray:
        """The worst and the best reward: the limits, or where there is none, what was seen."""
        limits = np.array([self.least, self.most], float)
        return np.where(np.isfinite(limits), limits, [self.seen.min(), self.seen.max()])

    def jumps(self, mean: float) -> np.ndarray:
        """Downwards and upwards."""
        sides = (np.maximum(sign * (self.seen - mean), 0) for sign in (-1, 1))
        return np.array(
            [
                (x @ (x * x)) / (x @ x) if x.any() else abs(end - mean)
                for x, end in zip(sides, self.ends(), strict=True)
            ]
        )


class Doubt(NamedTuple):
    """How far the truth may lie from a `centre`. The arrays are for below it and above it."""

    centre: float
    se: float
    slopes: np.ndarray  # How fast the variance grows with the distance.
    slack: np.ndarray  # What the log can say nothing about.

    def interval(self, miss: float) -> np.ndarray:
        """It fails with probability `miss`."""
        distances = reach(self.se, self.slopes, ndtri(1 - miss / 2)) + self.slack
        return self.centre + np.array([-1, 1]) * distances

    def p_value(self) -> float:
        """The largest `miss` whose interval holds 0."""
        side = int(self.centre < 0)
        distance = abs(self.centre) - self.slack[side]
        if not distance > 0:
            return 1.0
        error = np.sqrt(self.se**2 + self.slopes[side] * distance)
        return float(2 * ndtr(-distance / error)) if error else 0.0


def unsupported_share(judged: Judged) -> float:
    """The share of a target's choices that the log has no rows for.

    Weights average 1 if the log tries all that the target plays. A sure shortfall is that share.
    """
    weight, rows, shares = judged.counted(), len(judged.weight), np.nan_to_num(judged.shares())
    shortfall, se = 1 - weight.mean(), (weight - shares).std() / np.sqrt(rows)
    slope = (weight @ weight) / weight.sum() / rows if weight.any() else 0
    is_sure = shortfall > _SURE * np.sqrt(se**2 + slope * max(shortfall, 0)) + 1e-9
    return max((shares * judged.unexplored).mean(), shortfall * is_sure)


def rarity(weight: np.ndarray) -> float:
    """1/ESS, for weights that need not average 1."""
    weight = abs(weight)
    return weight.mean() / effective_sample_size(weight) if weight.any() else 0.0


def slack(judged: Judged, rewards: Rewards, estimator: str, mean: float) -> np.ndarray:
    """Unsupported choices may pay anything. IPS takes them to pay 0, and SNIPS the mean."""
    if not (share := unsupported_share(judged)):
        return np.zeros(2)
    worst, best = rewards.ends()
    taken = {"ips": 0, "snips": mean}.get(estimator)
    if taken is None:  # The model's word stands for them.
        unseen = judged.expected - judged.weight * judged.predicted
        taken = (judged.shares() * unseen).mean() / share
    return share * np.maximum([taken - worst, best - taken], 0)
