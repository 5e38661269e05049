"""Watches a policy's `select` for two things that JAX lets pass without a word.

A NaN that is compared or ranked decides the choice, though one that is masked first is harmless.
And a product of integers wraps round at 2³¹, as round**3 does in round 1,291.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, JaxprEqn
from jaxtyping import Array, ArrayLike

from onlinrel_jax.jaxprs.graph import Graph, Node, as_traced, called, evaluate, within

_DECISIONS = {"argmax", "argmin", "top_k", "sort", "lt", "le", "gt", "ge", "lt_to", "le_to"}


class Seen(NamedTuple):
    nan: ArrayLike
    overflow: ArrayLike


def watched(function: Callable[[], Any], minds_nan: Callable[[], bool]) -> tuple[Any, Seen]:
    """`minds_nan` is asked once the function has been traced."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)()
    outputs, seen = _evaluate(program, _decides if minds_nan() else lambda equation: False)
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs), seen


def _evaluate(program: ClosedJaxpr, decides: Any, *arguments: Array) -> tuple[list[Array], Seen]:
    nans, overflows = list[Any](), list[Any]()

    def matters(equation: JaxprEqn) -> bool:
        return any(decides(x) or _can_overflow(x) for x in within(equation))

    def inner(call: JaxprEqn) -> ClosedJaxpr | None:
        name = call.primitive.name  # One with its own derivative cannot be bound as it is.
        opens = matters(call) if name == "jit" else name != "custom_vmap_call"
        return called(call) if opens else None

    def apply(node: Node, *operands: Array) -> Any:
        if node.name == "cond" and matters(node.equation):
            branches = [partial(_evaluate, x, decides) for x in node.equation.params["branches"]]
            outputs, seen = jax.lax.switch(operands[0], branches, *operands[1:])
            nans.append(seen.nan)
            overflows.append(seen.overflow)
            return outputs
        if any(map(decides, within(node.equation))):
            nans.extend(jnp.isnan(x).any() for x in operands if _is(x, jnp.floating))
        if _can_overflow(node.equation):
            overflows.append(_overflows(node.equation, operands))
        return as_traced(node, *operands)

    graph = Graph(program, inner)
    values = evaluate(
        graph.nodes, graph.constants | dict(zip(graph.inputs, arguments, strict=True)), apply
    )
    seen = Seen(*(reduce(jnp.logical_or, x, False) for x in (nans, overflows)))  # type: ignore[arg-type]
    return [values[x] for x in graph.outputs], seen


def _decides(equation: JaxprEqn) -> bool:
    name = equation.primitive.name
    truncates = name == "convert_element_type" and _is(equation.outvars[0].aval, jnp.integer)
    return (name in _DECISIONS or truncates) and _is(equation.invars[0].aval, jnp.floating)


def _can_overflow(equation: JaxprEqn) -> bool:
    multiplies = equation.primitive.name in ("mul", "integer_pow", "square")
    return multiplies and _is(equation.outvars[0].aval, jnp.signedinteger)


def _overflows(equation: JaxprEqn, operands: tuple[Array, ...]) -> Array:
    first, *others = (jnp.asarray(x, float) for x in operands)
    exact = first * others[0] if others else first ** equation.params.get("y", 2)
    result: Any = equation.outvars[0].aval
    return (jnp.abs(exact) > float(jnp.iinfo(result.dtype).max)).any()


def _is(x: Any, kind: type) -> bool:
    return jnp.issubdtype(getattr(x, "dtype", type(x)), kind)
