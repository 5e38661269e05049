"""The learner that most baselines share: ridge regression, at O(d²) an update."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from onlinrel_jax.core.defaults import Excess
from onlinrel_jax.core.normal import Normal
from onlinrel_jax.core.policy import Bounds, Feedback, Learner, Offer, Problem
from onlinrel_jax.policies.learners.fixed_arms import FixedArms, absorbed, belief
from onlinrel_jax.policies.learners.least_squares import TOO_LARGE, LeastSquares
from onlinrel_jax.policies.learners.prior import Precision, WithPrior, penalty


class RidgeState(NamedTuple):
    fit: LeastSquares
    arms: Float[Array, ""]
    ridge: Array  # That which is mixed into the fit.
    fixed: FixedArms | None = None
    excess: Excess | None = None  # For a policy that states a δ.


class Ridge(Learner, WithPrior):
    """Ridge regression. With V = ridge·I + Σ z zᵀ and θ̂ = V⁻¹ Σ r z over the played arms,

        estimate = θ̂·z,    width = sqrt(zᵀV⁻¹z),

    and a sample is θ·z for one θ ~ N(θ̂, V⁻¹). Its state's `fit.theta` is θ̂, and `fit.root` is
    a matrix R with V⁻¹ = RRᵀ.

    Args:
        ridge: the penalty of the regression. A positive definite matrix [dim, dim] takes the place
            of ridge·I: it is the prior's precision, times the variance of the noise.
        prior_mean: θ₀, where θ̂ starts, if not at 0. Then θ̂ = V⁻¹ (ridge·θ₀ + Σ r z).

    Example:
        >>> import onlinrel_jax as ol
        >>> policy = ol.LinUCB(ridge=[(3, 0), (0, 1)], prior_mean=[1, 2])
        >>> agent = ol.Agent(policy, dim=2, arms=2, horizon=10)
        >>> agent.observe([(1, 0), (0, 1)], 0, 5.0)
        >>> print(agent.explain([(1, 0), (0, 1)]).estimate.round(4))
        [2. 2.]
    """

    ridge: Precision = 1.0

    by_features_alone = True

    def init(self, problem: Problem, key: PRNGKeyArray) -> RidgeState:
        ridge = penalty(problem.dim, **self.ridge_settings())
        fit = LeastSquares.from_ridge(problem.dim, ridge)
        return RidgeState(fit, jnp.asarray(problem.arms, float), ridge)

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
        return fresh._replace(fit=saved.fit.with_ridge(fresh.ridge, saved.ridge))

    def faults(self, state: RidgeState) -> dict[str, Bool[Array, ""]]:
        return {TOO_LARGE: state.fit.lost_precision()}
