"""Tunes a policy's continuous settings with optax.

An argmax has no gradient, so the gradient of mean regret is estimated from pairs of opposite
perturbations. All of them meet the same arms and noise, in one batch, so most noise cancels.
"""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from tqdm import tqdm

from onlinrel_jax.analysis.tables import summarize
from onlinrel_jax.core.checks import as_count, check_number
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import PolicyWarning, SettingError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.engine.protocol import check_kind
from onlinrel_jax.engine.simulate import simulate
from onlinrel_jax.study.scales import scales_for

_FIRST_TUNING_INSTANCE = 2**30  # Far from any that a later simulation will use.


@dataclasses.dataclass(frozen=True, repr=False)
class Tuned:
    """What `tune` found."""

    policy: Policy
    settings: dict[str, float]
    result: xr.Dataset  # The policies "start" and "tuned", on instances that tuning never saw.
    history: pd.DataFrame  # A row a step: the settings, and the mean regret of their perturbations.

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value:.4g}" for name, value in self.settings.items())
        table = summarize(self.result)[["mean", "se", "runs"]].rename_axis(None)
        return f"{type(self.policy).__name__}({settings})\nRegret on held-out instances:\n{table}"


def tune(
    policy: Policy,
    environment: Environment,
    horizon: int,
    over: str | Sequence[str] | Mapping[str, tuple[float, float] | None],
    *,
    optimizer: Any = None,
    learning_rate: Any = None,
    steps: int = 100,
    pairs: int = 4,
    spread: float = 0.5,
    instances: int = 256,
    held_out: int = 1024,
    root_seed: int = 0,
    dtype: Any = "float32",
    device: str | None = None,
    progress: bool = True,
) -> Tuned:
    """Move some of a policy's settings to lower its mean regret at the horizon.

    Args:
        policy: where to start.
        environment, horizon, root_seed, dtype, device, progress: as in `simulate`.
        over: the names of positive settings; or {name: (low, high)} for an open range, such as
            {"delta": (0, 1)}, with None for a positive one. docs/tuning.md gives the scales.
        optimizer: an optax factory, which is given `learning_rate`, or a built optimiser. It
            descends the logarithm of mean regret. By default SGD, with no step longer than 0.5.
        learning_rate: a number or an optax schedule. By default 0.1, or 10 for the default SGD.
        steps: how many steps to take. The answer is the average of the last third.
        pairs: opposite perturbations in a step.
        spread: their standard deviation on each setting's scale. It shrinks to a quarter.
        instances: fresh instances in a step.
        held_out: instances on which the start and the answer are then compared.
    """
    import optax  # Here, because importing it takes half a second.

    check_kind("policy", policy, Policy)
    check_kind("environment", environment, Environment)
    if environment.log():
        raise SettingError("environment is a log, which has no regret to lower")
    scales = scales_for(policy, over)
    steps, pairs = as_count("steps", steps), as_count("pairs", pairs, most=500)
    instances = as_count("instances", instances, most=(_FIRST_TUNING_INSTANCE - 2) // steps)
    held_out = as_count("held_out", held_out, most=_FIRST_TUNING_INSTANCE)
    check_number("spread", spread, above=0)
    if not (learning_rate is None or callable(learning_rate)):
        check_number("learning_rate", learning_rate, above=0)
    if optimizer is None:
        # Regret is flat near its minimum and steep far off. Adam's even pace overshoots the one.
        optimizer = optax.chain(optax.sgd(learning_rate or 10.0), optax.clip_by_global_norm(0.5))
    elif callable(optimizer):
        optimizer = optimizer(learning_rate or 0.1)
    optimizer = optax.with_extra_args_support(optimizer)

    def settings_at(point: Any) -> dict[str, float]:
        places = zip(scales.items(), np.asarray(point).tolist(), strict=True)
        return {name: scale.value(place) for (name, scale), place in places}

    def play(policies: dict[str, Policy], **runs: Any) -> xr.Dataset:
        shared = {"root_seed": root_seed, "dtype": dtype, "device": device, "progress": False}
        return simulate(policies, environment, horizon, **shared, **runs)

    point = jnp.array([scale.place(getattr(policy, name)) for name, scale in scales.items()])
    lowest, highest = np.transpose([scale.limits for scale in scales.values()])
    state, path, history = optimizer.init(point), [], []
    generator = np.random.default_rng(as_count("root_seed", root_seed, least=0, most=2**64 - 1))
    # Wide perturbations see a faint slope, and narrow ones place the minimum without bias.
    spreads = np.geomspace(spread, spread / 4, steps)
    for step, spread in enumerate(tqdm(spreads, unit=" steps", disable=not progress)):
        directions = generator.standard_normal((pairs, len(scales)))
        trials = map(settings_at, np.asarray(point) + spread * np.vstack([directions, -directions]))
        policies = {f"{n}: {x}": dataclasses.replace(policy, **x) for n, x in enumerate(trials)}
        first = _FIRST_TUNING_INSTANCE + step * instances
        with warnings.catch_warnings(action="ignore", category=PolicyWarning):  # Once is enough.
            result = play(policies, instances=range(first, first + instances), record=1)
        regret = result["regret"].values.mean((1, 2, 3))
        history.append(settings_at(point) | {"regret": regret.mean()})

        ahead, behind = np.split(regret / (regret.mean() or 1), 2)
        gradient = jnp.asarray((ahead - behind) @ directions / (2 * spread * pairs))
        change, state = optimizer.update(gradient, state, point, value=regret.mean())
        point = jnp.clip(optax.apply_updates(point, change), lowest, highest)
        path.append(point)

    settings = settings_at(np.mean(path[2 * steps // 3 :], axis=0))
    tuned = dataclasses.replace(policy, **settings)
    result = play({"start": policy, "tuned": tuned}, instances=held_out)
    return Tuned(tuned, settings, result, pd.DataFrame(history).rename_axis("step"))
