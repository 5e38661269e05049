"""Watches a user's `select` for two things that JAX lets pass without a word.

A NaN that is compared or ranked decides the choice, though one that is masked first is harmless.
And a product of integers wraps round at 2³¹, as round**3 does in round 1,291.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, jaxprs_in_params
from jaxtyping import Array, ArrayLike

from onlinrel_jax.engine.jaxprs import equations

_DECISIONS = {"argmax", "argmin", "top_k", "sort", "lt", "le", "gt", "ge", "lt_to", "le_to"}
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


class Seen(NamedTuple):
    nan: ArrayLike
    overflow: ArrayLike


def watched(function: Callable[[], Any]) -> tuple[Any, Seen]:
    program, shapes = jax.make_jaxpr(function, return_shape=True)()
    flags: Seen = Seen([], [])  # type: ignore[arg-type]
    outputs = jax.tree.unflatten(jax.tree.structure(shapes), _evaluate(program, [], flags))
    return outputs, Seen(*(functools.reduce(jnp.logical_or, x, False) for x in flags))  # type: ignore[arg-type]


def _evaluate(closed: ClosedJaxpr, arguments: list[Array], flags: Any) -> list[Array]:
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else values[variable]

    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, list(map(read, equation.invars))
        if name in _CALLS and (name != "jit" or _is_watched(equation)):
            outputs = _evaluate(equation.params[_CALLS[name]], operands, flags)
        else:
            outputs = equation.primitive.bind(*operands, **equation.params)
            outputs = outputs if equation.primitive.multiple_results else [outputs]
            if any(map(_decides, _within(equation))):
                flags.nan.extend(jnp.isnan(x).any() for x in operands if _is(x, jnp.floating))
            if _can_overflow(equation):
                flags.overflow.append(_overflows(equation, operands))
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _within(equation: JaxprEqn) -> list[JaxprEqn]:
    return [equation, *(x for own in jaxprs_in_params(equation.params) for x in equations(own))]


def _is_watched(equation: JaxprEqn) -> bool:
    return any(_decides(x) or _can_overflow(x) for x in _within(equation))


def _decides(equation: JaxprEqn) -> bool:
    name = equation.primitive.name
    truncates = name == "convert_element_type" and _is(equation.outvars[0].aval, jnp.integer)
    return (name in _DECISIONS or truncates) and _is(equation.invars[0].aval, jnp.floating)


def _can_overflow(equation: JaxprEqn) -> bool:
    multiplies = equation.primitive.name in ("mul", "integer_pow", "square")
    return multiplies and _is(equation.outvars[0].aval, jnp.signedinteger)


def _overflows(equation: JaxprEqn, operands: list[Array]) -> Array:
    first, *others = (jnp.asarray(x, float) for x in operands)
    exact = first * others[0] if others else first ** equation.params.get("y", 2)
    result: Any = equation.outvars[0].aval
    return (jnp.abs(exact) > float(jnp.iinfo(result.dtype).max)).any()


def _is(x: Any, kind: type) -> bool:
    return jnp.issubdtype(getattr(x, "dtype", type(x)), kind)
