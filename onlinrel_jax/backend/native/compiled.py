"""A program for one run, compiled for a tile of them: its code, and the way in and out."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr

from onlinrel_jax.backend.native import rewrites, rules  # noqa: F401
from onlinrel_jax.backend.native.arrays import Buffer, held_as, in_memory
from onlinrel_jax.backend.native.machine import ENTRY, Loaded, Processor, machine_code
from onlinrel_jax.backend.native.memory import ALIGNMENT, Arena
from onlinrel_jax.backend.native.translate import Translator, on_host

_CACHE_BYTES = 2**19  # Vectors take turns in so much memory, which is then neither new nor far.
_FEWEST_AT_ONCE = 8  # If they fit in as many times that. Each turn costs a copy for every array.


class Compiled:
    """The first `shared` arguments are those of all runs. The others have a leading axis for them.

    Making it raises `Unsupported` if the program is not one for this compiler.
    """

    def __init__(
        self, program: ClosedJaxpr, shared: int, processor: Processor, lanes: int | None = None
    ) -> None:
        self._shared, self._lanes = shared, lanes or processor.lanes
        self._inputs: Any = program.in_avals
        self._outputs: Any = program.out_avals
        translator = Translator(memory := Arena(self._lanes))
        block, code = translator.block(program), memory.code

        def own(kind: Any) -> Buffer:
            return memory.reusable(kind.shape, held_as(kind.dtype), True)

        given = [memory.shared(x.shape, held_as(x.dtype)) for x in self._inputs[:shared]]
        inputs, outputs = list(map(own, self._inputs[shared:])), list(map(own, self._outputs))
        translator.run(block, given + inputs, outputs)
        self._starts = [[memory.offsets[x.address] for x in own] for own in (inputs, outputs)]
        self._constants, self._bytes = memory.constants, memory.bytes
        text = "\n".join(
            [
                *code.declarations.values(),
                f"define void @{ENTRY}(ptr noalias align {ALIGNMENT} %arena, ptr %outside) #0 {{",
                "entry:",
                *code.entry,
                processor.flushing[0],
                *code.lines,
                processor.flushing[1],
                "ret void\n}",
                'attributes #0 = { nounwind "min-legal-vector-width"="512" }',
            ]
        )
        self._loaded = Loaded(machine_code(text, processor), processor)

    def __call__(self, runs: int, *arguments: Any) -> list[Any]:
        arrays = [on_host(x, kind.dtype) for x, kind in zip(arguments, self._inputs, strict=True)]
        check_shapes(arrays, self._inputs, self._shared, runs)
        shared, own = arrays[: self._shared], arrays[self._shared :]
        addresses = np.array([x.ctypes.data for x in (*shared, *self._constants)], np.uintp)
        groups, lanes = -(-runs // self._lanes), self._lanes
        own = [_whole_vectors(-x.astype(np.int32) if x.dtype == bool else x, lanes) for x in own]
        results = [np.empty((groups * lanes, *x.shape), held_as(x.dtype)) for x in self._outputs]
        fitting = _CACHE_BYTES / max(self._bytes, 1)
        at_once = int(max(1, fitting, min(fitting, 1) * _FEWEST_AT_ONCE))
        arenas = _aligned(min(groups, at_once), self._bytes)
        ways_in, ways_out = (
            [(x, self._in(arenas, start, x)) for x, start in zip(*pair, strict=True)]
            for pair in zip((own, results), self._starts, strict=True)
        )
        for first in range(0, groups, len(arenas)):
            count = min(len(arenas), groups - first)
            rows = slice(first * lanes, (first + count) * lanes)
            for x, view in ways_in:
                view[:count] = x[rows].reshape(view[:count].shape)
            for arena in arenas[:count]:
                self._loaded.call(arena.ctypes.data, addresses.ctypes.data)
            for x, view in ways_out:
                x[rows].reshape(view[:count].shape)[...] = view[:count]
        return [_as(x[:runs], kind.dtype) for x, kind in zip(results, self._outputs, strict=True)]

    def _in(self, arenas: np.ndarray, start: int, like: np.ndarray) -> np.ndarray:
        """A view [group, lane, element] of a buffer."""
        size, dtype = math.prod(like.shape[1:]), in_memory(like.dtype, True)
        own = arenas[:, start : start + size * self._lanes * dtype.itemsize].view(dtype)
        return own.reshape(len(arenas), size, self._lanes).swapaxes(1, 2)


def _whole_vectors(x: np.ndarray, lanes: int) -> np.ndarray:
    """Spare lanes repeat the last run."""
    return np.concatenate([x, x[[-1] * spare]]) if (spare := -len(x) % lanes) else x


def _as(held: np.ndarray, dtype: Any) -> Any:
    if held.dtype == dtype:
        return held
    words: Any = held[..., None].view(np.uint32)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def check_shapes(arrays: Sequence[Any], kinds: Sequence[Any], shared: int, runs: int) -> None:
    """The code would read past the end of a smaller array."""
    for number, (x, kind) in enumerate(zip(arrays, kinds, strict=True)):
        if x.shape != (runs,) * (number >= shared) + kind.shape:
            raise TypeError(f"argument {number} has the shape {x.shape}, and is for {kind}")


def _aligned(rows: int, bytes: int) -> np.ndarray:
    memory = np.zeros(rows * bytes + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + rows * bytes].reshape(rows, bytes)
