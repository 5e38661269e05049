"""Optimism by a random amount."""

import equinox as eqx

from onlinrel_jax.core.composition import Recipe
from onlinrel_jax.policies.learners.prior import Precision, WithPrior
from onlinrel_jax.policies.learners.ridge import Ridge
from onlinrel_jax.policies.rules.indices import RandomOptimism
from onlinrel_jax.policies.settings import Schedule, count


class RandUCB(Recipe, WithPrior):
    """RandUCB (Vaswani, Mehrabian, Durand and Kveton, 2020).

    Each round draws one x for all arms, as `RandomOptimism` says, and plays the highest

        θ̂·z + alpha · x · sqrt(zᵀV⁻¹z).

    Args:
        alpha: the authors take the radius of a confidence ellipsoid at the horizon, which is about
            10 for d = 5, T = 5000 and noise of sd 1. It may be a JAX function of the round.
        ridge, prior_mean: the penalty of the regression, and where θ̂ starts, as in `Ridge`.
        spread, points: those of x, which lies between 0 and 1. The defaults are the authors'.
    """

    alpha: float | Schedule = 10.0
    ridge: Precision = 1.0
    spread: float = 0.125
    points: int = eqx.field(default=20, static=True, converter=count("points", least=2))

    def ingredients(self) -> tuple[Ridge, RandomOptimism]:
        return Ridge(**self.ridge_settings()), RandomOptimism(self.alpha, self.spread, self.points)
