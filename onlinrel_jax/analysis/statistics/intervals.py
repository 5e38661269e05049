"""Intervals and tests for a mean, which allow for skew.

A sample that falls short of its true mean by h has missed some of the long tail, and with it some
of the variance. So, as in Wilson's interval, h solves h² = t²·(se² + h·slope). In an exponential
family the slope is the third central moment over n times the second. The other side is Student's.
"""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import betaincinv, ndtri, stdtr, stdtrit

from onlinrel_jax.analysis.statistics.runs import Runs

_FEWEST_UNITS_FOR_SKEW = 10  # The skewness of fewer is mostly noise.


def student_multiple(level: float, units: int, comparisons: int = 1) -> float:
    """Standard errors in a half-width, with Bonferroni's correction for several comparisons."""
    return float(-stdtrit(units - 1, (1 - level) / (2 * comparisons)))


def reach(se: Any, slope: Any, multiple: Any) -> Any:
    """The h above, for t = `multiple`."""
    shift = multiple**2 * slope / 2
    return shift + np.hypot(multiple * se, shift)


def interval(runs: Runs, multiple: float | xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """At the level at which Student's interval has that `multiple`."""
    if runs.values_are == "rates":
        return _of_rate(runs, multiple)
    (mean, error), (below, above) = runs.mean_and_error(), _slopes(runs)
    return mean - reach(error, below, multiple), mean + reach(error, above, multiple)


def p_value(differences: Runs) -> xr.DataArray:
    """The largest chance of a miss at which the interval holds 0."""
    (mean, error), (below, above) = differences.mean_and_error(), _slopes(differences)
    error_at_zero = (error**2 + below.where(mean > 0, above) * abs(mean)) ** 0.5
    # Two policies that agree in every run give 0/0, and no evidence of a difference.
    t = (abs(mean) / error_at_zero).where((mean != 0) | error.isnull(), 0)
    return 2 * stdtr(differences.unit_count - 1, -t)


def _slopes(runs: Runs) -> tuple[xr.DataArray, xr.DataArray]:
    """How fast the variance of the mean grows, below the estimate and above it."""
    count, (mean, _) = runs.unit_count, runs.mean_and_error()
    if runs.values_are == "differences of rates":
        # Where two policies seldom disagree, the moments say little. A missed disagreement is as
        # large as those seen. Half of it towards 0 makes the test close to McNemar's exact one.
        units = runs.units
        size = ((units**2).sum("unit") / abs(units).sum("unit")).fillna(1)
        return size / count / (1 + (mean > 0)), size / count / (1 + (mean < 0))
    if count < _FEWEST_UNITS_FOR_SKEW:
        return xr.zeros_like(mean), xr.zeros_like(mean)
    slope = runs.skewness() * runs.sd() * np.sqrt((count - 1) / count) / (count - 2)
    return (-slope).clip(min=0), slope.clip(min=0)


def _of_rate(runs: Runs, multiple: float | xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Clopper and Pearson's. An instance's seeds count for as many trials as their spread shows."""
    (rate, error), units = runs.mean_and_error(), runs.unit_count
    tail = stdtr(units - 1, -multiple)
    trials = rate * (1 - rate) / (error * multiple / ndtri(tail)) ** 2
    trials = trials.fillna(units).clip(units, runs.counts()["runs"])
    hits, misses = rate * trials, (1 - rate) * trials
    return (
        betaincinv(hits, misses + 1, tail).where(rate != 0, 0),
        betaincinv(hits + 1, misses, 1 - tail).where(rate != 1, 1),
    )
