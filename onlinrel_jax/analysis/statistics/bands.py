"""Bands around mean curves."""

from typing import Any

import numpy as np
import xarray as xr

from onlinrel_jax.analysis.statistics.intervals import interval, student_multiple
from onlinrel_jax.analysis.statistics.runs import Runs
from onlinrel_jax.core.checks import check_choice, check_number
from onlinrel_jax.core.result import RUN_DIMS, is_censored

BANDS = {
    "pointwise": "pointwise band for the mean",
    "simultaneous": "simultaneous band for the whole mean curve",
    "quantile": "quantile band across runs",
}
_RESAMPLES = 2000
_FEWEST_UNITS_TO_RESAMPLE = 20


def band(
    result: xr.Dataset, level: float = 0.95, *, kind: str = "pointwise", metric: str = "regret"
) -> xr.Dataset:
    """The `mean` curve, with `low` and `high`, over (policy, any swept or further axes, round).

    With several instances, the instance is the unit of the two confidence bands, which reach
    further on the side of a long tail. One run gives a curve and no band: `low` and `high` are NaN.
    Among several policies, one is NaN after any of its runs has stopped. The attribute
    `description` names the band.

    Args:
        result: from `simulate` or `load`, whole or a selection of it.
        level: the probability that the band holds.
        kind: "pointwise" covers the true mean at any one round. "simultaneous" covers it at all
            recorded rounds at once. "quantile" holds the middle of the runs themselves, and does
            not shrink as runs are added.
        metric: "regret", "realized_regret", "reward", or any other that was recorded.
    """
    return band_of(Runs.of(result, metric), level, kind)


def band_of(runs: Runs, level: float, kind: str) -> xr.Dataset:
    check_band(level, kind)
    if kind != "pointwise":
        runs.all_curves(f"a {kind} band")
    mean, error = runs.mean_and_error()
    description = f"{100 * level:g}% {BANDS[kind]}; {runs}"
    if runs.unit_count == 1:
        low, high, description = error, error, f"no band; {runs}"
    elif kind == "quantile":
        tails = [(1 - level) / 2, (1 + level) / 2]
        # Nothing can be interpolated next to a censored run, which is infinite.
        method: Any = "inverted_cdf" if is_censored(runs.curves.name) else "linear"
        ends = runs.curves.quantile(tails, RUN_DIMS, method=method, skipna=False)
        low, high = ends.drop_vars("quantile")
    else:
        low, high = interval(runs, _multiple(runs, level, kind))
    attrs = {"kind": kind, "level": level, "metric": runs.curves.name, "unit": runs.unit}
    return xr.Dataset(
        {"mean": mean, "low": low, "high": high},
        attrs=attrs | runs.counts() | {"description": description},
    )


def check_band(level: float, kind: str) -> None:
    check_number("level", level, above=0, below=1)
    check_choice("the kind of band", kind, BANDS)


def _multiple(runs: Runs, level: float, kind: str) -> float | xr.DataArray:
    if kind == "pointwise":
        return student_multiple(level, runs.unit_count)
    if runs.log_error is not None:  # Resampling runs cannot show how it varies along the curve.
        return student_multiple(level, runs.unit_count, runs.curves.sizes["round"])
    return xr.apply_ufunc(
        _simultaneous_multiple,
        runs.units,
        kwargs={"level": level},
        input_core_dims=[["unit", "round"]],
        vectorize=True,
    )


def _simultaneous_multiple(curves: np.ndarray, level: float) -> float:
    """The `level` quantile of the largest |t| along the curve, by flipping the signs of residuals.

    Bonferroni's bound stands in where there are too few sign patterns, or too few resamples for
    so high a level.
    """
    curves = curves[:, ~np.isnan(curves).any(0)]  # Rounds of another horizon, or after a stop.
    count, points = curves.shape
    if not points:
        return np.nan
    pointwise, bonferroni = student_multiple(level, count), student_multiple(level, count, points)
    if count < _FEWEST_UNITS_TO_RESAMPLE or (1 - level) * _RESAMPLES < 10:
        return bonferroni
    residuals = curves - curves.mean(0)
    lengths = np.linalg.norm(residuals, axis=0)
    residuals = residuals[:, lengths > 0] / lengths[lengths > 0]

    generator = np.random.default_rng(0)  # One result always gets one band.
    sums = np.zeros((_RESAMPLES, residuals.shape[1]))
    for block in np.array_split(residuals, -(-count // 1024)):
        sums += generator.choice([-1.0, 1.0], (_RESAMPLES, len(block))) @ block
    # Flipping signs keeps each round's sum of squares at 1, so its t follows from its sum alone.
    largest = np.quantile(np.abs(sums).max(1, initial=0), level)
    multiple = largest * np.sqrt((count - 1) / (count - largest**2))
    return float(np.clip(multiple, pointwise, bonferroni))
