"""The classic policies, which know an arm by its number and ignore its features."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import computed_once, shortcut
from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.policy import Bounds, Feedback, IndexPolicy, Offer, OptimisticPolicy, Problem


class Averages(NamedTuple):
    counts: Int[Array, " arms"]
    means: Float[Array, " arms"]


class UCB1(OptimisticPolicy):
    """UCB1 (Auer, Cesa-Bianchi and Fischer, 2002).

    It plays each arm once. Then round t plays the highest

        mean + width_scale · sqrt(2 ln t / n),

    where the arm's n rewards so far have that mean.

    Args:
        width_scale: 1 suits rewards between 0 and 1. For noise of sd σ, take 2σ.
    """

    width_scale: float = 1.0

    def __check_init__(self) -> None:
        check_number("width_scale", self.width_scale, at_least=0)

    def init(self, problem: Problem, key: PRNGKeyArray) -> Averages:
        return Averages(jnp.zeros(problem.arms, jnp.int32), jnp.zeros(problem.arms))

    def bounds(self, state: Averages, offer: Offer) -> Bounds:
        radius = computed_once(self.width_scale * jnp.sqrt(2 * jnp.log(offer.round.astype(float))))
        width = radius / jnp.sqrt(jnp.maximum(state.counts, 1).astype(float))
        return Bounds(state.means, jnp.where(state.counts > 0, width, jnp.inf))

    def update(self, state: Averages, feedback: Feedback) -> Averages:
        played = jnp.arange(len(state.counts)) == feedback.arm
        counts = state.counts + played
        change = jnp.where(played, (feedback.reward - state.means) / jnp.maximum(counts, 1), 0)
        return Averages(counts, state.means + change)

    def wrap_learner(self, wrapper: Any) -> "UCB1":
        return self


class Outcomes(NamedTuple):
    counts: Int[Array, "2 arms"]  # Successes and failures.
    reward: Float[Array, ""]  # The latest.
    key: PRNGKeyArray


class BetaTS(IndexPolicy):
    """Thompson sampling for rewards between 0 and 1 (Thompson, 1933; Agrawal and Goyal, 2012).

    Each round plays the arm with the highest draw from

        Beta(prior_successes + successes, prior_failures + failures).

    A reward r counts as a success with probability r. An arm's estimate and width are the mean and
    the standard deviation of that distribution.

    Args:
        prior_successes, prior_failures: above 0.
    """

    prior_successes: float = 1.0
    prior_failures: float = 1.0

    def __check_init__(self) -> None:
        check_number("prior_successes", self.prior_successes, above=0)
        check_number("prior_failures", self.prior_failures, above=0)

    def init(self, problem: Problem, key: PRNGKeyArray) -> Outcomes:
        return Outcomes(jnp.zeros((2, problem.arms), jnp.int32), jnp.zeros(()), key)

    def scores(self, state: Outcomes, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        """The logit of each draw. A Beta draw is the share of one Gamma draw in two."""
        (gamma_key, uniform_key), shapes = random.split(key), self._shapes(state)
        is_small = shapes < 1
        logs = jnp.log(random.gamma(gamma_key, shapes + is_small)).astype(float)
        logs += shortcut(  # Gamma(a) is Gamma(a + 1) times U^(1/a).
            jnp.minimum(self.prior_successes, self.prior_failures) < 1,
            lambda: is_small * jnp.log(random.uniform(uniform_key, shapes.shape)) / shapes,
            lambda: jnp.zeros_like(shapes),
        )
        return computed_once(logs[0] - logs[1])

    def sample(self, state: Outcomes, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        return sigmoid(self.scores(state, offer, key))

    def bounds(self, state: Outcomes, offer: Offer) -> Bounds:
        a, b = self._shapes(state)
        return Bounds(a / (a + b), jnp.sqrt(a * b / (a + b + 1)) / (a + b))

    def update(self, state: Outcomes, feedback: Feedback) -> Outcomes:
        failed = random.uniform_at(state.key, feedback.round) >= feedback.reward
        played = jnp.arange(state.counts.shape[1]) == feedback.arm
        counts = state.counts + ((jnp.arange(2) == failed)[:, None] & played)
        return Outcomes(counts, feedback.reward, state.key)

    def wrap_learner(self, wrapper: Any) -> "BetaTS":
        return self

    def problem_needs(self) -> set[Need]:
        return {Need.UNIT_REWARDS}

    def adopt(self, saved: Outcomes, fresh: Outcomes) -> Outcomes:
        return fresh._replace(counts=saved.counts)

    def faults(self, state: Outcomes) -> dict[str, Bool[Array, ""]]:
        return {Need.UNIT_REWARDS.message(self): (state.reward < 0) | (state.reward > 1)}

    def _shapes(self, state: Outcomes) -> Float[Array, "2 arms"]:
        return state.counts + jnp.array([[self.prior_successes], [self.prior_failures]], float)
