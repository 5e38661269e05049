"""Adds to a stored result what was not yet kept when it was written. Nothing stored is changed."""

import json
import re

import numpy as np
import xarray as xr

from onlinrel_jax.analysis.statistics.runs import Runs
from onlinrel_jax.core import identity
from onlinrel_jax.core.log_error import LOG_AXIS, LOG_COORDINATES
from onlinrel_jax.core.result import (
    LEAF,
    LOG_ERROR,
    OUTLASTS_STOPPING,
    RUN_DIMS,
    STATE_OF,
    STOPPED_AFTER,
)

# The built-in classes of the releases that kept no `STOPPED_AFTER`.
_STOPPERS = re.compile(r'"kind": "(LinGapE|RoundRobin|UntilCertain)"')
_OUTLASTING = ("SimpleRegret", "BestArmError", "StoppingTime", "Stopped", "Rounds")


def migrated(result: xr.Dataset) -> xr.Dataset:
    result = _with_skews(_with_log_coordinates(result))
    is_described = "policy" in result.coords and "policies" in (*result.attrs, *result.coords)
    if not is_described or {STOPPED_AFTER, *identity.IDS} & set(result.variables):
        return result
    ids = identity.identities(result)
    ids[identity.DEFAULTS] = ids[identity.DEFAULTS] * np.nan  # They were not told from given ones.
    stops = identity.over_runs(_stopped_after(result), result)
    result = result.assign_coords(ids | {STOPPED_AFTER: stops})
    _mark_outlasting_metrics(result)
    return _with_counters_in_states(result)


def _with_log_coordinates(result: xr.Dataset) -> xr.Dataset:
    """Values from which `log_error` gives the stored error, whichever runs are selected."""
    if LOG_ERROR not in result or "reward" not in result:
        return result
    if all(name in result.coords and result[name].notnull().any() for name in LOG_COORDINATES):
        return result
    reward, variance = result["reward"].variable, ((result[LOG_ERROR] / result["round"]) ** 2)
    ones = xr.ones_like(result["policy"], float).variable
    sources = reward, 0 * reward, ones, variance.variable, 0 * ones
    return result.assign_coords(
        {
            name: ((*x.dims, LOG_AXIS), x.values[..., None])
            for name, x in zip(LOG_COORDINATES, sources, strict=True)
        }
    )


def _with_skews(result: xr.Dataset) -> xr.Dataset:
    """In a summary, the skewness of the final values stands for that of every round."""
    for metric in (str(name).removesuffix("_sd") for name in list(result)):
        if {f"{metric}_sd", f"{metric}_final"} <= set(result) and f"{metric}_skew" not in result:
            final, sd = result[f"{metric}_final"], result[f"{metric}_sd"]
            final = final.expand_dims([dim for dim in RUN_DIMS if dim not in final.dims])
            skew = Runs(final).skewness().variable.set_dims(dict(sd.sizes))
            result = result.assign({f"{metric}_skew": (sd.dims, skew.values.copy(), sd.attrs)})
    return result


def _stopped_after(result: xr.Dataset) -> xr.Variable:
    """Exact if a metric recorded it. Otherwise the last round that a run is sure to have played."""
    if LOG_ERROR in result:
        return xr.Variable((), np.inf)
    horizon = identity.setting(result, "horizon")
    for name in ("stopping_time", "rounds_played"):
        if name in result:
            exact = _final(result[name])
            return exact.where(exact < _last_recorded(result[name]), np.inf).variable
        if f"{name}_final" in result:
            final = result[f"{name}_final"].variable
            return final.where(final < horizon, np.inf)

    def is_stopper(label: str, policies: str) -> bool:
        return bool(_STOPPERS.search(json.dumps(json.loads(policies).get(label))))

    described = (identity.setting(result, name) for name in ("policy", "policies"))
    may_have = xr.apply_ufunc(np.vectorize(is_stopper, [bool]), *described)
    # Sums that all stand still betray a policy of the user's own.
    names = [x + end for x in ("reward", "realized_regret") for end in ("", "_mean")]
    sums = [result[name] for name in names if name in result]
    played = xr.DataArray(0)
    if len(sums) == 2 and "round" in sums[0].dims:
        moves = sums[0].notnull() & ((sums[0] != _final(sums[0])) | (sums[1] != _final(sums[1])))
        before_last_move = moves["round"].where(moves, 0).max("round")
        still = sums[0].notnull() & (moves["round"] > before_last_move)
        may_have = may_have | (still.sum("round") > 1).variable
        played = before_last_move if "reward" in result else played
    if "stopped" in result:
        may_have = (_final(result["stopped"]) == 1).variable
    if "stopped_final" in result:
        may_have = (result["stopped_final"] == 1).variable
    return xr.where(may_have, played.variable, np.inf)


def _last_recorded(curves: xr.DataArray) -> xr.DataArray:
    """Each swept horizon has its own."""
    rounds = curves["round"].where(curves.notnull())
    return rounds.max("round") if "round" in curves.dims else rounds


def _final(curves: xr.DataArray) -> xr.DataArray:
    at_last = curves.where(curves["round"] == _last_recorded(curves))
    return at_last.max("round") if "round" in curves.dims else at_last


def _mark_outlasting_metrics(result: xr.Dataset) -> None:
    for label, metric in json.loads(result.attrs.get("metrics", "{}")).items():
        for name in {label, f"{label}_final"} & set(result):
            if metric["kind"] in _OUTLASTING:
                result[name].attrs[OUTLASTS_STOPPING] = 1


def _with_counters_in_states(result: xr.Dataset) -> xr.Dataset:
    """Beside a policy that can stop, every run's state now counts the rounds that it played."""
    leaves = {str(name): x.attrs.get(LEAF) for name, x in result.items()}
    if "ended" not in leaves.values() or LOG_ERROR in result:
        return result
    stops, leaf = result[STOPPED_AFTER], f"metrics.{STOPPED_AFTER}"
    for name in (name for name, own in leaves.items() if own == "played"):
        played = result[name]
        if (label := played.attrs[STATE_OF]) in stops["policy"]:
            own = stops.sel(policy=label) if "policy" in stops.dims else stops
            counter = played.variable.clip(max=own.variable).astype(np.int32)
            counter.attrs = {STATE_OF: label, LEAF: leaf}
            result = result.assign({name.removesuffix("played") + leaf: counter})
    return result
