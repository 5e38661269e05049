"""Hashes of what a policy or an environment computes.

A user's class can change without its name changing: through a global, a helper or an edit. So it
is traced afresh, and its program is hashed. That keeps an old compilation, a stored piece or a
remote worker's copy from standing in for it, while a new comment changes nothing. The trace also
holds it to the protocol before anything compiles.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Hashable
from functools import cache
from importlib import metadata
from numbers import Real
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jaxlib.version
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.core.component import Notes, describe
from onlinrel_jax.core.policy import Feedback, Offer, Problem
from onlinrel_jax.core.version import __version__
from onlinrel_jax.engine import protocol
from onlinrel_jax.engine.packing import Packed, signature
from onlinrel_jax.engine.traces import observe


def digest(*parts: Any) -> str:
    """A name for some JSON data, arrays and components."""
    return hashlib.sha256(json.dumps(describe(parts)).encode()).hexdigest()[:32]


def identity(packed: Packed) -> str:
    """A name for a sealed component: its settings and its code."""
    return digest(packed.unpack(), packed.numbers, packed.code)


@cache
def software() -> dict[str, str]:
    """The versions that determine results. The hash tells two checkouts of one version apart."""
    package = Path(__file__).parent.parent
    sources = [
        path.read_text(encoding="utf-8")
        for folder in ("core", "engine", "environments", "policies")
        for path in sorted((package / folder).glob("*.py"))
    ]
    versions = {"onlinrel-jax": f"{__version__}+{digest(sources)[:12]}", "jax": jax.__version__}
    return versions | {"jaxlib": jaxlib.version.__version__, "optax": metadata.version("optax")}


class _Names(eqx.Module):
    names: tuple[str, ...] = eqx.field(static=True)


class Sealer:
    """Fills in `Packed.code`. It remembers its traces, so it must not outlive a user's call."""

    def __init__(self) -> None:
        self._codes: dict[Hashable, str] = {}

    def environment(self, packed: Packed) -> Packed:
        return self._sealed(_exercise_environment, packed)

    def policy(self, packed: Packed, problem: Problem, traces: tuple[str, ...] = ()) -> Packed:
        return self._sealed(_exercise_policy, packed, problem, _Names(traces))

    def _sealed(self, exercise: Callable[..., Any], packed: Packed, *more: Any) -> Packed:
        if _is_built_in(packed.unpack()):
            return packed  # `software` speaks for it.
        known_as = signature((packed, more)), jnp.result_type(float)
        if known_as not in self._codes:
            key = jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))
            # A new lambda, because JAX would answer for a known function from its cache.
            traced = jax.jit(lambda *xs: exercise(*xs)).trace(packed, np.int32(1), key, *more)
            self._codes[known_as] = digest(traced.lower(lowering_platforms=("cpu",)).as_text())
        return dataclasses.replace(packed, code=self._codes[known_as])


def _is_built_in(value: Any) -> bool:
    if isinstance(value, eqx.Module):
        settings = (getattr(value, field.name) for field in dataclasses.fields(value))
        ours = type(value).__module__.startswith("onlinrel_jax.")
        return ours and all(map(_is_built_in, settings))
    return value is None or isinstance(value, str | Notes | Real | np.ndarray | np.generic)


def _exercise_environment(packed: Packed, round: Array, key: PRNGKeyArray) -> Any:
    environment = packed.unpack()
    instance = protocol.instance(environment, key, key)
    drawn = protocol.draw(environment, instance, round, key)
    return instance, drawn, environment.theta_norm(instance), environment.faults(drawn)


def _exercise_policy(
    packed: Packed, round: Array, key: PRNGKeyArray, problem: Problem, traces: _Names
) -> Any:
    policy = packed.unpack()
    # Values made from an argument, so that nothing in the policy can be folded away.
    features = jnp.full((problem.arms, problem.dim), round, float)
    offer = Offer(features, features[:, 0] > 0, round)
    state = protocol.init(policy, problem, key)
    choice = protocol.select(policy, state, offer, key)
    arm = jnp.asarray(choice.arm, jnp.int32)
    feedback = Feedback(features[0], arm, features[0, 0], round, choice.note)
    updated = protocol.update(policy, state, feedback)
    traced = observe(traces.names, policy, updated, offer, choice, features[:, 0])
    warned = [applies(state, updated, offer) for applies in policy.warnings().values()]
    return state, choice, updated, policy.faults(updated), traced, warned
