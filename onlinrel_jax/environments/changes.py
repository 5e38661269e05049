"""A θ that changes: one value for each period, with jumps or straight lines between them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.checks import as_count
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.environments.vectors import Vectors, draw_vectors


def checked_rounds(change_after: Any) -> Any:
    """Without changes there are no integers, which `grad` would refuse."""
    listed = np.atleast_1d(np.array(change_after, object))
    rounds = np.array([as_count("change_after", round) for round in listed], np.int32)
    if (np.diff(rounds) <= 0).any():
        raise SettingError("change_after must list its rounds in increasing order")
    return rounds if len(rounds) else ()


def draw_thetas(
    source: Vectors, key: PRNGKeyArray, periods: int, dim: int
) -> Float[Array, "periods dim"]:
    """The first is the θ that the instance has without changes, so that the two are paired."""
    thetas = jnp.atleast_2d(draw_vectors(source, key, (dim,)))
    if len(thetas) == periods:
        return thetas
    later = jax.vmap(lambda own: draw_vectors(source, own, (dim,)))(random.split(key, periods - 1))
    return jnp.concatenate([thetas, later])


def theta_at(
    thetas: Float[Array, "periods dim"], change_after: Any, drift: bool, round: Int[Array, ""]
) -> Float[Array, " dim"]:
    if len(thetas) == 1:
        return thetas[0]
    period = (round > change_after).sum()
    theta = lax.dynamic_index_in_dim(thetas, period, keepdims=False)
    if not drift:
        return theta
    following = jnp.minimum(period + 1, len(thetas) - 1)
    first_rounds = jnp.concatenate([jnp.zeros(1, jnp.int32), change_after]) + 1
    length = jnp.maximum(first_rounds[following] - first_rounds[period], 1)
    progress = (round - first_rounds[period]).astype(float) / length
    return theta + progress * (lax.dynamic_index_in_dim(thetas, following, keepdims=False) - theta)
