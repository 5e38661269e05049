"""Optimism at a quantile of the posterior."""

import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int

from onlinrel_jax.core.batching import computed_once
from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.composition import Recipe
from onlinrel_jax.policies.learners.prior import Precision, WithPrior
from onlinrel_jax.policies.learners.ridge import Ridge, RidgeState
from onlinrel_jax.policies.rules.indices import Optimism


class BayesUCB(Recipe, WithPrior):
    """Bayes-UCB (Kaufmann, Cappé and Garivier, 2012), on a Gaussian linear model.

    Round t plays the highest quantile 1 − 1/t of the posterior,

        θ̂·z + noise_scale · Φ⁻¹(1 − 1/t) · sqrt(zᵀV⁻¹z),

    and round 1, where that is −∞, has widths of 0.

    Args:
        ridge: the variance of the noise over the prior variance of a component of θ.
            It may be a matrix, as in `Ridge`.
        prior_mean: the prior's mean of θ, if it is not 0.
        noise_scale: the standard deviation of the noise.
    """

    ridge: Precision = 1.0
    noise_scale: float = 1.0

    def __check_init__(self) -> None:
        check_number("noise_scale", self.noise_scale, at_least=0)

    def ingredients(self) -> tuple[Ridge, Optimism]:
        return Ridge(**self.ridge_settings()), Optimism()

    def radius(self, state: RidgeState, round: Int[Array, ""]) -> Float[Array, ""]:
        quantile = jnp.abs(ndtri(1 / jnp.maximum(round, 2).astype(float)))
        return self.noise_scale * computed_once(quantile)
