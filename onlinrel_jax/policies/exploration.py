"""Rules that explore at random around the greedy arm, and know each arm's probability."""

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import take
from onlinrel_jax.core.policy import Bounds, Choice, Offer, draw_lots, tied_for_best
from onlinrel_jax.policies.settings import Schedule, at_round


def epsilon_rule(
    epsilon: float | Schedule, bounds: Bounds, offer: Offer, key: PRNGKeyArray
) -> Choice:
    """A uniform choice with probability ε, and otherwise the greedy arm."""
    chance = jnp.full_like(bounds.estimate, at_round(epsilon, offer.round).clip(0, 1))
    return _propose_or_exploit(bounds.estimate, chance, offer, key)


def inverse_gap_rule(gamma_scale: float, bounds: Bounds, offer: Offer, key: PRNGKeyArray) -> Choice:
    """Each other arm with probability 1/(K + γ·gap), and the greedy arm with the rest."""
    estimate = bounds.estimate
    gamma = gamma_scale * jnp.sqrt(offer.round.astype(float))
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
    return Choice(arm, take(probabilities, arm), saw_nan=saw_nan)
