"""Logistic regression, fitted online by optax."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core.policy import Bounds, Feedback, Learner, Offer, Problem
from onlinrel_jax.policies.settings import (
    Optimizer,
    Schedule,
    at_round,
    build_optimizer,
    check_optimizer,
    check_schedule,
)


class LogisticState(NamedTuple):
    theta: Float[Array, " dim"]
    optimizer: Any
    reward: Float[Array, ""]  # The latest.


class LogisticGradient(Learner):
    """Fits P(r = 1) = sigmoid(θ·z) online.

    Each reward, which must lie between 0 and 1, gives the optimiser one gradient of the log loss:

        (sigmoid(θ·z) − r) · z.

    An arm's estimate is its fitted probability, and its width is 0.
    There is no intercept but a constant feature.

    Args:
        optimizer: the name of an optax optimiser, or a function of the learning rate that builds
            one.
        learning_rate: a number, or a JAX function of the round (a float).
    """

    optimizer: Optimizer = "adagrad"
    learning_rate: float | Schedule = 0.5

    by_features_alone = True

    def __check_init__(self) -> None:
        check_optimizer(self.optimizer)
        check_schedule("learning_rate", self.learning_rate, above=0)

    def init(self, problem: Problem, key: PRNGKeyArray) -> LogisticState:
        theta = jnp.zeros(problem.dim)
        return LogisticState(theta, self._optimizer_at(jnp.int32(1)).init(theta), jnp.zeros(()))

    def bounds(self, state: LogisticState, offer: Offer) -> Bounds:
        estimate = jax.nn.sigmoid(offer.features @ state.theta)
        return Bounds(estimate, jnp.zeros_like(estimate))

    def update(self, state: LogisticState, feedback: Feedback) -> LogisticState:
        z, r = feedback.features, feedback.reward
        gradient = (jax.nn.sigmoid(z @ state.theta) - r) * z
        optimizer = self._optimizer_at(feedback.round)
        change, memory = optimizer.update(gradient, state.optimizer, state.theta)
        return LogisticState(state.theta + change, memory, r)

    def faults(self, state: LogisticState) -> dict[str, Bool[Array, ""]]:
        return {
            "Logistic needs rewards between 0 and 1, such as those of noise 'bernoulli'": (
                (state.reward < 0) | (state.reward > 1)
            )
        }

    def _optimizer_at(self, round: Int[Array, ""]) -> Any:
        return build_optimizer(self.optimizer, at_round(self.learning_rate, round))
