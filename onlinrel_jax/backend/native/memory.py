"""Where buffers lie: in one arena, on the stack if they are tiny, or outside if they are shared."""

import math
from collections import defaultdict

import numpy as np

from onlinrel_jax.backend.native.arrays import MOST_IN_REGISTERS, Buffer, in_memory
from onlinrel_jax.backend.native.code import Code
from onlinrel_jax.backend.native.indices import Shape

ALIGNMENT = 64


class Memory:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.bytes = 0  # Of the arena.
        self.offsets: dict[str, int] = {}
        self.outside: list[np.ndarray | None] = []  # Constants, and None for arguments.
        self._free: defaultdict[int, list[str]] = defaultdict(list)

    def take(self, shape: Shape, dtype: np.dtype, varies: bool) -> Buffer:
        if math.prod(shape) > MOST_IN_REGISTERS:
            return self.in_arena(shape, dtype, varies)
        kind = f"[{math.prod(shape)} x {self.code.type(in_memory(dtype, varies), varies)}]"
        address = self._named(f"alloca {kind}")
        # A lane that no branch has written must still hold some number, or LLVM may assume any.
        self.code.lines.append(f"store {kind} zeroinitializer, ptr {address}")
        return Buffer(self.code, shape, dtype, varies, address)

    def in_arena(self, shape: Shape, dtype: np.dtype, varies: bool) -> Buffer:
        if not (free := self._free[bytes := self._bytes(shape, dtype, varies)]):
            free.append(self._named(f"getelementptr inbounds i8, ptr %arena, i64 {self.bytes}"))
            self.offsets[free[0]] = self.bytes
            self.bytes += bytes
        return Buffer(self.code, shape, dtype, varies, free.pop())

    def shared(self, shape: Shape, dtype: np.dtype, constant: np.ndarray | None = None) -> Buffer:
        entry = self._named(f"getelementptr ptr, ptr %outside, i64 {len(self.outside)}")
        self.outside.append(constant)
        return Buffer(self.code, shape, dtype, False, self._named(f"load ptr, ptr {entry}"))

    def give_back(self, buffer: Buffer) -> None:
        if buffer.address in self.offsets:
            bytes = self._bytes(buffer.shape, buffer.dtype, buffer.varies)
            self._free[bytes].append(buffer.address)

    def _named(self, instruction: str) -> str:
        self.code.entry.append(f"{(name := '%' + self.code.name())} = {instruction}")
        return name

    def _bytes(self, shape: Shape, dtype: np.dtype, varies: bool) -> int:
        needed = (
            math.prod(shape)
            * in_memory(dtype, varies).itemsize
            * (self.code.lanes if varies else 1)
        )
        return -(-needed // ALIGNMENT) * ALIGNMENT
