"""Stopping, once the best arm is known."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from onlinrel_jax.core.batching import take
from onlinrel_jax.core.checks import check_kind, check_number
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Offer, Policy
from onlinrel_jax.core.wrapper import Wrapper


class UntilCertain(Wrapper):
    """Plays a policy until the arm with the highest estimate is the best by its own bounds.

    It stops, and recommends that arm, once the arm's lower bound is within `tolerance` of every
    other arm's upper bound (Kalyanakrishnan, Tewari, Auer and Stone, 2012). It is wrong only if
    some bound fails, so use it on fixed arms, with bounds that hold, such as OFUL's. An optimistic
    policy seldom plays the runner-up and is slow to stop: `Composed(OFUL(), Epsilon(1))` explores
    uniformly.

    Args:
        policy: one that has `bounds`.
        tolerance: how far below the best the recommended arm may be.
    """

    policy: Policy
    tolerance: float = 0.0

    def __check_init__(self) -> None:
        check_kind("policy", self.policy, Policy)
        check_number("tolerance", self.tolerance, at_least=0)
        if not self.policy.has_bounds():
            raise SettingError(f"policy must have bounds, and {self.policy!r} has none")

    @property
    def inner(self) -> Policy:
        return self.policy

    def recommend(self, state: Any, offer: Offer) -> Int[Array, ""]:
        return jnp.where(offer.available, self.bounds(state, offer).estimate, -jnp.inf).argmax()

    def should_stop(self, state: Any, offer: Offer) -> Bool[Array, ""]:
        (estimate, width), leader = self.bounds(state, offer), self.recommend(state, offer)
        rivals = offer.available & (jnp.arange(len(estimate)) != leader)
        highest = jnp.where(rivals, estimate + width, -jnp.inf).max()
        # A policy whose widths are all 0 claims no confidence, and would stop at once.
        return (take(estimate - width, leader) >= highest - self.tolerance) & width.any()

    def can_stop(self) -> bool:
        return True

    def wrap_learner(self, wrapper: Any) -> "UntilCertain":
        wrapped = self.policy.wrap_learner(wrapper)
        return self if wrapped is self.policy else dataclasses.replace(self, policy=wrapped)
