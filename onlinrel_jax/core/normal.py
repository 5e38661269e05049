"""A posterior that is normal, under which the chance that one of two arms wins has a formula."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.scipy.special import erfc
from jaxtyping import Array, Bool, Float

from onlinrel_jax.core.overrides import still_holds
from onlinrel_jax.core.ties import tie_shares


class Normal(NamedTuple):
    """The arms' draws are `means + loadings @ noise`, for standard normal noise."""

    means: Float[Array, " arms"]
    loadings: Float[Array, "arms causes"]

    def chances_of_best(self, available: Bool[Array, " arms"]) -> Float[Array, " arms"] | None:
        """None for more than two arms."""
        if len(self.means) != 2:
            return None
        sd = jnp.linalg.norm(self.loadings[0] - self.loadings[1])
        lags = (self.means[::-1] - self.means) / jnp.where(sd > 0, sd, 1)
        is_open = available.all() & (sd > 0)
        return jnp.where(is_open, erfc(lags / 2**0.5) / 2, tie_shares(self.means, available))


def normal_of(learner: Any, state: Any, offer: Any) -> Normal | None:
    """`learner.normal_posterior`, unless a subclass has come to sample in another way."""
    holds = still_holds(learner, "normal_posterior", "sample")
    return learner.normal_posterior(state, offer) if holds else None
