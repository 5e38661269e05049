"""Places in an array, and loops over them."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence

from onlinrel_jax.backend.native.code import BOOL, INT32, Code, Value, constant

Shape = tuple[int, ...]
_MOST_LINES_TO_UNROLL = 200
_LINES_OF_A_LOOP = 7
_LINES_TO_INTERLEAVE = range(30, 250)


@dataclasses.dataclass(frozen=True, slots=True)
class Index:
    """offset + Σ value · factor. Kept apart, the offset costs a load or a store nothing."""

    offset: int = 0
    terms: tuple[tuple[Value, int], ...] = ()

    @classmethod
    def of(cls, value: Value) -> "Index":
        return cls(0, ((value, 1),))

    def __add__(self, other: "Index | int") -> "Index":
        if isinstance(other, Index):
            return Index(self.offset + other.offset, self.terms + other.terms)
        return Index(self.offset + other, self.terms)

    def __mul__(self, factor: int) -> "Index":
        return Index(self.offset * factor, tuple((x, own * factor) for x, own in self.terms))

    @property
    def varies(self) -> bool:
        return any(x.varies for x, _ in self.terms)

    def value(self, code: Code) -> Value:
        parts = [
            x if factor == 1 else code.binary("mul nsw", x, constant(factor, INT32))
            for x, factor in self.terms
        ]
        total, *rest = parts + [constant(self.offset, INT32)] * (self.offset != 0 or not parts)
        for part in rest:
            total = code.binary("add nsw", total, part)
        return total


Place = tuple[Index, ...]


def flat(place: Sequence[Index], shape: Shape) -> Index:
    total = Index()
    for index, length in zip(place, shape, strict=True):
        total = total * length + index
    return total


def unflat(code: Code, index: Index, shape: Shape) -> Place:
    place, inner = [], math.prod(shape)
    for length in shape:
        inner //= length
        if length == 1 or inner == 1:
            place.append(index if length > 1 else Index())
        elif not index.terms:
            whole, index = Index(index.offset // inner), Index(index.offset % inner)
            place.append(whole)
        else:
            operands = index.value(code), constant(inner, INT32)
            whole, index = (Index.of(code.binary(x, *operands)) for x in ("udiv", "urem"))
            place.append(whole)
    return tuple(place)


def fold(
    code: Code, shape: Shape, step: Callable[..., Sequence[Value]], carry: Sequence[Value] = ()
) -> Sequence[Value]:
    """`carry = step(place, *carry)` at each place in turn. Short loops are written out."""
    if not shape:
        return step((), *carry)
    if 0 in shape:
        return carry

    def row(index: Index, carry: Sequence[Value]) -> Sequence[Value]:
        return fold(code, shape[1:], lambda rest, *own: step((index, *rest), *own), carry)

    def turn(count: Value, *carry: Value) -> tuple[Value, list[Value]]:
        after = row(Index.of(count), carry)
        count = code.binary("add nsw nuw", count, constant(1, INT32))
        return code.binary("icmp ne", count, constant(shape[0], INT32), BOOL), [count, *after]

    if shape[0] > 2 or (shape[0] == 2 and math.prod(shape) > 4):
        take_back, before = code.draft(), len(code.lines)
        _, *last = code.loop(turn, [constant(0, INT32), *carry])
        lines = len(code.lines) - before - _LINES_OF_A_LOOP
        if shape[0] * max(lines, 1) > _MOST_LINES_TO_UNROLL:
            return last
        take_back()
    for number in range(shape[0]):
        carry = row(Index(number), carry)
    return carry


def each(code: Code, shape: Shape, action: Callable[[Place], object]) -> None:
    def step(place: Place) -> tuple[()]:
        action(place)
        return ()

    fold(code, shape, step)


def each_abreast(code: Code, shape: Shape, action: Callable[[Place], object]) -> None:
    """`each`, for actions that do not depend on each other.

    In a long formula each instruction waits for the last, so a few places take turns, line by line.
    """

    def lines_at(place: Place) -> list[str]:
        before = len(code.lines)
        with code.scope():
            action(place)
        own, code.lines[before:] = code.lines[before:], []
        return own

    def together(row: Place, first: Index, count: int) -> None:
        block, turns = code.block, [lines_at((*row, first + x)) for x in range(count)]
        turns = list(map(list, itertools.zip_longest(*turns))) if code.block == block else turns
        code.lines.extend(line for turn in turns for line in turn if line)

    def along(row: Place) -> None:
        each(code, (length // count,), lambda place: together(row, place[0] * count, count))
        together(row, Index(length - length % count), length % count)

    if 0 in shape:
        return
    take_back, block, length = code.draft(), code.block, shape[-1]
    is_long = len(lines_at((Index(),) * len(shape))) in _LINES_TO_INTERLEAVE and code.block == block
    take_back()
    count = next((x for x in (4, 5, 3) if length % x == 0), min(length, 4))
    each(code, *((shape[:-1], along) if is_long else (shape, action)))


def merged(rank: int, axes: Sequence[int], chosen: Sequence[Index], rest: Sequence[Index]) -> Place:
    """The place that has `chosen` on those axes, and `rest` in order on the others."""
    given, others = dict(zip(axes, chosen, strict=True)), iter(rest)
    return tuple(given[axis] if axis in given else next(others) for axis in range(rank))
