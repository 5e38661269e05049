"""Scores that are normal: how often each arm has the highest is then quick to find."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import computed_once, repeat
from onlinrel_jax.core.overrides import still_holds
from onlinrel_jax.core.ties import tie_shares

_ABREAST, _MOST_ARMS_TO_REDUCE = 10, 8
_TWINS = 1e-4


class Normal(NamedTuple):
    """The arms' draws are `means + loadings @ noise`, for standard normal noise."""

    means: Float[Array, " arms"]
    loadings: Float[Array, "arms causes"]

    def chances_of_two(self, available: Bool[Array, " 2"]) -> Float[Array, " 2"]:
        sd = jnp.linalg.norm(self.loadings[0] - self.loadings[1])
        lead = (self.means[0] - self.means[1]) / jnp.where(sd > 0, sd, 1)
        upset = erfc(jnp.abs(lead) / 2**0.5) / 2
        chances = jnp.where(jnp.arange(2) == (lead >= 0), upset, 1 - upset)
        return jnp.where(available.all() & (sd > 0), chances, tie_shares(self.means, available))

    def has_twins(self, available: Bool[Array, " arms"]) -> Bool[Array, ""]:
        """Whether two arms may tie in every draw. One mix of their loadings stands for them all."""

        def are_near(x: Array) -> Array:
            return jnp.abs(x - x[:, None]) <= _TWINS * jnp.abs(x)

        mixed = computed_once(self.loadings @ np.cos(np.arange(self.loadings.shape[1])))
        pairs = available & available[:, None] & ~jnp.eye(len(available), dtype=bool)
        return (pairs & are_near(self.means) & are_near(mixed)).any()

    def wins(self, available: Bool[Array, " arms"], key: PRNGKeyArray, draws: int) -> Array:
        """In so many draws, if no arms are twins."""
        means = computed_once(jnp.where(available, self.means, -jnp.inf))
        loadings, seed = computed_once(self._against_the_first()), random.bits(key, (2,))

        def add(turn: Array, wins: Array) -> Array:
            pair = random.quick_normal_pair(seed, turn, loadings.shape[1] * _ABREAST)
            for half, noise in enumerate(pair):
                scores = computed_once(means[:, None] + loadings @ noise.reshape(-1, _ABREAST))
                counts = _ABREAST * (2 * turn + half) + jnp.arange(_ABREAST) < draws
                bar = computed_once(jnp.where(counts, scores.max(0), jnp.inf))
                wins += (scores >= bar).astype(float).sum(1)
            return wins

        return repeat(-(-draws // (2 * _ABREAST)), add, jnp.zeros_like(means))

    def _against_the_first(self) -> Array:
        """Only differences decide, and by Gram and Schmidt those of K arms have K − 1 causes."""
        rest, columns = self.loadings - self.loadings[0], []
        if not 1 < len(rest) <= min(rest.shape[1], _MOST_ARMS_TO_REDUCE):
            return self.loadings
        for arm in range(1, len(rest)):
            axis = rest[arm] / jnp.maximum(jnp.linalg.norm(rest[arm]), 1e-18)
            columns.append(rest @ axis)
            rest -= jnp.outer(columns[-1], axis)
        return jnp.stack(columns, 1)


# What a policy or a rule knows of its choice: all arms' probabilities, or its scores' distribution.
Formula = Float[Array, " arms"] | Normal | None


def normal_of(learner: Any, state: Any, offer: Any) -> Normal | None:
    """`learner.normal_posterior`, unless a subclass has come to sample in another way."""
    holds = still_holds(learner, "normal_posterior", "sample")
    return learner.normal_posterior(state, offer) if holds else None
