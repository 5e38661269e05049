"""Holds feedback back, for an environment that declares a delay or a batch."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.policy import Feedback, Offer, Policy, Problem
from onlinrel_jax.engine import protocol

# The fields of a Feedback but its round, each with a leading axis. Round s is at s mod length.
Queue = Any


def empty_queue(
    environment: Environment, policy: Policy, state: Any, problem: Problem, key: PRNGKeyArray
) -> Queue:
    length = environment.delay + environment.batch
    if length == 1:
        return None

    def some_entry() -> tuple:
        features = jnp.zeros((problem.arms, problem.dim))
        offer = Offer(features, jnp.ones(problem.arms, bool), jnp.int32(1))
        offer = protocol.shown_to(policy, offer, features[:, 0])
        note = protocol.select(policy, state, offer, key).note
        return _entry(protocol.feedback(offer, jnp.int32(0), jnp.zeros(()), note))

    return jax.tree.map(
        lambda x: jnp.zeros_like(x, shape=(length, *x.shape)), jax.eval_shape(some_entry)
    )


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
    return feedback.features, feedback.arm, feedback.reward, feedback.note, feedback.variance
