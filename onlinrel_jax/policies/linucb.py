"""Ridge regression with a confidence ellipsoid. The three policies differ in its radius."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.composition import Recipe
from onlinrel_jax.core.defaults import UNIT, Excess, excess
from onlinrel_jax.core.policy import Feedback, Problem
from onlinrel_jax.policies.learners.fixed_arms import FixedArms
from onlinrel_jax.policies.learners.least_squares import LeastSquares
from onlinrel_jax.policies.learners.prior import Precision, WithPrior, greatest, seen_from
from onlinrel_jax.policies.learners.ridge import Ridge, RidgeState
from onlinrel_jax.policies.rules.indices import Optimism
from onlinrel_jax.policies.settings import (
    Schedule,
    at_round,
    check_schedule,
    check_theta_bound,
    excess_for,
    theta_bound_for,
)


class LinUCB(Recipe, WithPrior):
    """LinUCB with one model for all arms (Li, Chu, Langford and Schapire, 2010).

    With V = ridge·I + Σ z zᵀ and θ̂ = V⁻¹ Σ r z over the played arms,

        ucb = θ̂·z + alpha · sqrt(zᵀV⁻¹z).

    Args:
        alpha: the weight of exploration: a number, or a JAX function of the round (a float).
        ridge, prior_mean: the penalty of the regression, and where θ̂ starts, as in `Ridge`.

    Example:
        >>> import onlinrel_jax as ol
        >>> agent = ol.Agent(ol.LinUCB(alpha=1, ridge=4), dim=2, arms=2, horizon=10)
        >>> agent.observe([(1, 1), (0, 0)], 0, 1.0)
        >>> estimate, width = agent.explain([(1, 0), (1, 1)])
        >>> print((estimate + width).round(4))
        [0.6231 0.9107]
    """

    alpha: float | Schedule = 1.0
    ridge: Precision = 1.0

    def __check_init__(self) -> None:
        check_schedule("alpha", self.alpha, at_least=0)

    def ingredients(self) -> tuple[Ridge, Optimism]:
        return Ridge(**self.ridge_settings()), Optimism()

    def radius(self, state: RidgeState, round: Int[Array, ""]) -> Float[Array, ""]:
        return at_round(self.alpha, round)


class GPUCB(Recipe, WithPrior):
    """GP-UCB with a linear kernel (Srinivas, Krause, Kakade and Seeger, 2010, Theorem 1).

    It is LinUCB with, in round t,

        alpha = noise_scale · sqrt(2 ln(K t² π² / (6δ))).

    Args:
        delta: the probability with which the bounds may fail. It may be 1.
        ridge: the variance of the noise over the prior variance of a component of θ.
            It may be a matrix, as in `Ridge`.
        prior_mean: the prior's mean of θ, if it is not 0.
        noise_scale: the standard deviation of the noise. If it is not given, it is 1, or more
            where the environment's noise or θ is too large for that.
    """

    delta: float = 0.1
    ridge: Precision = 1.0
    noise_scale: float = UNIT

    parts = Recipe.parts  # Its own init gives a state that `Ridge` can read.

    def __check_init__(self) -> None:
        check_number("delta", self.delta, above=0, at_most=1)
        check_number("noise_scale", self.noise_scale, at_least=0)

    def ingredients(self) -> tuple[Ridge, Optimism]:
        return Ridge(**self.ridge_settings()), Optimism()

    def init(self, problem: Problem, key: PRNGKeyArray) -> RidgeState:
        problem = seen_from(self.prior_mean, problem)
        state, spread, reach = super().init(problem, key), problem.prior_scale, jnp.ones(())
        if spread is None or problem.has_link:  # With no Gaussian prior, the first bounds hold θ.
            spread, reach = problem.linear_norm, self._quantile(state, jnp.int32(1))
        of_theta = excess(self.noise_scale, spread, jnp.sqrt(greatest(self.ridge)) / reach)
        return state._replace(excess=excess_for(problem, self.noise_scale)._replace(theta=of_theta))

    def radius(self, state: RidgeState, round: Int[Array, ""]) -> Float[Array, ""]:
        return self.noise_scale * jnp.maximum(*state.excess) * self._quantile(state, round)  # type: ignore[misc]

    def _quantile(self, state: RidgeState, round: Int[Array, ""]) -> Float[Array, ""]:
        union = state.arms * round.astype(float) ** 2 * math.pi**2 / 6
        return jnp.sqrt(2 * (jnp.log(union) - jnp.log(self.delta)))


class OFULState(NamedTuple):
    """What `Ridge` keeps, and what the radius needs."""

    fit: LeastSquares
    log_det: Float[Array, ""]  # ln det V − d ln ridge, as a sum of terms that are never negative
    theta_bound: Float[Array, ""]
    ridge: Array  # That which is mixed into the fit.
    excess: Excess
    fixed: FixedArms | None = None


class OFUL(Recipe, WithPrior):
    """OFUL (Abbasi-Yadkori, Pál and Szepesvári, 2011, Theorem 2).

    It is LinUCB with

        alpha = R sqrt(ln det V − d ln ridge + 2 ln(1/δ)) + sqrt(ridge) · S.

    Args:
        delta: the probability with which the bounds may fail. It may be 1.
        ridge, prior_mean: the penalty of the regression, and where θ̂ starts, as in `Ridge`.
        noise_scale: R, the sub-Gaussian scale of the noise. If it is not given, it is 1, or the
            environment's if that is larger.
        theta_bound: S, a bound on ‖θ‖; or "oracle", for each instance's own ‖θ‖. If it is not
            given, it is 1, or the instance's if that is larger. With a `prior_mean` θ₀ it bounds
            ‖θ − θ₀‖, and ‖θ‖ + ‖θ₀‖ stands for the instance's own.
    """

    delta: float = 0.1
    ridge: Precision = 1.0
    noise_scale: float = UNIT
    theta_bound: float | str = UNIT

    by_features_alone = True
    parts = Recipe.parts  # Its own init gives a state that `Ridge` can read.

    def __check_init__(self) -> None:
        check_number("delta", self.delta, above=0, at_most=1)
        check_number("noise_scale", self.noise_scale, at_least=0)
        check_theta_bound(self.theta_bound)

    def ingredients(self) -> tuple[Ridge, Optimism]:
        return Ridge(**self.ridge_settings()), Optimism()

    def init(self, problem: Problem, key: PRNGKeyArray) -> OFULState:
        problem = seen_from(self.prior_mean, problem)
        ridge, bound = super().init(problem, key), theta_bound_for(problem, self.theta_bound)
        more = excess_for(problem, self.noise_scale, self.theta_bound)
        return OFULState(ridge.fit, jnp.zeros(()), bound, ridge.ridge, more)

    def radius(self, state: OFULState, round: Any = None, events: float = 1.0) -> Float[Array, ""]:
        """Alpha, for a δ that is shared among that many events."""
        noise_scale = self.noise_scale * state.excess.noise
        noise = noise_scale * jnp.sqrt(state.log_det - 2 * jnp.log(self.delta / events))
        return noise + jnp.sqrt(greatest(self.ridge)) * state.theta_bound * state.excess.theta

    def update(self, state: OFULState, feedback: Feedback) -> OFULState:
        state = super().update(state, feedback)
        return state._replace(log_det=state.log_det + jnp.log1p(state.fit.leverage))

    def adopt(self, saved: OFULState, fresh: OFULState) -> OFULState:
        state = super().adopt(saved, fresh)
        fresh_root = LeastSquares.from_ridge(len(state.fit.theta), fresh.ridge).root
        log_det = -2 * jnp.linalg.slogdet(jnp.linalg.solve(fresh_root, state.fit.root))[1]
        kept = (saved.ridge == fresh.ridge).all()  # The sum is the more exact.
        return state._replace(log_det=jnp.where(kept, saved.log_det, log_det.clip(0)))
