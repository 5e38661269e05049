"""Holds feedback back, for an environment that declares a delay or a batch."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.policy import Feedback, Policy
from onlinrel_jax.engine import protocol

# The fields of a Feedback but its round, each with a leading axis. Round s is at s mod length.
Queue = Any


def empty_queue(environment: Environment, some_feedback: Callable[[], Feedback]) -> Queue:
    length = environment.delay + environment.batch
    if length == 1:
        return None
    entry = jax.eval_shape(lambda: _entry(some_feedback()))
    return jax.tree.map(lambda x: jnp.zeros_like(x, shape=(length, *x.shape)), entry)


def deliver(
    environment: Environment, policy: Policy, state: Any, queue: Queue, new: Feedback
) -> tuple[Any, Queue, dict[str, Bool[Array, ""]]]:
    """Queue this round's feedback, and teach the policy all that is due, oldest first."""
    if queue is None:
        state = protocol.update(policy, state, new)
        return state, None, protocol.faults(policy, state)

    delay, batch = environment.delay, environment.batch
    queue = jax.tree.map(
        lambda x, entry: lax.dynamic_update_index_in_dim(
            x, jnp.asarray(entry, x.dtype), new.round % len(x), 0
        ),
        queue,
        _entry(new),
    )

    def teach(round: Int[Array, ""], taught: tuple[Any, list]) -> tuple[Any, list]:
        state, flags = taught
        features, arm, reward, *more = jax.tree.map(
            lambda x: lax.dynamic_index_in_dim(x, round % len(x), keepdims=False), queue
        )
        state = protocol.update(policy, state, Feedback(features, arm, reward, round, *more))
        new_flags = protocol.faults(policy, state).values()
        return state, [a | b for a, b in zip(flags, new_flags, strict=True)]

    newest = new.round - delay
    oldest = jnp.where(new.round % batch == 0, jnp.maximum(newest - batch + 1, 1), newest + 1)
    messages = list(protocol.faults(policy, state))
    sound = [jnp.bool(False)] * len(messages)
    state, flags = lax.fori_loop(oldest, newest + 1, teach, (state, sound))
    return state, queue, dict(zip(messages, flags, strict=True))


def _entry(feedback: Feedback) -> tuple:
    return tuple(
        getattr(feedback, x.name) for x in dataclasses.fields(feedback) if x.name != "round"
    )
