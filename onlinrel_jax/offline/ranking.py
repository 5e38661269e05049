"""Lets a policy that chooses one arm fill the positions of a list."""

import copy
import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.agent.agent import Agent
from onlinrel_jax.core import random
from onlinrel_jax.core.batching import take
from onlinrel_jax.core.component import changed
from onlinrel_jax.core.overrides import inherits
from onlinrel_jax.core.per_arm import Copies
from onlinrel_jax.core.policy import Choice, Offer, Policy, one_arm
from onlinrel_jax.core.wrapper import Wrapper

_AFRESH = 2**31 - 1  # A policy's own splits of a key count up from 0.


class AtPlace(Wrapper):
    """The arm that a policy chooses once it has filled the earlier places with others.

    One that plays its highest score keeps its key, so the list is the ranking of one draw of the
    scores. Any other draws afresh for each place.
    """

    inner: Policy
    place: int  # From 0.

    def adopt(self, saved: Any, fresh: Any) -> Any:
        return saved  # No setting has changed, so nothing may be fitted anew.

    def select(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
        def among(left: Array, key: PRNGKeyArray) -> Choice:
            return self.inner.select(state, dataclasses.replace(offer, available=left), key)

        def fill(_: Array, so_far: tuple[Array, PRNGKeyArray, Array]) -> tuple[Array, ...]:
            left, key, saw_nan = so_far
            choice = among(left, key)
            has_scores = choice.score is not None or _plays_scores(self.inner)
            left &= jnp.arange(len(left)) != one_arm(choice, "a log")
            key = key if has_scores else random.fold_in(key, _AFRESH)
            return left, key, saw_nan | choice.saw_nan

        left, key, saw_nan = lax.fori_loop(0, self.place, fill, (offer.available, key, False))
        choice = among(left, key)
        # An arm that has its place already is reported as one that is not on offer.
        arm = jnp.where(take(left, choice.arm), choice.arm, -1)
        # False says that the policy does not look for NaN, so that the engine does.
        saw_nan = choice.saw_nan is not False and saw_nan | choice.saw_nan
        return changed(choice.without_stale(), arm=arm, saw_nan=saw_nan)  # With its probabilities.


def at_place(agent: Agent, place: int) -> Agent:
    """With what the agent has learnt. The agent stays as it is."""
    if not place:
        return agent
    other = copy.copy(agent)
    other.policy = AtPlace(agent.policy, place)
    return other


def _plays_scores(policy: Any) -> bool:
    """Also through the copies for each arm, which compare their scores unless a rule chooses."""
    if isinstance(policy, Copies):
        return policy.learner.rule() is None or _plays_scores(policy.learner)  # type: ignore[attr-defined]
    passes_on = isinstance(policy, Wrapper) and inherits(policy, Wrapper, "select")
    return policy.plays_scores() or (passes_on and _plays_scores(policy.inner))
