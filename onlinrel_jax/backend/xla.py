"""The back end that XLA compiles: a loop of the vmapped step, and the plain reference."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from onlinrel_jax.backend.blocks import in_a_block, one_by_one
from onlinrel_jax.backend.compiling import jitted
from onlinrel_jax.backend.protocol import Loop, Program
from onlinrel_jax.core.batching import BRANCHES_STALL


@dataclasses.dataclass(frozen=True)
class Xla:
    tile: int
    on_cpu: bool
    block: int = 0  # How many rounds a GPU's loop plays at a time. With 0 the loop is a CPU's.

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        token = BRANCHES_STALL.set(bool(self.block))
        try:
            yield
        finally:
            BRANCHES_STALL.reset(token)

    def stacked(self, function: Callable[..., Any], size: int) -> Callable[..., Any]:
        return jax.vmap(function, axis_size=size)

    def mapped(self, program: Program, *, seldom: bool = False) -> Callable[..., Any]:
        def of_tile(shared: Any, *own: Any) -> Any:
            return jax.vmap(partial(program.function, shared), axis_size=self.tile)(*own)

        of_tile.__name__ = program.function.__name__  # For profiles and JAX's logs.
        name = program.name, self.tile, self.on_cpu
        return jitted(of_tile, name, in_tiles=self.on_cpu, seldom=seldom)

    def looped(self, loop: Loop) -> Callable[..., Any]:
        def advance(*arguments: Any) -> Any:
            return self._advance(loop, *arguments)

        in_blocks = bool(self.block)
        return jitted(advance, (loop.name, self), loop.size, self.on_cpu, in_blocks=in_blocks)

    def prepare(self, advance: Any, *arguments: Any) -> None:
        advance.lower(*arguments)

    def fetched(self, readings: Any, stops: int) -> np.ndarray:
        if not self.block:
            return np.asarray(readings)[:stops]
        return np.stack(jax.device_get([readings[stop] for stop in np.arange(stops)]))

    def _advance(
        self,
        loop: Loop,
        shared: Any,
        steady: Any,
        carry: Any,
        played: Array,
        stops: Int[Array, " n"],
    ) -> tuple[Any, Any]:
        def step(round: Array, carry: Any) -> Any:
            return jax.vmap(lambda *own: loop.step(shared, *own, round))(steady, carry)

        read, block = jax.vmap(partial(loop.read, shared)), self.block
        play = in_a_block(step, carry, block) if block else partial(one_by_one, step)

        def play_towards_stop(so_far: tuple) -> tuple:
            played, stop, carry, rows = so_far
            last = played + jnp.minimum(stops[stop] - played, block) if block else stops[stop]
            carry = play(played, last, carry)
            put = partial(lax.dynamic_update_index_in_dim, index=stop, axis=0)
            rows = jax.tree.map(put, rows, read(carry))
            return last, stop + (last == stops[stop]), carry, rows

        shapes = jax.eval_shape(read, carry)
        blank = jax.tree.map(lambda x: jnp.zeros((len(stops), *x.shape), x.dtype), shapes)
        first = played, jnp.int32(0), carry, blank
        return lax.while_loop(lambda x: x[0] < stops[-1], play_towards_stop, first)[2:]
