"""Where every random key comes from: (root seed, instance, seed, round), and nothing else."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from onlinrel_jax.core import random


def root_words(root_seed: int) -> np.ndarray:
    """All 64 bits of the root seed, as the two words of a key."""
    return np.array(divmod(root_seed, 2**32), np.uint32)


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


def metrics_key(run_key: PRNGKeyArray, round: ArrayLike) -> PRNGKeyArray:
    """It descends from the one number that no round's keys use."""
    return random.fold_in(random.fold_in(run_key, jnp.uint32(2**32 - 1)), round)
