"""Calls the metrics, and holds what they return to the protocol."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from onlinrel_jax.core.metric import Compensated, Metric, Step, SumMetric
from onlinrel_jax.core.parts import Faults, joined
from onlinrel_jax.core.policy import Policy, Problem
from onlinrel_jax.engine import protocol


def begin(
    metrics: Mapping[str, Metric], problem: Problem, some_step: Callable[[], Step]
) -> dict[str, Any]:
    return {k: protocol.strongly_typed(x.begin(problem, some_step)) for k, x in metrics.items()}


def update(
    metrics: Mapping[str, Metric], states: dict[str, Any], step: Step
) -> tuple[dict[str, Any], Faults]:
    """The new states, and flags for those that have turned NaN. A sum stays so until it is read."""
    updated, faults = {}, []
    for name, metric in metrics.items():
        what = f"the metric {name!r}: {type(metric).__name__}.update must return a state"
        new = updated[name] = protocol.alike(metric.update(states[name], step), states[name], what)
        if not (metric.may_be_nan or isinstance(metric, SumMetric)):
            message = f"the metric {name!r} put NaN into state"
            faults.append(protocol.new_nans(states[name], new, message))
    return updated, joined(*faults)


def read(
    metrics: Mapping[str, Metric], states: dict[str, Any], policy: Policy
) -> dict[str, dict[str, Any]]:
    """For each metric, its arrays by the names of their variables, such as "fit.theta"."""

    def named(name: str) -> dict[str, Any]:
        value = jax.tree.map(jnp.asarray, metrics[name].read(states[name]))
        leaves = jax.tree.leaves_with_path(value, is_leaf=lambda x: isinstance(x, Compensated))
        paths = (jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in leaves)
        return {f"{name}.{k}" if k else name: x for k, (_, x) in zip(paths, leaves, strict=True)}

    return {name: named(name) if x.is_for(policy) else {} for name, x in metrics.items()}
