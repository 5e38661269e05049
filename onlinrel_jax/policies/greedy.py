"""Ridge regression with no confidence bounds: greedy, or exploring at random."""

from typing import Any

from onlinrel_jax.core.composition import Recipe
from onlinrel_jax.policies.learners.prior import Precision, WithPrior
from onlinrel_jax.policies.learners.ridge import Ridge
from onlinrel_jax.policies.rules.exploration import Epsilon, InverseGap
from onlinrel_jax.policies.rules.indices import Optimism
from onlinrel_jax.policies.settings import Schedule


class _WithoutWidths(Recipe, WithPrior):
    def radius(self, state: Any, round: Any) -> float:
        return 0.0


class Greedy(_WithoutWidths):
    """Plays the highest estimate, and never explores (Bastani, Bayati and Khosravi, 2021).

    The score is θ̂·z, with θ̂ = (ridge·I + Σ z zᵀ)⁻¹ Σ r z over the played arms.

    Args:
        ridge, prior_mean: the penalty of the regression, and where θ̂ starts, as in `Ridge`.
    """

    ridge: Precision = 1.0

    def ingredients(self) -> tuple[Ridge, Optimism]:
        return Ridge(**self.ridge_settings()), Optimism()


class EpsilonGreedy(_WithoutWidths):
    """Greedy, but for a uniform choice with probability ε (Sutton and Barto, 2018, section 2.2).

    Of K available arms each has probability ε/K, and the highest θ̂·z has 1 − ε more.

    Args:
        epsilon: a number, or a JAX function of the round (a float), whose values above 1 count
            as 1.
        ridge, prior_mean: the penalty of the regression, and where θ̂ starts, as in `Ridge`.
    """

    epsilon: float | Schedule = 0.1
    ridge: Precision = 1.0

    def ingredients(self) -> tuple[Ridge, Epsilon]:
        return Ridge(**self.ridge_settings()), Epsilon(self.epsilon)


class SquareCB(_WithoutWidths):
    """SquareCB (Foster and Rakhlin, 2020), with ridge regression as its oracle.

    Of K available arms, one whose θ̂·z falls short of the highest by a gap has probability

        1 / (K + γ·gap),    γ = gamma_scale · sqrt(t),

    and the greedy arm has the rest.

    Args:
        gamma_scale: the larger, the less it explores.
        ridge, prior_mean: the penalty of the regression, and where θ̂ starts, as in `Ridge`.
    """

    gamma_scale: float = 10.0
    ridge: Precision = 1.0

    def ingredients(self) -> tuple[Ridge, InverseGap]:
        return Ridge(**self.ridge_settings()), InverseGap(self.gamma_scale)
