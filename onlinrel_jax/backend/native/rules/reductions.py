"""Sums and their kin, the places of extremes, and products of matrices."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from onlinrel_jax.backend.native.arrays import Array
from onlinrel_jax.backend.native.code import INT32, Code, Value, constant
from onlinrel_jax.backend.native.indices import Index, Place, Shape, fold, merged
from onlinrel_jax.backend.native.registry import Kind, rule, size_of
from onlinrel_jax.backend.native.rules import arithmetic
from onlinrel_jax.backend.native.rules.arithmetic import Binary, both, compare, convert, either
from onlinrel_jax.backend.native.rules.pointwise import Element
from onlinrel_jax.backend.native.translate import Site

# Each addition waits for the last, so a long sum of cheap terms is split into several.
_STRANDS, _LONG, _MOST_LINES_OF_A_CHEAP_TERM = 4, 16, 24


def lowest(dtype: np.dtype) -> Any:
    return -np.inf if dtype.kind == "f" else 0 if dtype.kind == "b" else np.iinfo(dtype).min


def highest(dtype: np.dtype) -> Any:
    return np.inf if dtype.kind == "f" else 1 if dtype.kind == "b" else np.iinfo(dtype).max


def total(code: Code, shape: Shape, term: Element, join: Binary, none: Value) -> Value:
    """The terms at all places, joined. `none` is the result if there are none."""
    if 0 in shape:
        return none
    if len(shape) > 1:
        row = lambda first: total(code, shape[1:], lambda x: term(first + x), join, none)  # noqa: E731
        return total(code, shape[:1], row, join, none)

    def joined(so_far: Value, index: Index) -> Value:
        value = term((index,))
        return value if so_far is none else join(code, so_far, value)

    def turn(place: Place, *strands: Value) -> list[Value]:
        return [joined(x, place[0] * len(strands) + own) for own, x in enumerate(strands)]

    if not shape:
        return term(())
    count = _STRANDS if shape[0] >= _LONG and _is_cheap(code, term) else 1
    strands = fold(code, (shape[0] // count,), turn, [none] * count)
    rest = map(Index, range(shape[0] - shape[0] % count, shape[0]))
    return reduce(joined, rest, reduce(partial(join, code), strands))


def _is_cheap(code: Code, term: Element) -> bool:
    take_back, before = code.draft(), len(code.lines)
    term((Index(),))
    lines = len(code.lines) - before
    take_back()
    return lines <= _MOST_LINES_OF_A_CHEAP_TERM


def _start(site: Site, place: Place, number: Any, dtype: np.dtype) -> Value:
    return site.code.spread(constant(number, dtype), site.varies[0] or any(x.varies for x in place))


def _all_of_the_operand(equation: JaxprEqn) -> int:
    return size_of(equation.invars[0])


def _reduction(join: Binary, neutral: Callable[[np.dtype], Any]) -> Callable[..., Element]:
    def write(site: Site, x: Array, *, axes: Shape) -> Element:
        def element(place: Place) -> Value:
            term = lambda along: x[merged(len(x.shape), axes, along, place)]  # noqa: E731
            none = _start(site, place, neutral(x.dtype), x.dtype)
            return total(site.code, tuple(x.shape[axis] for axis in axes), term, join, none)

        return element

    return write


for _name, _join, _neutral in (
    ("sum", arithmetic.add, lambda dtype: 0),
    ("prod", arithmetic.multiply, lambda dtype: 1),
    # Either of 0 and −0 may be the extreme of both, as in NumPy. Telling them apart costs a sixth.
    ("max", partial(arithmetic.maximum, flags="nsz"), lowest),
    ("min", partial(arithmetic.minimum, flags="nsz"), highest),
    ("and", both, lambda dtype: -1),
    ("or", either, lambda dtype: 0),
    ("xor", arithmetic.just_one, lambda dtype: 0),
):
    rule(Kind.FORMULA, f"reduce_{_name}", reads=_all_of_the_operand)(_reduction(_join, _neutral))


@rule(Kind.FORMULA, "argmax", "argmin", reads=_all_of_the_operand)
def _place_of_extreme(site: Site, x: Array, *, axes: Shape) -> Element:
    """The first of the best, where a NaN is better than any number."""
    code = site.code
    no_better, worst = ("le", lowest) if site.node.name == "argmax" else ("ge", highest)

    def element(place: Place) -> Value:
        def turn(along: Place, best: Value, where: Value) -> list[Value]:
            value = x[merged(len(x.shape), axes, along, place)]
            stays = either(
                code, compare(no_better, code, value, best), compare("ne", code, best, best)
            )
            return [
                code.select(stays, best, value),
                code.select(stays, where, along[0].value(code)),
            ]

        first = _start(site, place, worst(x.dtype), x.dtype), _start(site, place, 0, INT32)
        return convert(code, fold(code, (x.shape[axes[0]],), turn, first)[1], site.dtype)

    return element


def products_in(equation: JaxprEqn) -> int:
    (summed, _), _ = equation.params["dimension_numbers"]
    left: Any = equation.invars[0].aval
    return size_of(equation.outvars[0]) * math.prod(left.shape[axis] for axis in summed)


def _narrowing(equation: Any) -> Any:
    result = equation.outvars[0].aval.dtype
    return (
        any(not np.can_cast(x.aval.dtype, result) for x in equation.invars) and "a narrower result"
    )


@rule(Kind.FORMULA, "dot_general", reads=products_in, lacks=_narrowing)
def _dot(site: Site, a: Array, b: Array, *, dimension_numbers: Any) -> Element:
    code, ((a_summed, b_summed), (a_batch, b_batch)) = site.code, dimension_numbers
    batch, rows = len(a_batch), len(a.shape) - len(a_summed)

    def element(place: Place) -> Value:
        def term(along: Place) -> Value:
            shared = along + place[:batch]
            left = a[merged(len(a.shape), (*a_summed, *a_batch), shared, place[batch:rows])]
            right = b[merged(len(b.shape), (*b_summed, *b_batch), shared, place[rows:])]
            return arithmetic.multiply(code, *(convert(code, x, site.dtype) for x in (left, right)))

        shape, none = tuple(a.shape[axis] for axis in a_summed), _start(site, place, 0, site.dtype)
        return total(code, shape, term, arithmetic.add, none)

    return element
