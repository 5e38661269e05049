"""Writes the text of one LLVM function: its values, instructions, loops and branches."""

import contextlib
import itertools
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

BOOL, INT32 = np.dtype(bool), np.dtype(np.int32)


class Value(NamedTuple):
    """One number for all runs or, if it `varies`, a vector of one for each."""

    text: str
    dtype: np.dtype
    varies: bool = False


def constant(number: Any, dtype: np.dtype) -> Value:
    if dtype.kind == "f":  # LLVM wants the bits of a double, for a float too.
        return Value("0x" + struct.pack(">d", dtype.type(number)).hex(), dtype)
    return Value(str(int(number)), dtype)


def scalar_type(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return {4: "float", 8: "double"}[dtype.itemsize]
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


class Code:
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.lines: list[str] = []
        self.entry: list[str] = []  # What comes before all loops.
        self.declarations: dict[str, str] = {}  # Of the C library's functions, by name.
        self.known: dict[Hashable, Any] = {}  # What need not be computed again here.
        self.block = "entry"
        self._numbers = itertools.count()

    def name(self) -> str:
        return f"v{next(self._numbers)}"

    def type(self, dtype: np.dtype, varies: bool) -> str:
        return f"<{self.lanes} x {scalar_type(dtype)}>" if varies else scalar_type(dtype)

    def typed(self, value: Value) -> str:
        return f"{self.type(value.dtype, value.varies)} {value.text}"

    def emit(self, instruction: str) -> str:
        self.lines.append(f"{(name := '%' + self.name())} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """`emit`, for an instruction that reads no memory."""
        if instruction not in self.known:
            self.known[instruction] = self.emit(instruction)
        return self.known[instruction]

    def spread(self, value: Value, varies: bool = True) -> Value:
        """The value in every lane."""
        if value.varies or not varies:
            return value
        if not value.text.startswith("%"):
            return Value(f"splat ({self.typed(value)})", value.dtype, True)
        kind, zeros = self.type(value.dtype, True), f"{self.type(INT32, True)} zeroinitializer"
        first = self.pure(f"insertelement {kind} poison, {self.typed(value)}, i32 0")
        every = self.pure(f"shufflevector {kind} {first}, {kind} poison, {zeros}")
        return Value(every, value.dtype, True)

    def alike(self, *values: Value) -> list[Value]:
        varies = any(x.varies for x in values)
        return [self.spread(x, varies) for x in values]

    def binary(self, opcode: str, a: Value, b: Value, dtype: np.dtype | None = None) -> Value:
        a, b = self.alike(a, b)
        text = self.pure(f"{opcode} {self.typed(a)}, {b.text}")
        return Value(text, a.dtype if dtype is None else dtype, a.varies)

    def cast(self, opcode: str, x: Value, dtype: np.dtype) -> Value:
        text = self.pure(f"{opcode} {self.typed(x)} to {self.type(dtype, x.varies)}")
        return Value(text, dtype, x.varies)

    def select(self, flag: Value, chosen: Value, otherwise: Value) -> Value:
        values = self.alike(flag, chosen, otherwise)
        return values[1]._replace(text=self.pure(f"select {', '.join(map(self.typed, values))}"))

    def intrinsic(
        self, name: str, *values: Value, dtype: Any = None, more: str = "", flags: str = ""
    ) -> Value:
        first, *_ = operands = self.alike(*values)
        dtype, listed = dtype or first.dtype, ", ".join(map(self.typed, operands))
        call = f"call {flags} {self.type(dtype, first.varies)} @llvm.{name}({listed}{more})"
        return Value(self.pure(call), dtype, first.varies)

    def in_any_lane(self, flag: Value) -> Value:
        if not flag.varies:
            return flag
        return Value(self.pure(f"call i1 @llvm.vector.reduce.or({self.typed(flag)})"), BOOL)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """What becomes known within it is forgotten after it."""
        before = len(self.known)
        yield
        self._forget(before)

    @contextlib.contextmanager
    def only_if(self, flag: Value) -> Iterator[None]:
        inside, after = self.name(), self.name()
        self.lines.append(f"br i1 {flag.text}, label %{inside}, label %{after}")
        self._begin(inside)
        with self.scope():
            yield
        self.lines.append(f"br label %{after}")
        self._begin(after)

    def loop(
        self, body: Callable[..., tuple[Value, Sequence[Value]]], first: Sequence[Value]
    ) -> list[Value]:
        """`body(*carry)` gives whether to go on, and the next carry. It runs at least once."""
        before, inside, after = self.block, self.name(), self.name()
        self.lines.append(f"br label %{inside}")
        self._begin(inside)
        top, carry = len(self.lines), [x._replace(text="%" + self.name()) for x in first]
        with self.scope():
            goes_on, given = body(*carry)
            last = [self.spread(x, own.varies) for x, own in zip(given, carry, strict=True)]
        self.lines[top:top] = [
            f"{x.text} = phi {self.type(x.dtype, x.varies)} "
            f"[{start.text}, %{before}], [{end.text}, %{self.block}]"
            for x, start, end in zip(carry, first, last, strict=True)
        ]
        self.lines.append(f"br i1 {goes_on.text}, label %{inside}, label %{after}")
        self._begin(after)
        return last

    def draft(self) -> Callable[[], None]:
        """A function that takes back all that has been written since."""
        lines, known, block = len(self.lines), len(self.known), self.block

        def take_back() -> None:
            del self.lines[lines:]
            self.block = block
            self._forget(known)

        return take_back

    def _forget(self, kept: int) -> None:
        while len(self.known) > kept:
            self.known.popitem()

    def _begin(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block
