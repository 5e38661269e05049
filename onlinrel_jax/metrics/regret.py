"""The sums that every result has."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from onlinrel_jax.core.metric import Step, SumMetric
from onlinrel_jax.core.policy import Problem


def best_mean(step: Step) -> Float[Array, ""]:
    return jnp.where(step.offer.available, step.means, -jnp.inf).max()


class _Total(SumMetric):
    def begin(self, problem: Problem, some_step: Any) -> Any:
        return self.init(problem)  # One number, which spares tracing a step.


class Regret(_Total):
    def gain(self, step: Step) -> Float[Array, ""]:
        return step.outcome.gap  # type: ignore[return-value]


class RealizedRegret(_Total):
    def gain(self, step: Step) -> Float[Array, ""]:
        return best_mean(step) - step.reward


class Reward(_Total):
    def gain(self, step: Step) -> Float[Array, ""]:
        return step.reward


class SquaredReward(_Total):
    def gain(self, step: Step) -> Float[Array, ""]:
        return step.reward**2
