"""Which arms tie for the best score, and the lots that are drawn between them."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import shortcut, take

TIE_ROUNDINGS = 16
_WIDEST_TIE = 5e-4  # Scores that share a large offset may still differ by what matters.
_MANY_ARMS = 256


def tied_for_best(
    scores: Float[Array, " arms"], among: Bool[Array, " arms"]
) -> Bool[Array, " arms"]:
    """Scores within rounding of the best count as tied.

    Unit-norm arms tie in round 1, and otherwise the last bit of a sum, which varies with the
    hardware, would pick the winner.
    """
    return among & (scores >= least_tied(jnp.where(among, scores, -jnp.inf).max()))


def tie_shares(scores: Float[Array, " arms"], among: Bool[Array, " arms"]) -> Float[Array, " arms"]:
    """Each arm's probability of being played, if the scores are not random."""
    tied = tied_for_best(jnp.asarray(scores, float), among)
    return tied / tied.sum().astype(float)


def least_tied(top: Float[Array, ""]) -> Float[Array, ""]:
    return top - jnp.minimum(TIE_ROUNDINGS * jnp.finfo(top.dtype).eps * jnp.abs(top), _WIDEST_TIE)


def draw_lots(key: PRNGKeyArray, arms: int) -> Int[Array, " arms"]:
    """A number from 0 up for each arm. The highest among some arms is a uniform choice of them."""
    return (random.bits(key, (arms,)) >> 1).astype(jnp.int32)


def quick_lots(key: PRNGKeyArray, arms: int) -> Int[Array, " arms"]:
    """The same from one hash, for a list, which has ties in most rounds. This is SplitMix."""
    steps = jnp.arange(arms, dtype=jnp.uint32) * np.uint32(0x9E3779B9)
    return (random.mixed(random.bits(key) + steps) >> 1).astype(jnp.int32)


def by_lot(tied: Bool[Array, " arms"], key: PRNGKeyArray) -> Int[Array, ""]:
    """Among many arms a few tie in most rounds, and then only their lots are drawn."""

    def of_all() -> Array:
        return jnp.where(tied, draw_lots(key, len(tied)), -1).argmax()

    def of_three_at_most() -> Array:
        places = jnp.arange(len(tied))
        first, last = jnp.where(tied, places, len(tied)).min(), jnp.where(tied, places, 0).max()
        middle = jnp.where(count == 3, (tied * places).sum() - first - last, first)
        few = jnp.stack([first, middle, last])
        return take(few, (random.bits_at(key, few) >> 1).argmax())

    if len(tied) < _MANY_ARMS:
        return of_all()
    count = tied.sum()
    return shortcut((count > 3) | (count == 0), of_all, of_three_at_most)
