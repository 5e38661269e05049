"""Operations on each element alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jax import lax

from onlinrel_jax.backend.native.arrays import Array
from onlinrel_jax.backend.native.code import BOOL, Code, Value, constant
from onlinrel_jax.backend.native.indices import Index, Place
from onlinrel_jax.backend.native.registry import Kind, rule
from onlinrel_jax.backend.native.rules import arithmetic
from onlinrel_jax.backend.native.rules.arithmetic import compare, convert, divide, from_c, shift
from onlinrel_jax.backend.native.translate import Site

Element = Callable[[Place], Value]
OF_THE_C_LIBRARY = """acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erfc exp exp2 expm1
    lgamma log log1p nextafter sin sinh tan tanh"""


def mapped(site: Site, function: Callable[..., Value]) -> Element:
    """`function(code, *elements)`. An operand may be a scalar, or have axes of length 1."""
    code, shape, operands = site.code, site.shape, site.operands

    def element(place: Place) -> Value:
        values = []
        for x in operands:  # A comprehension would deepen the recursion.
            values.append(x[place if x.shape == shape else _broadcast(place, x)])
        return function(code, *values)

    return element


def _broadcast(place: Place, x: Array) -> Place:
    return tuple(Index() if n == 1 else index for index, n in zip(place, x.shape, strict=False))


def _plain(function: Callable[..., Value]) -> Callable[..., Element]:
    return lambda site, *operands: mapped(site, function)


def _mixed(equation: Any) -> Any:
    is_mixed = equation.outvars[0].aval.dtype not in (BOOL, equation.invars[-1].aval.dtype)
    return is_mixed and "a result of another dtype"


def _other_width(equation: Any) -> Any:
    return equation.outvars[0].aval.shape != equation.invars[0].aval.shape and "a change of width"


def _intrinsic(name: str, code: Code, x: Value) -> Value:
    return code.intrinsic(name, x)


def _negative(code: Code, x: Value) -> Value:
    if x.dtype.kind == "f":
        return x._replace(text=code.pure(f"fneg {code.typed(x)}"))
    return arithmetic.subtract(code, constant(0, x.dtype), x)


def _absolute(code: Code, x: Value) -> Value:
    if x.dtype.kind == "f":
        return code.intrinsic("fabs", x)
    return code.intrinsic("abs", x, more=", i1 false")


def _sign(code: Code, x: Value) -> Value:
    zero, one, minus_one = (constant(number, x.dtype) for number in (0, 1, -1))
    unless_positive = code.select(compare("lt", code, x, zero), minus_one, x)
    return code.select(compare("gt", code, x, zero), one, unless_positive)


def _is_finite(code: Code, x: Value) -> Value:
    return compare("lt", code, code.intrinsic("fabs", x), constant(np.inf, x.dtype))


def _select(code: Code, which: Value, result: Value, *later: Value) -> Value:
    if which.dtype == BOOL and later:
        return code.select(which, later[0], result)
    for number, case in enumerate(later, start=1):
        reaches = compare("ge", code, which, constant(number, which.dtype))
        result = code.select(reaches, case, result)
    return result


def _clamp(code: Code, low: Value, x: Value, high: Value) -> Value:
    return arithmetic.minimum(code, arithmetic.maximum(code, low, x), high)


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": arithmetic.add,
    "add_any": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "div": partial(divide, "div"),
    "rem": partial(divide, "rem"),
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
    "and": arithmetic.both,
    "or": arithmetic.either,
    "xor": arithmetic.just_one,
    "not": arithmetic.negation,
    "shift_left": partial(shift, "shl"),
    "shift_right_logical": partial(shift, "lshr"),
    "shift_right_arithmetic": partial(shift, "ashr"),
    "population_count": partial(_intrinsic, "ctpop"),
    "clz": lambda code, x: code.intrinsic("ctlz", x, more=", i1 false"),
    "neg": _negative,
    "abs": _absolute,
    "sign": _sign,
    "is_finite": _is_finite,
    "select_n": _select,
    "clamp": _clamp,
    **{name: partial(compare, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{name: partial(_intrinsic, name) for name in ("sqrt", "floor", "ceil")},
    **{name: partial(from_c, name) for name in OF_THE_C_LIBRARY.split()},
}
for _name, _function in _FUNCTIONS.items():
    rule(Kind.POINTWISE, _name, lacks=_mixed)(_plain(_function))


@rule(Kind.POINTWISE, "pow")
def _power(site: Site, x: Array, y: Array) -> Element:
    return mapped(site, lambda code, x, y: from_c("pow", code, x, convert(code, y, x.dtype)))


@rule(Kind.POINTWISE, "round")
def _round(site: Site, x: Array, *, rounding_method: Any) -> Element:
    is_away = rounding_method == lax.RoundingMethod.AWAY_FROM_ZERO
    return mapped(site, partial(_intrinsic, "round" if is_away else "roundeven"))


@rule(Kind.POINTWISE, "convert_element_type")
def _convert(site: Site, x: Array) -> Element:
    return mapped(site, lambda code, x: convert(code, x, site.dtype))


@rule(Kind.POINTWISE, "bitcast_convert_type", lacks=_other_width)
def _bitcast(site: Site, x: Array) -> Element:
    return mapped(site, lambda code, x: code.cast("bitcast", x, site.dtype))
