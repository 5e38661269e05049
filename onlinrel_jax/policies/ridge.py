"""What the named policies on ridge regression share. Their rules differ."""

import equinox as eqx
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray

from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.component import is_ours
from onlinrel_jax.core.policy import Bounds, Feedback, Offer, OptimisticPolicy, Problem
from onlinrel_jax.policies.learners.ridge import Ridge, RidgeState


class RidgePolicy(OptimisticPolicy):
    """The learner `Ridge`, with its widths multiplied by a radius."""

    ridge: eqx.AbstractVar[float]

    def __check_init__(self) -> None:
        check_number("ridge", self.ridge, above=0)

    def radius(self, state: RidgeState, round: Int[Array, ""]) -> ArrayLike:
        """The size of the confidence ellipsoid. A policy that has none has widths of 0."""
        return 0.0

    def init(self, problem: Problem, key: PRNGKeyArray) -> RidgeState:
        return Ridge(self.ridge).init(problem, key)

    def bounds(self, state: RidgeState, offer: Offer) -> Bounds:
        estimate, spread = Ridge(self.ridge).bounds(state, offer)
        return Bounds(estimate, spread * self.radius(state, offer.round))

    def update(self, state: RidgeState, feedback: Feedback) -> RidgeState:
        return Ridge(self.ridge).update(state, feedback)

    def on_fixed_arms(self, state: RidgeState, features: Array | None) -> RidgeState:
        kind = type(self)
        plays_widths = kind.scores is RidgePolicy.scores and self.rule() is None
        return (
            Ridge(self.ridge).on_fixed_arms(state, features)
            if plays_widths and is_ours(kind)
            else state
        )

    def adopt(self, saved: RidgeState, fresh: RidgeState) -> RidgeState:
        return Ridge(self.ridge).adopt(saved, fresh)

    def faults(self, state: RidgeState) -> dict[str, Bool[Array, ""]]:
        return Ridge(self.ridge).faults(state)
