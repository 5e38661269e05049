"""The learner that most baselines share: ridge regression, at O(d²) an update."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray

from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.policy import Bounds, Feedback, Offer, OptimisticPolicy, Problem
from onlinrel_jax.core.state import BuiltIn, Derived
from onlinrel_jax.policies.learners.least_squares import TOO_LARGE, LeastSquares


class RidgeState(NamedTuple):
    fit: LeastSquares
    arms: Derived
    ridge: BuiltIn = None


class RidgePolicy(OptimisticPolicy):
    """With V = ridge·I + Σ z zᵀ over the played arms, it keeps

    θ̂ = V⁻¹ Σ r z,    estimate = θ̂·z,    width = radius · sqrt(zᵀV⁻¹z).
    """

    ridge: eqx.AbstractVar[float]

    def __check_init__(self) -> None:
        check_number("ridge", self.ridge, above=0)

    def radius(self, state: RidgeState, round: Int[Array, ""]) -> ArrayLike:
        """The size of the confidence ellipsoid. A policy that has none has widths of 0."""
        return 0.0

    def init(self, problem: Problem, key: PRNGKeyArray) -> RidgeState:
        fit = LeastSquares.from_ridge(problem.dim, self.ridge)
        return RidgeState(fit, jnp.asarray(problem.arms, float), jnp.asarray(self.ridge, float))

    def bounds(self, state: RidgeState, offer: Offer) -> Bounds:
        fit, z = state.fit, offer.features
        return Bounds(z @ fit.theta, fit.spread(z) * self.radius(state, offer.round))

    def update(self, state: RidgeState, feedback: Feedback) -> RidgeState:
        return state._replace(fit=state.fit.absorb(feedback.features, feedback.reward))

    def faults(self, state: RidgeState) -> dict[str, Bool[Array, ""]]:
        return {TOO_LARGE: state.fit.lost_precision()}
