"""Policies that keep a Beta posterior for each arm, and ignore its features."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax.nn import sigmoid
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import computed_once, shortcut
from onlinrel_jax.core.checks import as_array, check_number
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.policy import Bounds, Feedback, IndexPolicy, Offer, Problem, of_plain_scores
from onlinrel_jax.policies.learners.bernoulli import beta_quantile
from onlinrel_jax.policies.learners.two_coins import chances_of_best


class Outcomes(NamedTuple):
    counts: Int[Array, "2 arms"]  # Successes and failures.
    reward: Float[Array, ""]  # The latest.
    key: PRNGKeyArray


class _Counting(IndexPolicy):
    """A reward r counts as a success with probability r."""

    def shapes(self, state: Outcomes) -> Float[Array, "2 arms"]:
        return state.counts.astype(float) + 1

    def init(self, problem: Problem, key: PRNGKeyArray) -> Any:
        return Outcomes(jnp.zeros((2, problem.arms), jnp.int32), jnp.zeros(()), key)

    def bounds(self, state: Outcomes, offer: Offer) -> Bounds:
        a, b = self.shapes(state)
        return Bounds(a / (a + b), jnp.sqrt(a * b / (a + b + 1)) / (a + b))

    def update(self, state: Outcomes, feedback: Feedback) -> Outcomes:
        # The items of a list share a round, and each needs a coin of its own.
        key = state.key if feedback.observed is None else random.fold_in(state.key, feedback.arm)
        failed = random.uniform_at(key, feedback.round) >= feedback.reward
        played = jnp.arange(state.counts.shape[1]) == feedback.arm
        counts = state.counts + ((jnp.arange(2) == failed)[:, None] & played)
        return state._replace(counts=counts, reward=feedback.reward)

    def wrap_learner(self, wrapper: Any) -> Self:
        return self

    def problem_needs(self) -> set[Need]:
        return {Need.UNIT_REWARDS}

    def adopt(self, saved: Outcomes, fresh: Outcomes) -> Outcomes:
        return fresh._replace(counts=saved.counts)

    def faults(self, state: Outcomes) -> dict[str, Bool[Array, ""]]:
        return {Need.UNIT_REWARDS.message(self): (state.reward < 0) | (state.reward > 1)}


class BetaTS(_Counting):
    """Thompson sampling for rewards between 0 and 1 (Thompson, 1933; Agrawal and Goyal, 2012).

    Each round plays the arm with the highest draw from

        Beta(prior_successes + successes, prior_failures + failures).

    A reward r counts as a success with probability r. An arm's estimate and width are the mean and
    the standard deviation of that distribution.

    Args:
        prior_successes, prior_failures: above 0: one number for all arms, or one for each.
    """

    prior_successes: float | np.ndarray = 1.0
    prior_failures: float | np.ndarray = 1.0

    def __check_init__(self) -> None:
        for name in ("prior_successes", "prior_failures"):
            object.__setattr__(self, name, _checked_counts(name, getattr(self, name)))

    def shapes(self, state: Outcomes) -> Float[Array, "2 arms"]:
        return state.counts + self._priors(state.counts.shape[1])

    def _priors(self, arms: int) -> Float[Array, "2 arms"]:
        priors = {"prior_successes": self.prior_successes, "prior_failures": self.prior_failures}
        for name, given in priors.items():
            if jnp.shape(given) not in ((), (arms,)):
                raise SettingError(f"{name} is for {jnp.size(given)} arms, and there are {arms}")
        return jnp.stack([jnp.broadcast_to(x, arms) for x in priors.values()], dtype=float)

    def scores(self, state: Outcomes, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        """The logit of each draw. A Beta draw is the share of one Gamma draw in two."""
        (gamma_key, uniform_key), shapes = random.split(key), self.shapes(state)
        is_small = shapes < 1
        logs = jnp.log(random.gamma(gamma_key, shapes + is_small)).astype(float)
        logs += shortcut(  # Gamma(a) is Gamma(a + 1) times U^(1/a).
            self._priors(shapes.shape[1]).min() < 1,
            lambda: is_small * jnp.log(random.uniform(uniform_key, shapes.shape)) / shapes,
            lambda: jnp.zeros_like(shapes),
        )
        return computed_once(logs[0] - logs[1])

    def arm_probabilities(self, state: Outcomes, offer: Offer) -> Float[Array, " arms"] | None:
        if len(offer.available) != 2:
            return None
        chances = chances_of_best(self.shapes(state))
        return jnp.where(offer.available.all(), chances, offer.available)

    def sample(self, state: Outcomes, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        return sigmoid(self.scores(state, offer, key))


def _checked_counts(name: str, given: Any) -> Any:
    if not (isinstance(given, list | tuple) or getattr(given, "ndim", 0) > 0):
        check_number(name, given, above=0)
        return given
    if hasattr(given, "indexes") or hasattr(given, "iloc"):
        raise SettingError(f"{name} goes by the arms' order, not by labels: pass .to_numpy()")
    counts = as_array(name, given, arms=None)
    check_number(f"each of {name}", counts.min(), above=0)
    return counts


class BetaUCB(_Counting):
    """Bayes-UCB for rewards between 0 and 1 (Kaufmann, Cappé and Garivier, 2012).

    Round t plays the arm with the highest quantile 1 − 1/t of Beta(1 + successes, 1 + failures).
    Successes, estimates and widths are as in `BetaTS`.
    """

    arm_probabilities = of_plain_scores

    def scores(self, state: Outcomes, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        (successes, failures), t = state.counts.astype(float), offer.round.astype(float)
        return jnp.where(t > 1, beta_quantile(successes, failures, 1 / jnp.maximum(t, 2)), 0)


class TimedOutcomes(NamedTuple):
    counts: Int[Array, "2 arms"]
    reward: Float[Array, ""]
    key: PRNGKeyArray
    horizon: Int[Array, ""]


class KnowledgeGradient(_Counting):
    """The knowledge gradient (Ryzhov, Powell and Frazier, 2012), for rewards between 0 and 1.

    With the posterior Beta(1 + successes, 1 + failures), round t plays the highest

        posterior mean + (T − t) · the expected rise of the largest posterior mean after one pull.

    It can stop exploring too soon. Successes, estimates and widths are as in `BetaTS`.
    """

    arm_probabilities = of_plain_scores

    def init(self, problem: Problem, key: PRNGKeyArray) -> TimedOutcomes:
        return TimedOutcomes(*super().init(problem, key), jnp.int32(problem.horizon))  # type: ignore[call-arg]

    def scores(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        a, b = self.shapes(state)
        means, up, down = a / (a + b), (a + 1) / (a + b + 1), a / (a + b + 1)
        offered = jnp.where(offer.available, means, 0)
        leads = jnp.arange(len(means)) == offered.argmax()
        rival = jnp.where(leads, jnp.where(leads, 0, offered).max(), offered.max())
        rise = jnp.where(leads, (1 - means) * (rival - down), means * (up - rival))
        return means + jnp.maximum(state.horizon - offer.round, 0) * jnp.maximum(rise, 0)
