"""Exports simulated runs as a log."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import ArrayLike

from onlinrel_jax.backend.devices import find_workers
from onlinrel_jax.backend.limits import free_memory
from onlinrel_jax.core.batching import take
from onlinrel_jax.core.checks import as_count, check_kind
from onlinrel_jax.core.defaults import FLOAT32
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.metric import Latest, Step
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.core.probabilities import known
from onlinrel_jax.core.result import OF_ARM
from onlinrel_jax.data.probabilities import PATTERN
from onlinrel_jax.engine.symptoms import warn_of
from onlinrel_jax.runtime.plan import in_units
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.resolution import check_resolution
from onlinrel_jax.runtime.simulate import played
from onlinrel_jax.runtime.simulation import Simulation


class _Stated(Latest):
    """The played arm's probability, where it takes no draws to find."""

    may_be_nan = True

    def value(self, step: Step) -> ArrayLike:
        if (chances := known(step.policy, step.state, step.offer, step.choice)) is not None:
            return take(chances, step.choice.arm)
        return jnp.nan if step.choice.probability is None else step.choice.probability


def export_log(
    policy: Policy | xr.Dataset,
    environment: Environment | None = None,
    horizon: int | None = None,
    *,
    instance: int = 0,
    seed: int = 0,
    instances: int | Sequence[int] | None = None,
    seeds: int | Sequence[int] | None = None,
    root_seed: int = 0,
    dtype: Any = FLOAT32,
    samples: int = 1000,
) -> pd.DataFrame:
    """Play runs as `simulate` would, or take a result with a history, and return them as a log.

    The columns are `arm`, `reward` and `propensity`; `available`, if some arms are not always on
    offer; `arm0_x0`, `arm0_x1` and so on for each arm's features, or `x0`, `x1` and so on if arms
    share them; and `probability_0`, `probability_1` and so on. Those last are left out for uniform
    play, and for a policy of your own that states only the played arm's. A log of many runs begins
    with the columns that tell them apart, and `round`.

    Args:
        policy: what to play, or a result of `simulate` with `history=True`, or a part of one.
        environment, horizon, root_seed, dtype: as in `simulate`.
        instance, seed: the one run to play.
        instances, seeds: or many, as in `simulate`.
        samples: the choices from which probabilities are found, where they have no formula.
    """
    if isinstance(policy, xr.Dataset):
        if any(x is not None for x in (environment, horizon, instances, seeds)) or instance or seed:
            raise SettingError("a result is exported as it is: choose its runs with .sel()")
        return _as_frame(policy)
    check_kind("policy", policy, Policy)
    options: dict[str, Any] = {"root_seed": root_seed, "dtype": dtype, "history": True}
    for name, one, many in ("instance", instance, instances), ("seed", seed, seeds):
        if one and many is not None:
            raise SettingError(f"give {name} or {name}s, and not both")
        options[f"{name}s"] = [as_count(name, one, least=0)] if many is None else many
    samples = as_count("samples", samples, least=2)

    def play(**more: Any) -> xr.Dataset:
        request = Request.checked(policy, environment, horizon, **options, **more)
        result = played(Simulation(request, find_workers(None)), progress=False)
        check_resolution(request, result)
        return result.isel(policy=0)

    runs = play(samples=1, metrics={"stated": _Stated()})
    stated = runs["stated"].where(runs["arm"] >= 0, 1)
    runs = play(samples=samples) if stated.isnull().any() else runs.drop_vars("stated")
    warn_of({"": runs.attrs["warnings"]})
    is_one = instances is None and seeds is None
    frame = _as_frame(runs.isel(instance=0, seed=0) if is_one else runs)
    own = stated.values[runs["arm"].values >= 0]
    if np.isnan(own).any() or np.allclose(own, frame["propensity"]):
        return frame
    return frame.assign(propensity=own).drop(columns=frame.filter(like=PATTERN[:-2]))


def _as_frame(runs: xr.Dataset) -> pd.DataFrame:
    if not {"arm", "paid", "probabilities", "features"} <= set(runs):
        raise SettingError("this result has no history: simulate it with history=True")
    arm, arms = runs["arm"].transpose(..., "round"), runs.sizes[OF_ARM]
    is_shared, rows = OF_ARM not in runs["features"].dims, np.nonzero(arm.values >= 0)
    _check_size(len(rows[0]) * (8 + arms + runs.sizes["feature"] * (1 if is_shared else arms)))

    def of_rows(name: str, *axes: str) -> np.ndarray:
        sizes = {dim: runs.sizes[dim] for dim in (*arm.dims, *axes)}
        return runs[name].variable.set_dims(sizes).transpose(*sizes).values[rows]

    columns: dict[str, Any] = {}
    for dim, places in zip(arm.dims, rows, strict=True) if arm.ndim > 1 else ():
        labels = runs[dim].values
        is_text = labels.dtype.kind in "UO"
        columns[str(dim)] = pd.Categorical(labels)[places] if is_text else labels[places]
    chosen, chances = of_rows("arm").astype(np.int32), of_rows("probabilities", OF_ARM)
    columns |= {"arm": chosen, "reward": of_rows("paid")}
    columns["propensity"] = chances[np.arange(len(chosen)), chosen]
    offered = of_rows("available", OF_ARM) if "available" in runs else np.ones(arms)
    if not offered.all():
        kinds, kind = np.unique(offered, axis=0, return_inverse=True)
        columns["available"] = np.array([f"{np.flatnonzero(x).tolist()}" for x in kinds])[kind]
    features = of_rows("features", *[OF_ARM] * (not is_shared), "feature")
    for index in np.ndindex(features.shape[1:]):
        name = f"x{index[0]}" if is_shared else "arm{}_x{}".format(*index)
        columns[name] = features[:, *index]
    if not np.allclose(columns["propensity"] * offered.sum(-1), 1):  # Or they would say nothing.
        columns |= {PATTERN.format(k): chances[:, k] for k in range(arms)}
    frame = pd.DataFrame(columns)
    frame.attrs["arms"] = arms
    return frame


def _check_size(cells: int) -> None:
    if (needed := 3 * 8 * cells) > (free := free_memory()):  # With the copies on the way.
        raise SettingError(
            f"the log needs up to {in_units(needed)} of memory, and {in_units(free)} is free: "
            "export fewer runs at a time"
        )
