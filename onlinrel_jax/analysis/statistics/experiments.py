"""Refuses to pool or to pair runs that a join has taken from different experiments."""

from collections.abc import Hashable, Iterable

import xarray as xr

from onlinrel_jax.core import identity
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import LOG_ERROR, METRICS, ON_REQUEST, RUN_DIMS, TRACES

_WITHIN_A_CURVE = (*RUN_DIMS, "round")
_DIFFERENT = {
    identity.ENVIRONMENT: "environments",
    identity.ROOT_SEED: "root seeds",
    identity.POLICY: "policy settings or horizons",
    identity.DEFAULTS: "policy settings (a scale that is given, and one left at its default)",
    identity.METRICS: "metrics of your own",
}
_CURE = "join them along a new dimension, as xr.concat(results, 'problem')"


def check_pooled(result: xr.Dataset, metric: str) -> None:
    """Each policy's runs must be of one experiment. Any root seed draws instances of it."""
    for name in _ids_for(metric, identity.IDS):
        dims = ("seed", "round") if name == identity.ROOT_SEED else _WITHIN_A_CURVE
        if _varies(result, name, dims):
            raise SettingError(
                f"results with different {_noun(result, name)} are joined as runs of one policy, "
                f"and their mean would describe neither: give each its own label, or {_CURE}"
            )


def check_paired(result: xr.Dataset, metric: str) -> None:
    """All policies must have met the same draws, and be measured alike."""
    for name in _ids_for(metric, (identity.ENVIRONMENT, identity.ROOT_SEED, identity.METRICS)):
        if _varies(result, name, ["policy"]):
            raise SettingError(
                f"results with different {_noun(result, name)} are joined along policy, so the "
                f"policies cannot be compared run by run: simulate them alike, or {_CURE}"
            )


def _ids_for(metric: str, names: Iterable[str]) -> list[str]:
    is_built_in = metric in METRICS | ON_REQUEST | TRACES
    return [name for name in names if not (is_built_in and name == identity.METRICS)]


def _varies(result: xr.Dataset, name: str, dims: Iterable[Hashable]) -> bool:
    if name not in result.variables:
        return False
    ids = result.variables[name]
    own = [dim for dim in dims if dim in ids.dims]
    return bool(ids.size and (ids.min(own) < ids.max(own)).any())


def _noun(result: xr.Dataset, name: str) -> str:
    return "logs" if name == identity.ENVIRONMENT and LOG_ERROR in result else _DIFFERENT[name]
