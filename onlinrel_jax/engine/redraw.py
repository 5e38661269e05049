"""Draws the rounds of a run again, since they depend only on its keys."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from onlinrel_jax.core.environment import Environment
from onlinrel_jax.engine import keys, protocol
from onlinrel_jax.engine.fingerprint import Sealer
from onlinrel_jax.engine.packing import Packed, pack, precision

_ROUNDS_AT_ONCE = 256


class Redrawer:
    def __init__(self, environment: Environment, root_seed: int, dtype: str) -> None:
        self._root, self._dtype = keys.root_words(root_seed), dtype
        with precision(dtype):
            self._environment = jax.device_put(Sealer().environment(pack(environment, dtype)))

    def played_features(self, instance: int, seed: int, arms: np.ndarray) -> np.ndarray:
        """The features [round, dim] of the arms that a run played from round 1 on."""
        with precision(self._dtype):
            indices = np.int32(instance), np.int32(seed)
            return np.asarray(_played_features(self._environment, self._root, *indices, arms))


@jax.jit
def _played_features(
    packed: Packed, root: Array, instance_index: Array, seed: Array, arms: Array
) -> Array:
    environment = packed.unpack()
    instance_key, run_key = keys.run_keys(root, instance_index, seed)
    instance = jax.tree.map(jnp.asarray, environment.init(instance_key))

    def played(round: Array) -> Array:
        key, _ = keys.round_keys(run_key, round)
        return protocol.draw(environment, instance, round, key).features[arms[round - 1]]

    rounds = jnp.arange(1, len(arms) + 1, dtype=jnp.int32)
    return jax.lax.map(played, rounds, batch_size=_ROUNDS_AT_ONCE)
