"""Tunes a policy's continuous settings with optax.

An argmax has no gradient, so the gradient of mean regret is estimated from pairs of opposite
perturbations. All of them meet the same arms and noise, in one batch, so most noise cancels.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, logit
from tqdm import tqdm

from onlinrel_jax.analysis.tables import summarize
from onlinrel_jax.core.checks import as_count, check_choice, check_number, is_number
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.engine.protocol import check_kind
from onlinrel_jax.engine.simulate import simulate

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


class Range(NamedTuple):
    """Maps an open interval onto the real line, so that no step can leave it."""

    low: float
    high: float

    def to_line(self, value: float) -> float:
        if math.isfinite(self.high):
            return logit((value - self.low) / (self.high - self.low))
        return math.log(value - self.low) if math.isfinite(self.low) else value

    def from_line(self, place: float) -> float:
        if math.isfinite(self.high):
            return self.low + (self.high - self.low) * float(expit(np.clip(place, -15, 15)))
        return self.low + math.exp(np.clip(place, -30, 30)) if math.isfinite(self.low) else place


def tune(
    policy: Policy,
    environment: Environment,
    horizon: int,
    over: str | Sequence[str] | Mapping[str, tuple[float, float]],
    *,
    optimizer: Any = None,
    learning_rate: Any = 0.3,
    steps: int = 100,
    pairs: int = 4,
    spread: float = 0.3,
    instances: int = 256,
    held_out: int = 1024,
    root_seed: int = 0,
    dtype: Any = "float32",
    progress: bool = True,
) -> Tuned:
    """Move some of a policy's settings to lower its mean regret at the horizon.

    Args:
        policy: where to start.
        environment, horizon, root_seed, dtype, progress: as in `simulate`.
        over: the names of positive settings, which move on a log scale; or {name: (low, high)}
            for other open ranges, such as {"delta": (0, 1)}.
        optimizer: an optax factory, which is given `learning_rate`, or a built optimiser. By
            default Adam, with β₂ = 0.9. It descends the logarithm of mean regret.
        learning_rate: a number or an optax schedule.
        steps: how many steps to take. The answer is the average of the last third.
        pairs: opposite perturbations in a step.
        spread: their standard deviation, on the log or logit scale.
        instances: fresh instances in a step.
        held_out: instances on which the start and the answer are then compared.
    """
    import optax  # Here, because importing it takes half a second.

    check_kind("policy", policy, Policy)
    ranges = _ranges(policy, over)
    steps, pairs = as_count("steps", steps), as_count("pairs", pairs, most=500)
    instances = as_count("instances", instances, most=(_FIRST_TUNING_INSTANCE - 2) // steps)
    held_out = as_count("held_out", held_out, most=_FIRST_TUNING_INSTANCE)
    check_number("spread", spread, above=0)
    if not callable(learning_rate):
        check_number("learning_rate", learning_rate, above=0)
    # Gradients shrink as the optimum nears, and Adam's usual long memory would stall it there.
    optimizer = optimizer or partial(optax.adam, b2=0.9)
    optimizer = optimizer(learning_rate) if callable(optimizer) else optimizer
    optimizer = optax.with_extra_args_support(optimizer)

    def settings_at(point: Any) -> dict[str, float]:
        places = zip(ranges.items(), np.asarray(point).tolist(), strict=True)
        return {name: span.from_line(place) for (name, span), place in places}

    def play(policies: dict[str, Policy], **runs: Any) -> xr.Dataset:
        shared = {"root_seed": root_seed, "dtype": dtype, "progress": False}
        return simulate(policies, environment, horizon, **shared, **runs)

    point = jnp.array([span.to_line(getattr(policy, name)) for name, span in ranges.items()])
    state, path, history = optimizer.init(point), [], []
    generator = np.random.default_rng(as_count("root_seed", root_seed, least=0, most=2**64 - 1))
    for step in tqdm(range(steps), unit=" steps", disable=not progress):
        directions = generator.standard_normal((pairs, len(ranges)))
        trials = map(settings_at, np.asarray(point) + spread * np.vstack([directions, -directions]))
        policies = {f"{n}: {x}": dataclasses.replace(policy, **x) for n, x in enumerate(trials)}
        first = _FIRST_TUNING_INSTANCE + step * instances
        result = play(policies, instances=range(first, first + instances), record=1)
        regret = result["regret"].values.mean((1, 2, 3))
        history.append(settings_at(point) | {"regret": regret.mean()})

        ahead, behind = np.split(regret / (regret.mean() or 1), 2)
        gradient = jnp.asarray((ahead - behind) @ directions / (2 * spread * pairs))
        change, state = optimizer.update(gradient, state, point, value=regret.mean())
        point = optax.apply_updates(point, change)
        path.append(point)

    settings = settings_at(np.mean(path[2 * steps // 3 :], axis=0))
    tuned = dataclasses.replace(policy, **settings)
    result = play({"start": policy, "tuned": tuned}, instances=held_out)
    return Tuned(tuned, settings, result, pd.DataFrame(history).rename_axis("step"))


def _ranges(policy: Policy, over: Any) -> dict[str, Range]:
    over = [over] if isinstance(over, str) else over
    given = over if isinstance(over, Mapping) else dict.fromkeys(over, (0, math.inf))
    if not given:
        raise SettingError("over is empty: name a setting to tune")
    fields = [field for field in dataclasses.fields(policy) if not field.metadata.get("static")]
    tunable = [field.name for field in fields if isinstance(getattr(policy, field.name), float)]
    ranges = {}
    for name, ends in given.items():
        check_choice("over", name, tunable)
        if np.shape(ends) != (2,) or not all(map(is_number, ends)):
            raise SettingError(f"the range of {name} must be (low, high), not {ends!r}")
        span = ranges[name] = Range(*ends)
        if math.isinf(span.low) and math.isfinite(span.high):
            raise SettingError(f"the range of {name} has an upper end, so it needs a lower one")
        if not span.low < getattr(policy, name) < span.high:
            raise SettingError(f"{name} must start inside its range {tuple(span)}")
        try:
            for far in (-10, 10):
                dataclasses.replace(policy, **{name: span.from_line(far)})
        except SettingError as error:
            hint = f"give its range, as over={{{name!r}: (low, high)}}"
            raise SettingError(
                f"tuning {name} could reach values that are refused: {hint}"
            ) from error
    return ranges
