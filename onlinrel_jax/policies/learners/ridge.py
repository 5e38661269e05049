"""The learner that most baselines share: ridge regression, at O(d²) an update."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.defaults import Excess
from onlinrel_jax.core.normal import Normal
from onlinrel_jax.core.policy import Bounds, Feedback, Learner, Offer, Problem
from onlinrel_jax.policies.learners.fixed_arms import FixedArms, absorbed, belief
from onlinrel_jax.policies.learners.least_squares import TOO_LARGE, LeastSquares


class RidgeState(NamedTuple):
    fit: LeastSquares
    arms: Float[Array, ""]
    ridge: Float[Array, ""]  # That which is mixed into the fit.
    fixed: FixedArms | None = None
    excess: Excess | None = None  # For a policy that states a δ.


class Ridge(Learner):
    """Ridge regression. With V = ridge·I + Σ z zᵀ and θ̂ = V⁻¹ Σ r z over the played arms,

        estimate = θ̂·z,    width = sqrt(zᵀV⁻¹z),

    and a sample is θ·z for one θ ~ N(θ̂, V⁻¹). Its state's `fit.theta` is θ̂, and `fit.root` is
    a matrix R with V⁻¹ = RRᵀ.

    Args:
        ridge: the penalty of the regression.
    """

    ridge: float = 1.0

    by_features_alone = True

    def __check_init__(self) -> None:
        check_number("ridge", self.ridge, above=0)

    def init(self, problem: Problem, key: PRNGKeyArray) -> RidgeState:
        fit = LeastSquares.from_ridge(problem.dim, self.ridge)
        return RidgeState(fit, jnp.asarray(problem.arms, float), jnp.asarray(self.ridge, float))

    def bounds(self, state: RidgeState, offer: Offer) -> Bounds:
        return belief(state.fit, state.fixed, offer)

    def sample(
        self, state: RidgeState, offer: Offer, key: PRNGKeyArray, scale: ArrayLike = 1.0
    ) -> Float[Array, " arms"]:
        return offer.features @ state.fit.draw(key, scale)

    def normal_posterior(self, state: RidgeState, offer: Offer) -> Normal:
        return state.fit.normal(offer.features)

    def update(self, state: RidgeState, feedback: Feedback) -> RidgeState:
        fit, fixed = absorbed(state.fit, state.fixed, feedback)
        return state._replace(fit=fit, fixed=fixed)

    def on_fixed_arms(self, state: RidgeState, features: Array | None) -> RidgeState:
        return state._replace(fixed=FixedArms.of(state.fit, features))

    def adopt(self, saved: RidgeState, fresh: RidgeState) -> RidgeState:
        return fresh._replace(fit=saved.fit.with_ridge(self.ridge, saved.ridge))

    def faults(self, state: RidgeState) -> dict[str, Bool[Array, ""]]:
        return {TOO_LARGE: state.fit.lost_precision()}
