"""Information-directed sampling."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import computed_once
from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.composition import Recipe
from onlinrel_jax.core.policy import Choice, Offer
from onlinrel_jax.policies.learners.prior import Precision, WithPrior
from onlinrel_jax.policies.learners.ridge import Ridge, RidgeState
from onlinrel_jax.policies.rules.information import (
    AT_A_TIME,
    InformationDirected,
    least_ratio,
    regrets_and_gains,
)
from onlinrel_jax.policies.settings import count


class IDS(Recipe, WithPrior):
    """Variance-based information-directed sampling (Russo and Van Roy, 2014).

    Each round draws values of θ from N(θ̂, noise_scale² V⁻¹), in opposite pairs. Let pₐ be the
    share in which arm a is the best, μₐ the mean of those, and μ the mean of all. Then

        Δₐ = Σ_b p_b z_b·μ_b − zₐ·μ,    gₐ = Σ_b p_b (zₐ·(μ_b − μ))².

    It plays arm i with probability q and arm j with the rest, for the i, j and q with the least

        (qΔᵢ + (1 − q)Δⱼ)² / (qgᵢ + (1 − q)gⱼ).

    Args:
        samples: how many values of θ a round draws, rounded up to a multiple of 20. A round costs
            O(samples·Kd + K²d).
        ridge: the variance of the noise over the prior variance of a component of θ.
            It may be a matrix, as in `Ridge`.
        prior_mean: the prior's mean of θ, if it is not 0.
        noise_scale: the standard deviation of the noise.
    """

    samples: int = eqx.field(default=1000, static=True, converter=count("samples", least=2))
    ridge: Precision = 1.0
    noise_scale: float = 1.0

    by_features_alone = True
    rule = Recipe.rule  # Its select is that rule too.

    def __check_init__(self) -> None:
        check_number("noise_scale", self.noise_scale, at_least=0)

    def ingredients(self) -> tuple[Ridge, InformationDirected]:
        return Ridge(**self.ridge_settings()), InformationDirected(self.samples, self.noise_scale)

    def select(self, state: RidgeState, offer: Offer, key: PRNGKeyArray) -> Choice:
        """The same rule, on d numbers a draw in place of K."""
        (root, theta, *_), (draws_key, choice_key) = state.fit, random.split(key)
        features = self.shown(offer).features
        estimates, loadings = features @ theta, self.noise_scale * (features @ root)

        def draw(key: PRNGKeyArray) -> tuple[Array, Array]:
            noise = random.normal(key, (AT_A_TIME // 2, len(theta))).astype(float)
            noise = computed_once(jnp.vstack([noise, -noise]))
            return estimates + noise @ loadings.T, noise

        regrets, gains = regrets_and_gains(draw, self.samples, loadings, offer, draws_key)
        return least_ratio(regrets, gains, offer, choice_key)
