"""Reads a result that may have been selected from or joined, and refuses what would mislead.

A join keeps the attributes of its first part alone, so they are never trusted over the data.
"""

import json

import numpy as np
import xarray as xr

from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.log_error import LOG_AXIS, LOG_COORDINATES, LOG_FACTS, RUN_SUMS, log_error
from onlinrel_jax.core.result import DIMS, RUN_DIMS, SUMMARY_DIMS


def over(values: xr.DataArray, dims: tuple[str, ...]) -> xr.DataArray:
    """The values over policy, any swept dimensions, and then the other `dims`."""
    for dim in dims:
        if dim not in values.coords and (dim == "round" or dim not in values.dims):
            raise SettingError(f"result has no {dim!r}: pass it as simulate returned it")
        if dim not in values.dims:  # `.sel(seed=3)` leaves a coordinate but no dimension.
            if values[dim].ndim:
                raise SettingError(
                    f"result has {dim!r} along {values[dim].dims[0]!r}, and statistics need it "
                    "as a dimension of its own: unstack it, or select with plain lists"
                )
            values = values.expand_dims(dim)
        _check_index(values, dim)
    if "round" in dims and not values.get_index("round").is_monotonic_increasing:
        values = values.sortby("round")
    return values.transpose("policy", ..., *dims[1:])


def _check_index(values: xr.DataArray, dim: str) -> None:
    index = values.get_index(dim)
    if index.empty:
        raise SettingError(f"result is empty along {dim!r}")
    if index.has_duplicates:
        cure = {
            "policy": "give each policy a label of its own",
            "round": "call .drop_duplicates('round')",
        }.get(dim, f"call .drop_duplicates({dim!r}), or simulate others, as {dim}s=range(16, 32)")
        repeated = index[index.duplicated()].tolist()[0]
        raise SettingError(f"result holds {dim} {repeated!r} twice, and would count it so: {cure}")


def check_runs_are_whole(curves: xr.DataArray, accepted: xr.DataArray | None = None) -> None:
    """Refuse the holes that a join leaves. A replay rightly has none past its `accepted` rounds."""
    holes = curves.isnull()
    if accepted is not None:
        holes = holes & ~(curves["round"] > accepted)
    if (holes.any(RUN_DIMS) & curves.notnull().any(RUN_DIMS)).any() or (
        accepted is not None and accepted.isnull().any()
    ):
        raise SettingError(
            "result has values for some runs and NaN for others, as when results with different "
            "instances, seeds or recorded rounds are joined: select what they all have"
        )


def shared_error(result: xr.Dataset, reward: xr.DataArray) -> xr.DataArray:
    """The error that is due to the log, for just the runs that `result` holds."""
    result = result.isel({LOG_AXIS: 0}, missing_dims="ignore")
    if not set(LOG_COORDINATES) <= set(result.coords):
        raise SettingError(
            "result has lost the coordinates from which a log's error is found, as in a "
            "subtraction of results: pass it as simulate or ol.load gave it, and use compare"
        )
    sums = [over(result[name], DIMS).reset_coords(drop=True) for name in RUN_SUMS]
    rounds, *variances = (result[name].reset_coords(drop=True) for name in LOG_FACTS)
    if (rounds.min(_run_dims(rounds)) < rounds.max(_run_dims(rounds))).any():
        raise SettingError(
            "result joins replays whose errors from the log cannot be pooled: simulate them in one "
            "call, or join them along a new dimension, as xr.concat(results, 'log')"
        )
    error = log_error(*sums, *(x.mean(_run_dims(x)) for x in (rounds, *variances)))
    if sums[0].variable.broadcast_equals(reward.variable):
        return error
    scale = (reward * sums[0]).sum(RUN_DIMS) / (sums[0] ** 2).sum(RUN_DIMS)
    if (abs(reward - scale.fillna(0) * sums[0]) > 1e-5 * abs(reward)).any():
        raise SettingError(
            "result's reward has been changed by more than a factor, so its error from the log is "
            "unknown: take the statistics first, or use compare for differences"
        )
    return error * abs(scale)


def summary_parts(result: xr.Dataset, metric: str) -> tuple[xr.DataArray, xr.Dataset, bool]:
    """A summary's final values, its moments, and whether those are the moments of its runs."""
    final, mean, sd, skew = (
        over(result[f"{metric}_{part}"], dims).rename(metric) for part, dims in SUMMARY_DIMS.items()
    )
    horizon = result.coords.get("horizon", result.attrs.get("horizon"))
    if horizon is None:
        raise SettingError("result has lost its horizon: select from it without drop=True")
    if "round" in final.dims:  # A join along the rounds repeats the final values.
        if (final.min("round") < final.max("round")).any():
            raise _unknown_horizons()
        final = final.max("round")
    final = final.assign_coords(round=horizon)
    check_runs_are_whole(final)

    # The mean at the horizon is the mean of the final values, unless runs were selected or joined.
    rounds = mean["round"]
    at_horizon = mean.where(rounds == horizon).max("round").mean(_run_dims(mean), skipna=False)
    expected = final.mean(RUN_DIMS)
    agrees = abs(at_horizon - expected) <= 1e-6 * abs(final).mean(RUN_DIMS)
    agrees |= at_horizon == expected  # Censored runs make both infinite.
    checked = (rounds == horizon).any("round") & expected.notnull()
    unjoined = not _run_dims(mean) and set(final["policy"].values) <= _labels(result)
    spare = [mean.attrs.get(f"{dim}s", np.nan) - final.sizes[dim] for dim in RUN_DIMS]
    selected = unjoined and min(spare) >= 0 and max(spare) > 0
    explained = agrees | (at_horizon.notnull() & selected)
    if (mean.notnull() & (rounds > horizon)).any() or (checked & ~explained).any():
        raise _unknown_horizons()
    whole = not _run_dims(mean) and spare == [0, 0] and (unjoined or bool(checked.any()))
    moments = xr.Dataset({"mean": mean, "sd": sd, "skew": skew})
    return final, moments, whole and _spreads_agree(final, sd.where(rounds == horizon).max("round"))


def _spreads_agree(final: xr.DataArray, sd: xr.DataArray) -> bool:
    """Whether the sd at the horizon is that of the final values. A subtraction leaves it wrong."""
    units, unit = (
        (final.mean("seed"), "instance") if final.sizes["instance"] > 1 else (final, "seed")
    )
    if units.sizes[unit] == 1:
        return True
    with np.errstate(invalid="ignore"):
        own = units.std(unit, ddof=1, skipna=False)
    return not (abs(own - sd) > 1e-5 * abs(final).mean(RUN_DIMS)).any()


def _unknown_horizons() -> SettingError:
    return SettingError(
        "result was made in summary mode, and its final values do not match its curves, as when "
        "summaries with different horizons or runs are joined: simulate them in one call or "
        "one study, or without summary"
    )


def _labels(result: xr.Dataset) -> set[str]:
    """The policies of the call that made the result, or its first part."""
    described = result.coords.get("policies", result.attrs.get("policies", "{}"))
    return set(json.loads(np.ravel(described)[0]))


def _run_dims(values: xr.DataArray) -> list[str]:
    return [dim for dim in RUN_DIMS if dim in values.dims]
