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
        groups = -(-runs // self._lanes)
        arenas = _aligned(groups, self._bytes)
        members = np.minimum(np.arange(groups * self._lanes), runs - 1)
        for x, start in zip(arrays[self._shared :], self._starts[0], strict=True):
            x = x if len(members) == runs else x[members]
            x = -x.astype(in_memory(x.dtype, True)) if x.dtype.kind == "b" else x
            self._in(arenas, start, x.shape[1:], x.dtype)[...] = x.reshape(
                groups, self._lanes, math.prod(x.shape[1:])
            )
        outside: Sequence[Any] = [*arrays[: self._shared], *self._constants]
        addresses = np.array([x.ctypes.data for x in outside], np.uintp)
        for arena in arenas:
            self._loaded.call(arena.ctypes.data, addresses.ctypes.data)
        pairs = zip(self._starts[1], self._outputs, strict=True)
        return [self._result(arenas, start, kind)[:runs] for start, kind in pairs]

    def _in(self, arenas: np.ndarray, start: int, shape: Any, dtype: np.dtype) -> np.ndarray:
        """A view [group, lane, element] of a buffer."""
        size = math.prod(shape)
        own = arenas[:, start : start + size * self._lanes * dtype.itemsize].view(dtype)
        return own.reshape(len(arenas), size, self._lanes).swapaxes(1, 2)

    def _result(self, arenas: np.ndarray, start: int, kind: Any) -> Any:
        dtype = held_as(kind.dtype)
        own = self._in(arenas, start, kind.shape, in_memory(dtype, True))
        own = own.astype(dtype, order="C")
        own = own.reshape(len(arenas) * self._lanes, *kind.shape)
        if dtype == kind.dtype:
            return own
        words: Any = own[..., None].view(np.uint32)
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
