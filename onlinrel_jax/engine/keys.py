"""Where every random key comes from: (root seed, instance, seed, round), and nothing else."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.checks import as_count
from onlinrel_jax.core.errors import SettingError


def root_words(root_seed: Any) -> Any:
    """All 64 bits of the root seed, as the two words of a key."""
    if isinstance(root_seed, jax.core.Tracer):
        root = _whole("root_seed", root_seed)
        return jnp.stack([root >> 32 if root.itemsize == 8 else 0 * root, root]).astype(jnp.uint32)
    root = as_count("root_seed", root_seed, least=0, most=2**64 - 1)
    return np.array(divmod(root, 2**32), np.uint32)


def indices(**named: Any) -> list[Array]:
    """The numbers of an instance and a seed."""
    return [
        jnp.int32(_whole(k, x) if isinstance(x, jax.core.Tracer) else as_count(k, x, least=0))
        for k, x in named.items()
    ]


def _whole(name: str, traced: Any) -> Any:
    if traced.shape or not jnp.issubdtype(traced.dtype, jnp.integer):
        raise SettingError(f"{name} must be one whole number, not {jax.typeof(traced).str_short()}")
    return traced


def trial_key() -> PRNGKeyArray:
    """For a trace or a check, whose draws reach no result."""
    return jax.random.key(0, impl="threefry2x32")


def run_keys(root: Array, instance: ArrayLike, seed: ArrayLike) -> PRNGKeyArray:
    """The key that draws an instance, and the key of one seed's run on it."""
    problem = random.fold_in(jax.random.wrap_key_data(root, impl="threefry2x32"), instance)
    return random.fold_in(problem, jnp.array([0, seed + 1]))


def round_keys(run_key: PRNGKeyArray, round: ArrayLike) -> PRNGKeyArray:
    """The environment's key and the policies' key. Round 0 is for `Policy.init`."""
    return random.fold_in(run_key, 2 * jnp.uint32(round) + jnp.arange(2, dtype=jnp.uint32))


def response_key(draw_key: PRNGKeyArray) -> PRNGKeyArray:
    """From the top, since the environment's own splits of that key count up from 0."""
    return random.fold_in(draw_key, jnp.uint32(2**32 - 1))


def metrics_key(run_key: PRNGKeyArray, round: ArrayLike) -> PRNGKeyArray:
    """It descends from the one number that no round's keys use."""
    return random.fold_in(random.fold_in(run_key, jnp.uint32(2**32 - 1)), round)
