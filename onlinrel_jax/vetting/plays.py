"""What is traced for a fingerprint: the engine's own functions, each called once.

Values that are equal at the start differ later. So barriers part the stages, or code that reads
one such value would pass for code that reads another.
"""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.lax import optimization_barrier as unknown
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.engine import keys, protocol
from onlinrel_jax.engine.packing import Packed
from onlinrel_jax.engine.step import Setup, readings, start, step
from onlinrel_jax.engine.symptoms import review_run


def any_round() -> tuple[Any, Any]:
    """The last two arguments of the functions below."""
    return np.int32(1), jax.eval_shape(keys.trial_key)


def of_environment(packed: Packed, round: Array, key: PRNGKeyArray) -> Any:
    environment, (instance_key, run_key) = packed.unpack(), unknown((key, key))
    instance = unknown(protocol.instance(environment, instance_key, run_key))
    drawn, arm = unknown((protocol.draw(environment, instance, round, key), round))
    arms, dim = drawn.features.shape
    return (
        (instance, drawn, protocol.problem(environment, instance, dim, arms, horizon=1)),
        (environment.true_theta(instance, round), environment.fixed_features(instance)),
        (environment.reward_of(drawn, arm, key), environment.faults(drawn)),
    )


def of_run(packed: Packed, setup: Setup, round: Array, key: PRNGKeyArray, *, horizon: int) -> Any:
    setup = dataclasses.replace(setup, groups=[jax.tree.map(lambda x: x[None], packed)])
    instance = unknown(protocol.instance(setup.environment.unpack(), key, key))
    first = unknown(start(setup, horizon, key, instance))
    second = unknown(step(setup, first, round))
    return second, readings(setup, second), review_run(setup, first.players, second, round)
