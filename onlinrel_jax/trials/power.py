"""From many simulated trials to the figures of a plan, each with its Monte-Carlo error."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

_RESAMPLES = 200


class Analysed(NamedTuple):
    """One design under one method. Each is an array [size, trial]."""

    z_of_null: np.ndarray
    z: np.ndarray
    error: np.ndarray  # NaN if one of the two arms was never played.
    covered: np.ndarray
    width: np.ndarray
    reward: np.ndarray


def figures(
    found: Analysed, sizes: np.ndarray, level: float, wanted: float, may_lower: bool
) -> tuple[dict[str, np.ndarray], dict[str, float | str]]:
    """The columns of the table, and the smallest size. `may_lower` is about the threshold."""
    nominal = ndtri((1 + level) / 2)
    null, z = (np.fmax(abs(x), 0) for x in (found.z_of_null, found.z))  # NaN rejects nothing.

    def calibrated(trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """No more than the allowed share of trials under the null lie beyond the threshold."""
        threshold = np.quantile(null[:, trials], level, axis=1, method="inverted_cdf")
        threshold = threshold if may_lower else threshold.clip(nominal)
        return threshold, (z[:, trials] > threshold[:, None]).mean(1)

    count = z.shape[1]
    threshold, power = calibrated(np.arange(count))
    # Whole trials are drawn again, since all sizes and both hypotheses share their noise.
    draws = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
    thresholds, powers = np.array([calibrated(own) for own in draws]).swapaxes(0, 1)
    columns = _mean("false_positives", null > nominal) | _mean("power", z > nominal)
    columns |= {"threshold": threshold, "threshold_se": thresholds.std(0)}
    columns |= {"calibrated_power": power, "calibrated_power_se": powers.std(0)}
    columns |= _mean("bias", found.error) | _mean("coverage", found.covered)
    columns |= _median("width", found.width) | _mean("reward", found.reward)

    size = _crossing(sizes, power, wanted, count)
    if power[-1] < wanted:
        return columns, {"size": np.nan, "se": np.nan, "remark": f"more than {sizes[-1]:,}"}
    if (power >= wanted).all():
        return columns, {"size": np.nan, "se": np.nan, "remark": f"at most {sizes[0]:,}"}
    others = [_crossing(sizes, own, wanted, count) for own in powers]
    return columns, {"size": np.ceil(size), "se": np.std(others), "remark": ""}


def _crossing(sizes: np.ndarray, powers: np.ndarray, wanted: float, count: int) -> float:
    """Where power last rises to what is wanted. For a z-test, its probit is linear in √size."""
    probits = ndtri(powers.clip(0.5 / count, 1 - 0.5 / count))
    last = np.flatnonzero(powers < wanted).max(initial=0)
    pair = slice(min(last, len(sizes) - 2), last + 2)
    return float(np.interp(ndtri(wanted), probits[pair], sizes[pair] ** 0.5) ** 2)


def _mean(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    known = np.ma.masked_invalid(values.astype(float))
    mean, se = known.mean(1), known.std(1, ddof=1) / known.count(1) ** 0.5
    return {name: mean.filled(np.nan), f"{name}_se": se.filled(np.nan)}


def _median(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """One interval without ends would leave a mean none. The error is from the order statistics."""
    shares = 0.5 + np.array([-1, 0, 1]) / values.shape[1] ** 0.5
    low, median, high = np.quantile(values, shares, axis=1, method="nearest")
    return {name: median, f"{name}_se": (high - low) / 4}
