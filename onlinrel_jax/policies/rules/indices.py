"""Rules that give each arm a score."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.needs import is_surely
from onlinrel_jax.core.normal import Formula, Normal
from onlinrel_jax.core.policy import Offer, of_plain_scores
from onlinrel_jax.core.rule import Belief, IndexRule
from onlinrel_jax.core.ties import tie_shares
from onlinrel_jax.policies.settings import Schedule, at_round, check_schedule, count

_CHANCE_OF_ALPHA = 1e-7


class Optimism(IndexRule):
    """Plays the highest estimate + alpha · width. On `Ridge` this is LinUCB.

    Args:
        alpha: a number, or a JAX function of the round (a float).
    """

    alpha: float | Schedule = 1.0

    by_features_alone = takes_arms_apart = True
    arm_probabilities = of_plain_scores

    def __check_init__(self) -> None:
        check_schedule("alpha", self.alpha, at_least=0)

    def scores(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        return belief.estimate + belief.width * at_round(self.alpha, offer.round)


class RandomOptimism(IndexRule):
    """Plays the highest estimate + alpha · x · width, for one random x a round.

    x is one of some evenly spaced points from 0 to 1. That at 1 has the probability 1e-7, and the
    others share the rest in proportion to exp(−x²/(2·spread²)). On `Ridge` this is RandUCB.

    Args:
        alpha: the largest multiple of the width: a number, or a JAX function of the round.
        spread: the smaller, the more x keeps near 0.
        points: how many values x can take.
    """

    alpha: float | Schedule = 10.0
    spread: float = 0.125
    points: int = eqx.field(default=20, static=True, converter=count("points", least=2))

    by_features_alone = True

    def __check_init__(self) -> None:
        check_schedule("alpha", self.alpha, at_least=0)
        check_number("spread", self.spread, above=0)

    def scores(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        passed = random.uniform(key) < self._chances_above()
        return self._scores_at(belief, offer, passed.astype(float).sum())

    def arm_probabilities(self, belief: Belief, offer: Offer) -> Float[Array, " arms"]:
        def shares(point: Array) -> Array:
            return tie_shares(self._scores_at(belief, offer, point), offer.available)

        above = self._chances_above()
        chances = jnp.append(1, above) - jnp.append(above, 0)
        return chances @ jax.vmap(shares)(jnp.arange(self.points, dtype=float))

    def _chances_above(self) -> Float[Array, " points-1"]:
        lower = jnp.arange(self.points - 1) / (self.points - 1)
        weights = jnp.exp(-((lower / self.spread) ** 2) / 2)
        above = jnp.where(lower > lower[:, None], weights, 0).sum(1) / weights.sum()
        return _CHANCE_OF_ALPHA + (1 - _CHANCE_OF_ALPHA) * above

    def _scores_at(self, belief: Belief, offer: Offer, point: Array) -> Float[Array, " arms"]:
        x = point / (self.points - 1)
        return belief.estimate + belief.width * (x * at_round(self.alpha, offer.round))


class Sampling(IndexRule):
    """Plays the highest mean in a draw from the posterior. On `Ridge` this is LinTS.

    Args:
        scale: multiplies the draw's distance from the estimate.
    """

    scale: float = 1.0

    by_features_alone = takes_arms_apart = True
    reads_widths = False

    def __check_init__(self) -> None:
        check_number("scale", self.scale, at_least=0)

    def scores(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        if is_surely(self.scale == 1):  # It spares the estimates.
            return belief.sample(key)
        return belief.estimate + self.scale * (belief.sample(key) - belief.estimate)

    def arm_probabilities(self, belief: Belief, offer: Offer) -> Formula:
        if (normal := belief.normal()) is None:
            return None
        means = belief.estimate + self.scale * (normal.means - belief.estimate)
        return Normal(means, self.scale * normal.loadings)
