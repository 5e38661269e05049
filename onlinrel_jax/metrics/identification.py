"""How good the recommended arm is, and when a policy is sure enough to stop."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from onlinrel_jax.core.batching import take
from onlinrel_jax.core.checks import MAX_COUNT
from onlinrel_jax.core.metric import Latest, Metric, Step
from onlinrel_jax.core.policy import Problem
from onlinrel_jax.core.ties import tied_for_best
from onlinrel_jax.metrics.regret import best_mean


class SimpleRegret(Latest):
    stored_as = float
    outlasts_stopping = True

    def value(self, step: Step) -> Float[Array, ""]:
        return best_mean(step) - _of_recommended(step.means, step)


class BestArmError(Latest):
    stored_as = float
    outlasts_stopping = True

    def value(self, step: Step) -> Float[Array, ""]:
        return 1 - _of_recommended(tied_for_best(step.means, step.offer.available), step)


def _of_recommended(values: Array, step: Step) -> Float[Array, ""]:
    """NaN for an arm that is not on offer, which stops the simulation."""
    arm = step.recommended
    return jnp.where(take(step.offer.available, arm), take(values, arm), jnp.nan)


class Rounds(Metric):
    """How many were played, which stops growing once the policy has stopped or a log has ended."""

    outlasts_stopping = True

    def init(self, problem: Problem) -> Int[Array, ""]:
        return jnp.int32(0)

    def update(self, state: Any, step: Step) -> Int[Array, ""]:
        return step.round


class StoppedAfter(Rounds):
    """The same, but a run that its environment has ended counts as played to the end."""

    def update(self, state: Any, step: Step) -> Int[Array, ""]:
        return jnp.where(step.outcome.done, MAX_COUNT, step.round)


class StoppingTime(Metric):
    """Infinite until the run stops, so that no mean can take a censored run for a finished one."""

    outlasts_stopping = True

    def init(self, problem: Problem) -> Float[Array, ""]:
        return jnp.asarray(jnp.inf, float)

    def update(self, state: Any, step: Step) -> Float[Array, ""]:
        return jnp.where(step.stops, step.round, jnp.inf)


class Stopped(Latest):
    stored_as = float
    outlasts_stopping = True

    def value(self, step: Step) -> Bool[Array, ""]:
        return step.stops
