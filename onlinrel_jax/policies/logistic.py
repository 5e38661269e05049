"""A policy for clicks: logistic regression, fitted online by optax."""

from onlinrel_jax.core.composition import Recipe
from onlinrel_jax.policies.learners.gradient import LogisticGradient
from onlinrel_jax.policies.rules.exploration import InverseGap
from onlinrel_jax.policies.settings import Optimizer, Schedule


class Logistic(Recipe):
    """Fits P(r = 1) = sigmoid(θ·z) online, and explores as SquareCB (Foster and Rakhlin, 2020).

    Args:
        gamma_scale: as in SquareCB.
        optimizer, learning_rate: as in `LogisticGradient`.
    """

    gamma_scale: float = 10.0
    optimizer: Optimizer = "adagrad"
    learning_rate: float | Schedule = 0.5

    def ingredients(self) -> tuple[LogisticGradient, InverseGap]:
        return LogisticGradient(self.optimizer, self.learning_rate), InverseGap(self.gamma_scale)
