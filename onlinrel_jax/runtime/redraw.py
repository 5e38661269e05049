"""Draws the rounds of a run again, since they depend only on its keys."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from onlinrel_jax.backend.compiling import jitted
from onlinrel_jax.core.checks import as_count
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.engine import keys, protocol
from onlinrel_jax.engine.packing import Packed, dtype_name, pack, precision
from onlinrel_jax.vetting.fingerprint import Fingerprinter


class Redrawer:
    def __init__(self, environment: Environment, root_seed: int, dtype: Any) -> None:
        if environment.log():
            raise SettingError("environment cannot be a log here: its rounds depend on the policy")
        self._root = keys.root_words(as_count("root_seed", root_seed, least=0, most=2**64 - 1))
        self._dtype = dtype = dtype_name(dtype)
        with precision(dtype):
            self._environment = jax.device_put(
                Fingerprinter().environment(pack(environment, dtype))
            )

    def rounds(self, instance: int, seed: int, horizon: int) -> Round:
        """A run's rounds, as NumPy arrays with the round as their first axis."""
        if self._environment.unpack().reacts():
            raise SettingError(
                "environment cannot react here: its rounds would depend on the policy"
            )
        return self.untouched(instance, seed, np.arange(1, horizon + 1))[0]

    def untouched(self, instance: int, seed: int, rounds: Any) -> tuple[Round, Any]:
        """Those rounds and their θ, as they are if nothing has been played before them."""
        with precision(self._dtype):
            indices = np.int32(instance), np.int32(seed), np.asarray(rounds, np.int32)
            draw = jitted(_rounds, (self._environment, indices))
            return jax.tree.map(np.asarray, draw(self._environment, self._root, *indices))


def _rounds(
    packed: Packed, root: Array, instance_index: Array, seed: Array, rounds: Array
) -> tuple[Round, Any]:
    environment = packed.unpack()
    instance_key, run_key = keys.run_keys(root, instance_index, seed)
    instance = protocol.instance(environment, instance_key, run_key)

    def draw(round: Array) -> tuple[Round, Any]:
        drawn = protocol.draw(environment, instance, round, keys.round_keys(run_key, round)[0])
        return drawn, environment.true_theta(instance, round)

    return jax.vmap(draw)(rounds)
