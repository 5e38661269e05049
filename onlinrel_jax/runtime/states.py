"""Runs' states, kept in a result as arrays, so that they can be read or played on."""

import re
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr

from onlinrel_jax.core.checks import as_count, check_choice
from onlinrel_jax.core.defaults import Excess
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import LEAF, RUN_DIMS, STATE_OF
from onlinrel_jax.core.state import SavedState, filled, named_arrays
from onlinrel_jax.engine.game import Player
from onlinrel_jax.runtime.migration import completed

PLAYED = "played"
Earlier = Player | None  # After a quarter of the rounds, for a policy whose warnings look back.


class States:
    """For each policy, all that its runs carry from round to round, as arrays [run, ...]."""

    def __init__(self, labels: Sequence[str], runs: int, played: int) -> None:
        self.played, self._runs = played, runs
        self._arrays = {label: {PLAYED: np.full(runs, played)} for label in labels}

    def keep(self, labels: Sequence[str], members: slice, now: Player, earlier: Earlier) -> None:
        """Take those of one group in one tile."""
        for name, array in named_arrays(_tree(now, earlier)).items():
            for index, label in enumerate(labels):
                own = self._arrays[label]
                own.setdefault(name, np.empty((self._runs, *array.shape[2:]), array.dtype))
                own[name][members] = array[: members.stop - members.start, index]

    def restore(
        self, labels: Sequence[str], runs: np.ndarray, now: Player, earlier: Earlier
    ) -> tuple[Player, Earlier]:
        """Those of one group in some runs, in the form of the group's first players."""
        arrays = {
            name: np.stack([self._arrays[label][name][runs] for label in labels], 1)
            for name in self._arrays[labels[0]]
        }
        tree = filled(fresh := _tree(now, earlier), completed(arrays, named_arrays(fresh)))
        then = tree.pop("earlier")
        if not all(map(np.allclose, _excesses(tree["state"]), _excesses(now.state))):
            raise SettingError(
                f"resume was simulated with another noise scale or bound on ‖θ‖ than {labels[0]!r} "
                "has here, where one that is not given follows the environment: give the values "
                "in the result's 'policies', or simulate from the start"
            )
        return Player(**tree), None if earlier is None else earlier._replace(state=then)

    def variables(self, instances: int, seeds: int) -> dict[str, xr.Variable]:
        return {
            variable_name(f"{label}:{name}"): xr.Variable(
                (*RUN_DIMS, *axes_of(array.shape[1:])),
                array.reshape(instances, seeds, *array.shape[1:]),
                {STATE_OF: label, LEAF: name},
            )
            for label, own in self._arrays.items()
            for name, array in own.items()
        }

    @classmethod
    def of(cls, result: xr.Dataset, labels: Sequence[str]) -> "States":
        """From a result that has the dimensions instance and seed."""
        runs = result.sizes["instance"] * result.sizes["seed"]
        states = cls(labels, runs, int(result["round"].max()))
        for label in labels:
            own = {
                name: x.transpose(*RUN_DIMS, ...).values.reshape(runs, *x.shape[2:])
                for name, x in _kept(result, label).items()
            }
            if (own[PLAYED] != states.played).any():
                raise SettingError(
                    f"the states of {label!r} are not those of the result's last round, "
                    f"{states.played:,}: pass the result with all its rounds"
                )
            states._arrays[label] = own
        return states


def saved_state(result: xr.Dataset, policy: str, instance: int = 0, seed: int = 0) -> SavedState:
    """What one run's policy had learnt, from a result with `keep_states=True`.

    Its `arrays` are NumPy's, by name, and `WarmStart` takes it whole. Feedback that a delay
    still held back is not in it.
    """
    run = {
        "instance": as_count("instance", instance, least=0),
        "seed": as_count("seed", seed, least=0),
    }
    try:
        kept = _kept(with_run_dims(result).sel(run), policy)
    except KeyError as error:
        raise SettingError(f"result has no instance {instance} with seed {seed}") from error
    arrays = {
        name.partition(".")[2]: x.values
        for name, x in kept.items()
        if name.split(".")[0] == "state"
    }
    return SavedState(arrays, int(kept[PLAYED]))


def with_run_dims(result: xr.Dataset) -> xr.Dataset:
    """`.sel(seed=3)` leaves a coordinate but no dimension."""
    if not isinstance(result, xr.Dataset):
        raise SettingError(f"a result must be an xarray Dataset, not {type(result).__name__}")
    return result.expand_dims([dim for dim in RUN_DIMS if dim not in result.dims])


def variable_name(name: str) -> str:
    """netCDF takes a slash for a folder, and refuses control characters."""
    return re.sub(r"[%/\x00-\x1f]", lambda match: f"%{ord(match[0]):02X}", name)


def axes_of(shape: tuple[int, ...]) -> list[str]:
    """Names that no two axes of different sizes share."""
    return [f"axis{axis}_{size}" for axis, size in enumerate(shape)]


def _tree(now: Player, earlier: Earlier) -> dict:
    return now._asdict() | {"earlier": None if earlier is None else earlier.state}


def _excesses(state: Any) -> list[Any]:
    parts = jax.tree.leaves(state, is_leaf=lambda x: isinstance(x, Excess))
    return jax.tree.leaves([part for part in parts if isinstance(part, Excess)])


def _kept(result: xr.Dataset, label: str) -> dict[str, xr.Variable]:
    states = [x for x in result.variables.values() if STATE_OF in x.attrs]
    if not states:
        raise SettingError("the result holds no states: simulate it with keep_states=True")
    if any("policy" in x.dims for x in states):
        raise SettingError("the result was joined along policy: use each part's states by itself")
    check_choice("the policy", label, dict.fromkeys(x.attrs[STATE_OF] for x in states))
    return {x.attrs[LEAF]: x for x in states if x.attrs[STATE_OF] == label}
