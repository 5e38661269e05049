"""The native back end. Its loop is one more JAX function of one run, which it then compiles."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from onlinrel_jax.backend.compiling import cached
from onlinrel_jax.backend.native.compiled import Compiled
from onlinrel_jax.backend.native.machine import this_processor
from onlinrel_jax.backend.native.registry import Unsupported
from onlinrel_jax.backend.native.rewrites.sequences import row_of, with_row
from onlinrel_jax.backend.protocol import Loop, Program
from onlinrel_jax.backend.xla import Xla


@dataclasses.dataclass(frozen=True)
class Native:
    tile: int

    def tracing(self) -> contextlib.AbstractContextManager:
        return contextlib.nullcontext()

    def stacked(self, function: Callable[..., Any], size: int) -> Callable[..., Any]:
        """One after another, since under `vmap` a branch is taken both ways."""

        def of_one(*stacks: Any) -> Any:
            results = function(*jax.tree.map(partial(lax.squeeze, dimensions=[0]), stacks))
            return jax.tree.map(partial(lax.expand_dims, dimensions=[0]), results)

        def in_turn(*stacks: Any) -> Any:
            return lax.scan(lambda _, own: (None, function(*own)), None, stacks, size)[1]

        return of_one if size == 1 else in_turn

    def mapped(self, program: Program, *, seldom: bool = False) -> Callable[..., Any]:
        """What is not the loop may be left to XLA, at no cost but its compilation."""
        native, xla = _function(program, 1), Xla(self.tile, on_cpu=True)

        def of_tile(*arguments: Any) -> Any:
            with contextlib.suppress(Unsupported):
                return native(self.tile, *arguments)
            return xla.mapped(program, seldom=seldom)(*arguments)

        return of_tile

    def looped(self, loop: Loop) -> Callable[..., Any]:
        @cache
        def native(stops: int) -> Function:
            return _function(Program(partial(advance, loop), (loop.name, stops)), loop.size)

        return lambda shared, steady, carry, played, stops: native(len(stops))(
            self.tile, (shared, played, stops), steady, carry
        )

    def prepare(self, advance: Any, *arguments: Any) -> None:
        pass

    def fetched(self, readings: Any, stops: int) -> np.ndarray:
        return readings.swapaxes(0, 1)[:stops]


def advance(loop: Loop, given: tuple[Any, Array, Int[Array, " n"]], steady: Any, carry: Any) -> Any:
    shared, played, stops = given

    def play_round(so_far: tuple) -> tuple:
        played, stop, carry, rows = so_far
        carry = loop.step(shared, steady, carry, played + 1)

        def read(rows: Any) -> Any:
            return jax.tree.map(partial(with_row, index=stop), rows, loop.read(shared, carry))

        is_stop = played + 1 == row_of(stops, stop)
        return played + 1, stop + is_stop, carry, lax.cond(is_stop, read, lambda rows: rows, rows)

    shapes = jax.eval_shape(loop.read, shared, carry)
    blank = jax.tree.map(lambda x: jnp.zeros((len(stops), *x.shape), x.dtype), shapes)
    first = played, jnp.int32(0), carry, blank
    return lax.while_loop(lambda x: x[0] < stops[-1], play_round, first)[2:]


class Function:
    """A program that is compiled at its first call, for a tile of any size."""

    def __init__(self, function: Callable[..., Any], compile: Callable[..., Any]) -> None:
        self._function, self._compile, self._lock = function, compile, threading.Lock()
        self._made: tuple[Any, Any] | Unsupported | None = None

    def __call__(self, runs: int, shared: Any, *own: Any) -> Any:
        with self._lock:
            self._made = self._made or self._compiled(shared, own)
        if isinstance(self._made, Unsupported):
            raise self._made.with_traceback(None)
        compiled, results = self._made
        return jax.tree.unflatten(results, compiled(runs, *jax.tree.leaves((shared, own))))

    def _compiled(self, shared: Any, own: Any) -> tuple[Any, Any] | Unsupported:
        def of_one_run(axes: int, x: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(x.shape[axes:], x.dtype)

        shared, own = (jax.tree.map(partial(of_one_run, n), x) for n, x in enumerate([shared, own]))
        program, results = jax.make_jaxpr(self._function, return_shape=True)(shared, *own)
        try:
            compiled = self._compile(program, len(jax.tree.leaves(shared)))
        except Unsupported as cause:
            return cause
        return compiled, jax.tree.structure(results)


def _function(program: Program, size: float) -> Function:
    name: Hashable = "native", program.name
    compile = partial(Compiled, processor=this_processor())
    return cached(name, partial(Function, program.function, compile), size)
