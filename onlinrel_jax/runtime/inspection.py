"""One run under the microscope."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array

from onlinrel_jax.backend.devices import find_workers, keeps_to_its_device
from onlinrel_jax.core.checks import as_count, check_kind
from onlinrel_jax.core.defaults import FLOAT32
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.metric import Metric, Step
from onlinrel_jax.core.policy import Policy, Problem
from onlinrel_jax.metrics.diagnostics import bounds_of
from onlinrel_jax.runtime.dataset import to_dataset
from onlinrel_jax.runtime.plan import check_memory
from onlinrel_jax.runtime.redraw import Redrawer
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.simulation import Simulation

_AXES = {
    "features": ("arm", "feature"),
    "available": ("arm",),
    "means": ("arm",),
    "rewards": ("arm",),
    "estimate": ("arm",),
    "width": ("arm",),
    "theta": ("feature",),
}


class _OfRound(Metric):
    """One of the arrays in `_AXES`."""

    name: str
    environment: Environment | None = None  # For θ alone.

    stored_as, may_be_nan = None, True

    def init(self, problem: Problem) -> Array:
        return jnp.zeros(_shape(self.name, problem.arms, problem.dim))

    def update(self, state: Array, step: Step) -> Array:
        if self.environment is not None:
            value = self.environment.true_theta(step.instance, step.round)
        else:
            owner = {"features": step.offer, "available": step.offer}.get(self.name, step)
            value = getattr(
                bounds_of(step) if self.name in ("estimate", "width") else owner, self.name
            )
        return jnp.full_like(state, jnp.nan) if value is None else jnp.asarray(value, state.dtype)


@keeps_to_its_device
def inspect_run(
    policy: Policy,
    environment: Environment,
    horizon: int,
    *,
    instance: int = 0,
    seed: int = 0,
    root_seed: int = 0,
    until: int | None = None,
    dtype: Any = FLOAT32,
    device: str | None = None,
    tile: int = 16,
) -> xr.Dataset:
    """Every round of one run of `simulate`, as the policy and the environment stood in it.

    Args:
        policy, environment, horizon, root_seed, dtype, device: as in the sweep.
        instance, seed: which run.
        until: the last round to show. By default the horizon, or the round in which it stops.
        tile: as in `simulate`. With the sweep's attribute `tile`, even the last bits agree.

    Returns:
        Over round, arm and feature: `features`. Over round and arm: `available`, the true `means`,
        the `rewards` that each arm would have paid, and the policy's `estimate` and `width`. Over
        round and feature: `theta`. Over round: the arm `played`, and the sums `regret`,
        `realized_regret` and `reward`. What a policy or an environment lacks is NaN.

    Example:
        >>> import onlinrel_jax as ol
        >>> run = ol.inspect_run(ol.LinUCB(), ol.LinearBandit(), 20, instance=57, seed=1)
        >>> dict(run["features"].sizes)
        {'round': 20, 'arm': 10, 'feature': 5}
    """
    check_kind("policy", policy, Policy)
    run = [as_count("instance", instance, least=0)], [as_count("seed", seed, least=0)]
    request = Request.checked(
        policy,
        environment,
        horizon,
        *run,
        root_seed,
        horizon,
        "arm",
        False,
        dtype,
        "rounds_played",
        until,
    )
    if request.log:
        raise SettingError("environment is a log, which has no true means to look at")
    looks = {name: _OfRound(name, environment if name == "theta" else None) for name in _AXES}
    request = dataclasses.replace(request, metrics=request.metrics | looks)
    simulation = Simulation(request, find_workers(device), tile)
    shapes = {name: _shape(name, simulation.arms, simulation.dim) for name in _AXES}
    check_memory(request, 8 * request.until * sum(map(np.prod, shapes.values())))

    arrays = dict(simulation.play(*run, lambda rounds: None, shapes=shapes).arrays)
    seen = {name: (("round", *axes), arrays.pop(name)[0, 0, 0]) for name, axes in _AXES.items()}
    result = to_dataset(request, arrays, simulation.arms, simulation.dim)
    result = result.reset_coords(drop=True).isel(policy=0, instance=0, seed=0)
    result = result.rename(arm="played").assign(seen)
    result = result.assign_coords(arm=range(simulation.arms), feature=range(simulation.dim))
    result["available"] = result["available"].astype(bool)
    played = int(result["rounds_played"][-1])
    return result.drop_vars("rounds_played").isel(round=slice(played))


def inspect_instance(
    environment: Environment,
    instance: int = 0,
    *,
    seed: int = 0,
    round: int = 1,
    root_seed: int = 0,
    dtype: Any = FLOAT32,
) -> xr.Dataset:
    """An instance's `theta`, and its arms' `features`, `means` and `available` in one round.

    The seed and the round matter only where arms are drawn afresh or θ changes. An environment
    that reacts is shown as it stands before anything is played.

    Example:
        >>> import onlinrel_jax as ol
        >>> problem = ol.inspect_instance(ol.LinearBandit(theta=[3, 4], fixed_arms=True), 57)
        >>> problem["theta"].values.tolist()
        [3.0, 4.0]
    """
    check_kind("environment", environment, Environment)
    environment.check_horizon(round := as_count("round", round))
    indices = as_count("instance", instance, least=0), as_count("seed", seed, least=0)
    drawn, theta = Redrawer(environment, root_seed, dtype).untouched(*indices, [round])
    shown = {name: getattr(drawn, name)[0] for name in ("features", "means", "available")}
    arms, dim = shown["features"].shape
    shown["theta"] = np.full(dim, np.nan) if theta is None else theta[0]
    return xr.Dataset(
        {name: (_AXES[name], values) for name, values in shown.items()},
        {"arm": range(arms), "feature": range(dim), "instance": instance},
    )


def _shape(name: str, arms: int, dim: int) -> tuple[int, ...]:
    return tuple(arms if axis == "arm" else dim for axis in _AXES[name])
