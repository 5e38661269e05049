"""Draws the rounds of a run again, since they depend only on its keys."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from onlinrel_jax.core.component import changed
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.precision import dtype_name, precision, with_arrays
from onlinrel_jax.engine import keys
from onlinrel_jax.engine.game import Game
from onlinrel_jax.engine.sources import Run
from onlinrel_jax.vetting.tracer import Tracer, compiled


class Redrawer:
    def __init__(self, environment: Environment, root_seed: int, dtype: Any) -> None:
        if environment.log():
            raise SettingError("environment cannot be a log here: its rounds depend on the policy")
        self._root = keys.root_words(root_seed)
        self._dtype = dtype = dtype_name(dtype)
        self._environment, self._tracer = with_arrays(environment, dtype), Tracer()

    def rounds(self, instance: int, seed: int, horizon: int) -> Round:
        """A run's rounds, as NumPy arrays with the round as their first axis."""
        if self._environment.reacts():
            raise SettingError(
                "environment cannot react here: its rounds would depend on the policy"
            )
        return self.untouched(instance, seed, np.arange(1, horizon + 1))[0]

    def untouched(self, instance: int, seed: int, rounds: Any) -> tuple[Round, Any]:
        """Those rounds and their θ, as they are if nothing has been played before them."""
        return self._call(_rounds, instance, seed, rounds)

    def fixed_features(self, instances: Any, seeds: Any) -> np.ndarray:
        """[instance, seed, arms, dim], of an environment that has them."""
        return self._call(_fixed_features, instances, seeds)

    def _call(self, function: Any, *indices: Any) -> Any:
        with precision(self._dtype):
            arguments = self._environment, self._root, *(np.asarray(x, np.int32) for x in indices)
            traced = self._tracer.traced(function, *arguments, runs=arguments[0])
            return jax.tree.map(np.array, compiled(traced)(*arguments))


def _fixed_features(environment: Environment, root: Array, instances: Array, seeds: Array) -> Array:
    def of_run(instance: Array, seed: Array) -> Any:
        _, drawn = Game.of_admitted(None, environment, 0, {}).draw_instance(root, instance, seed)
        return environment.fixed_features(drawn)

    return jax.vmap(jax.vmap(of_run, (None, 0)), (0, None))(instances, seeds)


def _rounds(
    environment: Environment, root: Array, instance_index: Array, seed: Array, rounds: Array
) -> tuple[Round, Any]:
    game = Game.of_admitted(None, environment, 0, {})
    run = Run(*game.draw_instance(root, instance_index, seed))

    def draw(round: Array) -> tuple[Round, Any]:
        drawn = changed(game.source.draw(run, round).drawn, key=None)
        return drawn, environment.true_theta(run.instance, round)

    return jax.vmap(draw)(rounds)
