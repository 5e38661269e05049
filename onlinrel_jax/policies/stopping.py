"""Stopping, once the best arm is known."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from onlinrel_jax.core.checks import check_kind, check_number
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.policy import Offer, Policy
from onlinrel_jax.core.ties import tied_for_best
from onlinrel_jax.core.wrapper import Wrapper
from onlinrel_jax.policies.settings import needs_of_delta


class UntilCertain(Wrapper):
    """Plays a policy until the arm with the highest estimate is the best by its own bounds.

    It stops, and recommends that arm, once the arm's lower bound is within `tolerance` of every
    other arm's upper bound (Kalyanakrishnan, Tewari, Auer and Stone, 2012). It is wrong only if
    some bound fails, so use bounds that hold, such as OFUL's. It needs fixed arms that are all on
    offer. An optimistic policy seldom plays the runner-up and is slow to stop:
    `Composed(OFUL(), Epsilon(1))` explores uniformly.

    Args:
        policy: one that has `bounds`.
        tolerance: how far below the best the recommended arm may be.
    """

    policy: Policy
    tolerance: float = 0.0

    by_features_alone = True

    def __check_init__(self) -> None:
        check_kind("policy", self.policy, Policy)
        check_number("tolerance", self.tolerance, at_least=0)
        if not self.policy.has_bounds():
            raise SettingError(f"policy must have bounds, and {self.policy!r} has none")

    def plays_scores(self) -> bool:
        return False  # What goes by scores alone would not stop.

    @property
    def inner(self) -> Policy:
        return self.policy

    def problem_needs(self) -> set[Need]:
        return super().problem_needs() | {Need.FIXED_ARMS, Need.ALL_ARMS} | needs_of_delta(self)

    def recommend(self, state: Any, offer: Offer) -> None:
        return None  # The highest estimate, whatever the policy would name.

    def should_stop(self, state: Any, offer: Offer) -> Bool[Array, ""]:
        """Any of the arms that tie for the lead may be recommended, so each must be safe."""
        estimate, width = self.bounds(state, offer)
        uppers = jnp.where(offer.available, estimate + width, -jnp.inf)
        is_top = jnp.arange(len(uppers)) == uppers.argmax()
        of_rivals = jnp.where(is_top, jnp.where(is_top, -jnp.inf, uppers).max(), uppers.max())
        is_safe = estimate - width >= of_rivals - self.tolerance
        # A policy whose widths are all 0 claims no confidence, and would stop at once.
        return (is_safe | ~tied_for_best(estimate, offer.available)).all() & width.any()
