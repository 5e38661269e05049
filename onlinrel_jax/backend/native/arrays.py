"""An array is a way to write the code for any of its elements: a formula, or a load."""

import abc
import dataclasses
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np

from onlinrel_jax.backend.native.code import BOOL, INT32, Code, Value, constant, scalar_type
from onlinrel_jax.backend.native.indices import Index, Place, Shape, each, flat, unflat

MOST_IN_REGISTERS = 4  # Such a buffer lies on the stack, and LLVM does without it.
KEY = np.dtype(np.uint64)  # A Threefry key is held as one number, with its first word low.


@cache
def held_as(dtype: Any) -> np.dtype:
    return KEY if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key) else np.dtype(dtype)


def in_memory(dtype: np.dtype, varies: bool) -> np.dtype:
    """A flag that varies is 0 or −1, as a comparison of floats leaves it. Others are NumPy's."""
    return dtype if dtype != BOOL else INT32 if varies else np.dtype(np.uint8)


@dataclasses.dataclass(frozen=True, eq=False)
class Array(abc.ABC):
    code: Code
    shape: Shape
    dtype: np.dtype
    varies: bool

    @abc.abstractmethod
    def element(self, place: Place) -> Value: ...

    @abc.abstractmethod
    def sources(self) -> set[str]:
        """The addresses of the buffers that it reads."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, place: Place) -> Value:
        if (key := (self, place)) not in self.code.known:
            self.code.known[key] = self.element(place)
        return self.code.known[key]

    def row(self, index: Index) -> "Array":
        element = lambda place: self[index, *place]  # noqa: E731
        return Formula(self.code, self.shape[1:], self.dtype, self.varies, element, (self,))

    def reshaped(self, shape: Shape) -> "Array":
        def element(place: Place) -> Value:
            if not is_trivial:
                return self[unflat(self.code, flat(place, shape), self.shape)]
            own = (index for index, length in zip(place, shape, strict=True) if length != 1)
            return self[tuple(next(own) if length != 1 else Index() for length in self.shape)]

        if shape == self.shape:
            return self
        is_trivial = squeezed(shape) == squeezed(self.shape)
        return Formula(self.code, shape, self.dtype, self.varies, element, (self,))


@dataclasses.dataclass(frozen=True, eq=False)
class Formula(Array):
    formula: Callable[[Place], Value]
    operands: tuple[Array, ...] = ()

    def element(self, place: Place) -> Value:
        return self.formula(place)

    def sources(self) -> set[str]:
        return set().union(*(x.sources() for x in self.operands))


@dataclasses.dataclass(frozen=True, eq=False)
class Buffer(Array):
    """Memory. If it `varies`, each element's lanes lie side by side."""

    address: str
    mask: Value | None = None  # The lanes that a store may change.

    def sources(self) -> set[str]:
        return {self.address}

    def reshaped(self, shape: Shape) -> "Buffer":
        return self if shape == self.shape else dataclasses.replace(self, shape=shape)

    def row(self, index: Index) -> "Buffer":
        """At an index that all runs share."""
        address = self._address(index * math.prod(self.shape[1:]))
        return dataclasses.replace(self, shape=self.shape[1:], address=address)

    def masked(self, mask: Value) -> "Buffer":
        return dataclasses.replace(self, mask=mask) if mask.varies else self

    def element(self, place: Place) -> Value:
        code, index = self.code, flat(place, self.shape)
        kind, pointer = (
            code.type(self._stored, self.varies or index.varies),
            self._pointer(index),
        )
        if index.varies:
            text = code.emit(f"call {kind} @llvm.masked.gather({pointer}, {kind} poison)")
        else:
            text = code.emit(f"load {kind}, {pointer}")
        value = Value(text, self._stored, self.varies or index.varies)
        if self.dtype != BOOL:
            return value
        relation = "icmp slt" if self.varies else "icmp ne"
        return code.binary(relation, value, constant(0, value.dtype), BOOL)

    def __setitem__(self, place: Place, value: Value) -> None:
        code, index = self.code, flat(place, self.shape)
        assert self.varies or not (value.varies or index.varies or self.mask)
        value = code.select(self.mask, value, self.element(place)) if self.mask else value
        value = code.spread(value, self.varies)
        if self.dtype == BOOL:
            value = code.cast("sext" if self.varies else "zext", value, self._stored)
        operands = f"{code.typed(value)}, {self._pointer(index)}"
        scatter = f"call void @llvm.masked.scatter({operands})"
        # Or LLVM turns a select into a masked store, which takes twenty cycles on AMD's AVX2.
        store = "store volatile" if self.varies and self.size > MOST_IN_REGISTERS else "store"
        code.lines.append(scatter if index.varies else f"{store} {operands}")

    def fill(self, array: Array) -> "Buffer":
        own = self.reshaped(array.shape)
        with self.code.scope():
            each(self.code, array.shape, lambda place: own.__setitem__(place, array[place]))
        return self

    @property
    def _stored(self) -> np.dtype:
        return in_memory(self.dtype, self.varies)

    def _address(self, index: Index) -> str:
        code, address = self.code, self.address
        kind = code.type(self._stored, self.varies)
        for part in Index(0, index.terms), Index(index.offset):
            if part != Index():
                steps = code.typed(part.value(code))
                address = code.pure(f"getelementptr {kind}, ptr {address}, {steps}")
        return address

    def _pointer(self, index: Index) -> str:
        """The operands of a load or a store that say where."""
        code, address, bytes = self.code, self.address, self._stored.itemsize
        if not index.varies:
            return f"ptr {self._address(index)}, align {bytes}"
        if self.varies:
            lanes = ", ".join(f"i32 {lane}" for lane in range(code.lanes))
            index = index * code.lanes + Index.of(Value(f"<{lanes}>", INT32, True))
        steps = code.typed(index.value(code))
        pointers = code.pure(f"getelementptr {scalar_type(self._stored)}, ptr {address}, {steps}")
        every = f"{code.type(BOOL, True)} splat (i1 true)"
        return f"<{code.lanes} x ptr> align {bytes} {pointers}, {every}"


def filled(code: Code, shape: Shape, value: Value) -> Formula:
    return Formula(code, shape, value.dtype, value.varies, lambda place: value)


def only_element(array: Array) -> Value:
    return array.element((Index(),) * len(array.shape))


def in_a_register(array: Array) -> Formula:
    """An array of one element, computed here and now."""
    value = only_element(array)
    return Formula(array.code, array.shape, array.dtype, array.varies, lambda place: value)


def squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)
