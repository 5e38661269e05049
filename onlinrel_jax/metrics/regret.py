"""The sums that every result has."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from onlinrel_jax.core.batching import take
from onlinrel_jax.core.metric import Step, SumMetric


def best_mean(step: Step) -> Float[Array, ""]:
    return jnp.where(step.offer.available, step.means, -jnp.inf).max()


class Regret(SumMetric):
    def gain(self, step: Step) -> Float[Array, ""]:
        return best_mean(step) - take(step.means, step.choice.arm)


class RealizedRegret(SumMetric):
    def gain(self, step: Step) -> Float[Array, ""]:
        return best_mean(step) - step.reward


class Reward(SumMetric):
    def gain(self, step: Step) -> Float[Array, ""]:
        return step.reward


class SquaredReward(SumMetric):
    def gain(self, step: Step) -> Float[Array, ""]:
        return step.reward**2
