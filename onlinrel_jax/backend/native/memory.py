"""Where buffers lie: in an arena or on the stack, or outside if they are given."""

import abc
import dataclasses
import math
from collections import defaultdict

import numpy as np

from onlinrel_jax.backend.native.arrays import MOST_IN_REGISTERS, Buffer, in_memory
from onlinrel_jax.backend.native.code import Code
from onlinrel_jax.backend.native.indices import Shape

ALIGNMENT = 64


class Memory(abc.ABC):
    def __init__(self, lanes: int, alignment: int) -> None:
        self.code, self._alignment = Code(lanes), alignment
        self.bytes = 0  # Of the reusable buffers.
        self.offsets: dict[str, int] = {}
        self.constants: list[np.ndarray] = []  # Their addresses follow those of the arguments.
        self._outside = 0
        self._free: defaultdict[int, list[str]] = defaultdict(list)

    @abc.abstractmethod
    def _new(self, bytes: int) -> str:
        """The instruction that gives a reusable buffer's address."""

    def take(self, shape: Shape, dtype: np.dtype, varies: bool) -> Buffer:
        if math.prod(shape) > MOST_IN_REGISTERS:
            return self.reusable(shape, dtype, varies)
        address = self._named(f"alloca {(kind := self._type(shape, dtype, varies))}")
        # A lane that no branch has written must still hold some number, or LLVM may assume any.
        self.code.lines.append(f"store {kind} zeroinitializer, ptr {address}")
        return Buffer(self.code, shape, dtype, varies, address)

    def reusable(self, shape: Shape, dtype: np.dtype, varies: bool) -> Buffer:
        if not (free := self._free[bytes := self._bytes(shape, dtype, varies)]):
            free.append(self._named(self._new(bytes)))
            self.offsets[free[0]] = self.bytes
            self.bytes += bytes
        return Buffer(self.code, shape, dtype, varies, free.pop())

    def shared(self, shape: Shape, dtype: np.dtype, constant: np.ndarray | None = None) -> Buffer:
        entry = self._named(f"getelementptr ptr, ptr %outside, i64 {self._outside}")
        self._outside += 1
        self.constants += [] if constant is None else [constant]
        return Buffer(self.code, shape, dtype, False, self._named(f"load ptr, ptr {entry}"))

    def row(self, first: Buffer, number: str) -> Buffer:
        """That one of the buffers that lie in a row from the `first`."""
        kind = self._type(first.shape, first.dtype, first.varies)
        address = self._named(f"getelementptr {kind}, ptr {first.address}, i32 {number}")
        return dataclasses.replace(first, address=address)

    def give_back(self, buffer: Buffer) -> None:
        if buffer.address in self.offsets:
            bytes = self._bytes(buffer.shape, buffer.dtype, buffer.varies)
            self._free[bytes].append(buffer.address)

    def _named(self, instruction: str) -> str:
        self.code.entry.append(f"{(name := '%' + self.code.name())} = {instruction}")
        return name

    def _type(self, shape: Shape, dtype: np.dtype, varies: bool) -> str:
        return f"[{math.prod(shape)} x {self.code.type(in_memory(dtype, varies), varies)}]"

    def _bytes(self, shape: Shape, dtype: np.dtype, varies: bool) -> int:
        element = in_memory(dtype, varies).itemsize * (self.code.lanes if varies else 1)
        return -(-math.prod(shape) * element // self._alignment) * self._alignment


class Arena(Memory):
    """For a CPU, whose stack is small: one block of memory, which the caller gives."""

    def __init__(self, lanes: int) -> None:
        super().__init__(lanes, ALIGNMENT)

    def _new(self, bytes: int) -> str:
        return f"getelementptr inbounds i8, ptr %arena, i64 {self.bytes}"


class Stack(Memory):
    """For a GPU's thread. A buffer that is only read at fixed places becomes registers."""

    def __init__(self) -> None:
        super().__init__(lanes=1, alignment=8)

    def _new(self, bytes: int) -> str:
        return f"alloca [{bytes} x i8], align 8"
