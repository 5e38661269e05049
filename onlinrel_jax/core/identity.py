"""Numbers that tell which experiment each run of a result belongs to.

A join keeps only its first part's attributes, so these are coordinates. They hash settings, never
code or versions, and are floats so that a join can leave NaN where there is no run.
"""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from onlinrel_jax.core.result import AXES, ON_REQUEST, RUN_DIMS, STATE_OF

ENVIRONMENT, ROOT_SEED, POLICY, DEFAULTS, METRICS = IDS = tuple(
    f"id_of_{part}" for part in ("environment", "root_seed", "policy", "defaults", "metrics")
)
_LEFT_AT_DEFAULT = "left at default"  # Such a scale follows the environment, unlike a given one.
_OFF = {"delay": 0, "batch": 1}


def identities(result: xr.Dataset) -> dict[str, xr.Variable]:
    """The `IDS`, from the settings that a result describes. NaN for a policy that it does not."""

    def of_each_policy(part: Callable[..., Any], *settings: str) -> xr.Variable:
        def one(label: str, policies: str, *values: Any) -> float:
            policy = parsed(policies).get(label)
            return np.nan if policy is None else _hashed(part(policy, *values))

        given = [setting(result, name) for name in ("policy", "policies", *settings)]
        ids = xr.apply_ufunc(np.vectorize(one, [np.float32]), *given)
        return over_runs(ids, result)

    parsed = cache(json.loads)
    return {
        ENVIRONMENT: of_each_policy(lambda _, x: _settings(parsed(x)), "environment"),
        ROOT_SEED: of_each_policy(lambda _, x: int(x), "root_seed"),
        POLICY: of_each_policy(lambda x, horizon: [_settings(x), int(horizon)], "horizon"),
        DEFAULTS: of_each_policy(_defaults),
        METRICS: of_each_policy(lambda _, x: _own_metrics(parsed(x)), "metrics"),
    }


def setting(result: xr.Dataset, name: str) -> xr.Variable:
    """An attribute, or the coordinate that a sweep has made of it. Only `metrics` may be absent."""
    if name in result.coords:
        return result[name].variable.to_base_variable()
    return xr.Variable((), np.array(result.attrs.get(name, "{}"), object))


def over_runs(values: xr.Variable, result: xr.Dataset) -> xr.Variable:
    """A view with an entry for each run: over a curve's dimensions, but for those within a run."""
    within = {"round", *axes_in(result)}
    curves = [x for x in result.values() if STATE_OF not in x.attrs]
    shapes = [{dim: n for dim, n in x.sizes.items() if dim not in within} for x in curves]
    sizes = max(shapes, key=lambda x: (len(set(RUN_DIMS) & set(x)), len(x)))
    return values.set_dims(sizes | dict(values.sizes))


def axes_in(result: xr.Dataset) -> set[str]:
    """The names of the further axes of its array metrics and traces."""
    return {axis for x in result.values() for axis in x.attrs.get(AXES, "").split()}


def _settings(described: Any) -> Any:
    """Without options that are off, so that one which a release adds leaves the others' ids."""
    if isinstance(described, dict):
        return {
            name: _settings(value)
            for name, value in described.items()
            if not (value is None or value is False or value in ([], _OFF.get(name)))
            and not (name == _LEFT_AT_DEFAULT or (name == "notes" and isinstance(value, dict)))
        }
    if isinstance(described, list):
        return [_settings(value) for value in described]
    if isinstance(described, str):  # A function's module depends on how its program was started.
        return described.partition(":")[2] or described
    is_whole = isinstance(described, float) and described.is_integer()
    return int(described) if is_whole else described


def _defaults(described: Any) -> list[Any]:
    if isinstance(described, dict):
        return [*described.get(_LEFT_AT_DEFAULT, ()), *_defaults(list(described.values()))]
    return [x for x in map(_defaults, described) if x] if isinstance(described, list) else []


def _own_metrics(described: dict[str, Any]) -> Any:
    return _settings({label: x for label, x in described.items() if label not in ON_REQUEST})


def _hashed(data: Any) -> int:
    """Of 24 bits, which a float32 holds."""
    return int(hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:6], 16)
