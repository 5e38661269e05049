"""Ridge regression with a confidence ellipsoid. The three policies differ in its radius."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.component import is_ours
from onlinrel_jax.core.policy import Bounds, Feedback, Offer, OptimisticPolicy, Problem
from onlinrel_jax.policies.learners.fixed_arms import FixedArms, absorbed, belief
from onlinrel_jax.policies.learners.least_squares import TOO_LARGE, LeastSquares
from onlinrel_jax.policies.learners.ridge import RidgeState
from onlinrel_jax.policies.ridge import RidgePolicy
from onlinrel_jax.policies.settings import (
    Schedule,
    at_round,
    check_schedule,
    check_theta_bound,
    theta_bound_for,
)


class LinUCB(RidgePolicy):
    """LinUCB with one model for all arms (Li, Chu, Langford and Schapire, 2010).

    With V = ridge·I + Σ z zᵀ and θ̂ = V⁻¹ Σ r z over the played arms,

        ucb = θ̂·z + alpha · sqrt(zᵀV⁻¹z).

    Args:
        alpha: the weight of exploration: a number, or a JAX function of the round (a float).
        ridge: the penalty of the regression.

    Example:
        >>> import onlinrel_jax as ol
        >>> agent = ol.Agent(ol.LinUCB(alpha=1, ridge=4), dim=2, arms=2, horizon=10)
        >>> agent.observe([(1, 1), (0, 0)], 0, 1.0)
        >>> estimate, width = agent.explain([(1, 0), (1, 1)])
        >>> print((estimate + width).round(4))
        [0.6231 0.9107]
    """

    alpha: float | Schedule = 1.0
    ridge: float = 1.0

    def __check_init__(self) -> None:
        check_schedule("alpha", self.alpha, at_least=0)

    def radius(self, state: RidgeState, round: Int[Array, ""]) -> Float[Array, ""]:
        return at_round(self.alpha, round)


class GPUCB(RidgePolicy):
    """GP-UCB with a linear kernel (Srinivas, Krause, Kakade and Seeger, 2010, Theorem 1).

    It is LinUCB with, in round t,

        alpha = noise_scale · sqrt(2 ln(K t² π² / (6δ))).

    Args:
        delta: the probability with which the bounds may fail. It may be 1.
        ridge: the variance of the noise over the prior variance of a component of θ.
        noise_scale: the standard deviation of the noise.
    """

    delta: float = 0.1
    ridge: float = 1.0
    noise_scale: float = 1.0

    def __check_init__(self) -> None:
        check_number("delta", self.delta, above=0, at_most=1)
        check_number("noise_scale", self.noise_scale, at_least=0)

    def radius(self, state: RidgeState, round: Int[Array, ""]) -> Float[Array, ""]:
        union = state.arms * round.astype(float) ** 2 * math.pi**2 / 6
        return self.noise_scale * jnp.sqrt(2 * (jnp.log(union) - jnp.log(self.delta)))


class OFULState(NamedTuple):
    fit: LeastSquares
    log_det: Float[Array, ""]  # ln det V − d ln ridge, as a sum of terms that are never negative
    theta_bound: Float[Array, ""]
    ridge: Float[Array, ""] | None = None  # That which is mixed into the fit.
    fixed: FixedArms | None = None


class OFUL(OptimisticPolicy):
    """OFUL (Abbasi-Yadkori, Pál and Szepesvári, 2011, Theorem 2).

    It is LinUCB with

        alpha = R sqrt(ln det V − d ln ridge + 2 ln(1/δ)) + sqrt(ridge) · S.

    Args:
        delta: the probability with which the bounds may fail. It may be 1.
        ridge: the penalty of the regression.
        noise_scale: R, the sub-Gaussian scale of the noise.
        theta_bound: S, a bound on ‖θ‖; or "oracle", for each instance's own ‖θ‖.
    """

    delta: float = 0.1
    ridge: float = 1.0
    noise_scale: float = 1.0
    theta_bound: float | str = 1.0

    def __check_init__(self) -> None:
        check_number("delta", self.delta, above=0, at_most=1)
        check_number("ridge", self.ridge, above=0)
        check_number("noise_scale", self.noise_scale, at_least=0)
        check_theta_bound(self.theta_bound)

    def init(self, problem: Problem, key: PRNGKeyArray) -> OFULState:
        fit = LeastSquares.from_ridge(problem.dim, self.ridge)
        bound = theta_bound_for(problem, self.theta_bound)
        return OFULState(fit, jnp.zeros(()), bound, jnp.asarray(self.ridge, float))

    def bounds(self, state: OFULState, offer: Offer) -> Bounds:
        fit, log_det, theta_bound, _, fixed = state
        noise = self.noise_scale * jnp.sqrt(log_det - 2 * jnp.log(self.delta))
        alpha = noise + jnp.sqrt(self.ridge) * theta_bound
        estimate, spread = belief(fit, fixed, offer)
        return Bounds(estimate, spread * alpha)

    def update(self, state: OFULState, feedback: Feedback) -> OFULState:
        fit, fixed = absorbed(state.fit, state.fixed, feedback)
        return state._replace(fit=fit, fixed=fixed, log_det=state.log_det + jnp.log1p(fit.leverage))

    def on_fixed_arms(self, state: OFULState, features: Array | None) -> OFULState:
        # A user's subclass might show the learner other features than the environment's.
        return (
            state._replace(fixed=FixedArms.of(state.fit, features))
            if is_ours(type(self))
            else state
        )

    def adopt(self, saved: OFULState, fresh: OFULState) -> OFULState:
        fit = saved.fit.with_ridge(self.ridge, saved.ridge)
        log_det = -2 * jnp.linalg.slogdet(fit.root * jnp.sqrt(self.ridge))[1]
        kept = saved.ridge is None or saved.ridge == self.ridge  # The sum is the more exact.
        return fresh._replace(fit=fit, log_det=jnp.where(kept, saved.log_det, log_det.clip(0)))

    def faults(self, state: OFULState) -> dict[str, Bool[Array, ""]]:
        return {TOO_LARGE: state.fit.lost_precision()}
