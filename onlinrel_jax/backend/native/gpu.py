"""The native back end on a GPU, where a chunk of rounds is one launch. It checks itself first."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax

from onlinrel_jax.backend.compiling import cached, jitted
from onlinrel_jax.backend.native.backend import Function, Native, advance
from onlinrel_jax.backend.native.cuda import Kernel
from onlinrel_jax.backend.native.registry import Unsupported
from onlinrel_jax.backend.protocol import Loop, Program
from onlinrel_jax.backend.xla import Xla
from onlinrel_jax.core.errors import SettingError, SimulationError

_CHECKED_ROUNDS, _CHECKED_RUNS = 32, 16
_TOLERANCE = 1e-3
_LEAST_SHARE_EQUAL = 0.75  # A near-tie may send a run another way.


@dataclasses.dataclass(frozen=True)
class NativeOnGpu(Native):
    def mapped(self, program: Program, *, seldom: bool = False) -> Callable[..., Any]:
        return Xla(self.tile, on_cpu=False).mapped(program, seldom=seldom)

    def looped(self, loop: Loop) -> Callable[..., Any]:
        return partial(cached(("kernel", loop.name), partial(_Checked, loop), loop.size), self.tile)

    def fetched(self, readings: Any, stops: int) -> np.ndarray:
        return np.stack(jax.device_get([readings[:, stop] for stop in np.arange(stops)]))


class _Checked:
    """A loop's kernel. XLA plays its first rounds too, for some of the runs."""

    def __init__(self, loop: Loop) -> None:
        self._name, self._advance = loop.name, partial(advance, loop)
        self._kernel, self._checked_rounds = Function(self._advance, Kernel), 0

    def __call__(
        self, tile: int, shared: Any, steady: Any, carry: Any, played: Any, stops: np.ndarray
    ) -> Any:
        rounds = min(stops[-1] - played, _CHECKED_ROUNDS)
        if rounds and self._checked_rounds < _CHECKED_ROUNDS:
            self._check(tile, (shared, played, np.full_like(stops, played + rounds)), steady, carry)
            self._checked_rounds += rounds
        try:
            return self._kernel(tile, (shared, played, stops), steady, carry)
        except Unsupported as cause:
            raise SettingError(f'backend "native" cannot play this: {cause}') from None

    def _check(self, tile: int, given: Any, *own: Any) -> None:
        some = np.unique(np.linspace(0, tile - 1, _CHECKED_RUNS).astype(np.int32))

        def reference(given: Any, own: Any) -> Any:
            rows = jax.tree.map(lambda x: x[some], own)
            return lax.map(lambda row: self._advance(given, *row)[1], rows)

        ours = jax.tree.map(lambda x: x[some], self._kernel(tile, given, *own)[1])
        theirs = jitted(reference, ("reference", self._name, tile))(given, own)
        equal = np.all(jax.tree.leaves(jax.tree.map(_are_close, ours, theirs)), 0)
        if equal.mean() < _LEAST_SHARE_EQUAL:
            raise SimulationError(
                f'on this GPU, backend "native" differs from XLA in {np.sum(~equal)} of '
                f'{len(some)} runs: use backend="xla", and please report it'
            )


def _are_close(ours: Any, theirs: Any) -> np.ndarray:
    """For each run."""
    ours, theirs = (np.asarray(x, float).reshape(len(x), -1) for x in (ours, theirs))
    scale = abs(theirs[np.isfinite(theirs)]).max(initial=1)
    return np.isclose(ours, theirs, 0, _TOLERANCE * scale, equal_nan=True).all(1)
