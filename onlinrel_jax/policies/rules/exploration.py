"""Rules that explore at random around the greedy arm, and know each arm's probability."""

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import take
from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.policy import Bounds, Choice, Offer
from onlinrel_jax.core.rule import Belief, Rule
from onlinrel_jax.core.ties import draw_lots, tied_for_best
from onlinrel_jax.policies.settings import Schedule, at_round, check_schedule


class Epsilon(Rule):
    """A uniform choice with probability ε, and otherwise the highest estimate.

    Args:
        epsilon: a number, or a JAX function of the round (a float), whose values above 1 count
            as 1.
    """

    epsilon: float | Schedule = 0.1

    by_features_alone, reads_widths = True, False

    def __check_init__(self) -> None:
        check_schedule("epsilon", self.epsilon, at_least=0, at_most=1)

    def choose(self, belief: Belief | Bounds, offer: Offer, key: PRNGKeyArray) -> Choice:
        chance = jnp.full_like(belief.estimate, at_round(self.epsilon, offer.round).clip(0, 1))
        return _propose_or_exploit(belief.estimate, chance, offer, key)


class InverseGap(Rule):
    """Each other arm with probability 1/(K + γ·gap), and the highest estimate with the rest.

    Args:
        gamma_scale: γ is this times sqrt(t). The larger, the less it explores.
    """

    gamma_scale: float = 10.0

    by_features_alone, reads_widths = True, False

    def __check_init__(self) -> None:
        check_number("gamma_scale", self.gamma_scale, at_least=0)

    def choose(self, belief: Belief | Bounds, offer: Offer, key: PRNGKeyArray) -> Choice:
        estimate = belief.estimate
        gamma = self.gamma_scale * jnp.sqrt(offer.round.astype(float))
        gaps = jnp.where(offer.available, estimate, -jnp.inf).max() - estimate
        arms = offer.available.sum()
        return _propose_or_exploit(estimate, arms / (arms + gamma * gaps), offer, key)


def _propose_or_exploit(
    estimate: Float[Array, " arms"],
    acceptance: Float[Array, " arms"],
    offer: Offer,
    key: PRNGKeyArray,
) -> Choice:
    """Propose an arm uniformly. Play it with its own chance of `acceptance`, or else exploit."""
    coin_key, lots_key = random.split(key)
    available, greedy = offer.available, tied_for_best(estimate, offer.available)
    # One draw of lots serves twice: tied arms are alike, so each is still as likely as the next.
    lots = draw_lots(lots_key, len(estimate))
    proposal, best = (jnp.where(among, lots, -1).argmax() for among in (available, greedy))
    arm = jnp.where(random.uniform(coin_key) < take(acceptance, proposal), proposal, best)

    explored = jnp.where(available, acceptance, 0) / available.sum()
    probabilities = explored + greedy * (1 - explored.sum()) / greedy.sum()
    saw_nan = (available & jnp.isnan(estimate + acceptance)).any()
    return Choice(arm, take(probabilities, arm), saw_nan=saw_nan, probabilities=probabilities)
