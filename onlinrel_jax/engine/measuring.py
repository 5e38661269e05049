"""Calls the metrics, and holds what they return to the protocol."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from onlinrel_jax.core.component import is_ours
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.metric import Compensated, Step
from onlinrel_jax.core.policy import Policy, Problem
from onlinrel_jax.core.state import thaw
from onlinrel_jax.engine import protocol
from onlinrel_jax.engine.packing import Packed
from onlinrel_jax.engine.sources import Turn


def init(metrics: Mapping[str, Packed], problem: Problem) -> dict[str, Any]:
    return {name: protocol.strongly_typed(x.unpack().init(problem)) for name, x in metrics.items()}


def step_of(
    turn: Turn, policy: Policy, state: Any, next_state: Any, key: PRNGKeyArray, knows_means: bool
) -> Step:
    """What the metrics are shown of a round."""
    drawn = turn.drawn
    return Step(
        offer=turn.offer,
        choice=turn.choice,
        reward=turn.reward,
        instance=turn.instance,
        policy=policy,
        state=policy.on_fixed_arms(thaw(state), None),  # A metric may show it other arms.
        next_state=policy.on_fixed_arms(thaw(next_state), None),
        stops=protocol.stops(policy, next_state, turn.offer),
        key=key,
        _truth=(drawn.means, drawn.rewards) if knows_means else None,
    )


def update(
    metrics: Mapping[str, Packed], states: dict[str, Any], step: Step
) -> tuple[dict[str, Any], dict[str, Bool[Array, ""]]]:
    """The new states, and flags for those that have turned NaN."""
    updated, faults = {}, OrderedDict[str, Any]()
    for name, packed in metrics.items():
        metric, old = packed.unpack(), states[name]
        what = f"the metric {name!r}: {type(metric).__name__}.update must return a state"
        updated[name] = protocol.alike(metric.update(old, step), old, what)
        if not (is_ours(type(metric)) or metric.may_be_nan):
            faults |= protocol.new_nans(
                old, updated[name], f"the metric {name!r} put NaN into state"
            )
    return updated, faults


def read(metrics: Mapping[str, Packed], states: dict[str, Any]) -> dict[str, Any]:
    values = {name: packed.unpack().read(states[name]) for name, packed in metrics.items()}
    for name, value in values.items():
        number = value.parts[0] if isinstance(value, Compensated) else value
        is_one = jax.tree_util.all_leaves([number]) and not jnp.shape(number)
        if not (is_one or is_ours(type(metrics[name].unpack()))):
            raise SettingError(f"the metric {name!r} must read one number: give it a read method")
    return jax.tree.map(jnp.asarray, values)
