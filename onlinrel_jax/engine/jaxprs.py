"""Reads and rewrites the programs that JAX traces."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxpr_as_fun, subjaxprs

Marks = frozenset[str]
# For an equation, another, or a function of its operands, to compute in its place. None leaves it.
Substitute = Callable[[JaxprEqn], JaxprEqn | Callable[..., Any] | None]


def equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """All of them, with those of loops, branches and calls."""
    yield from jaxpr.eqns
    for inner in subjaxprs(jaxpr):
        yield from equations(inner)


def spread(
    jaxpr: Jaxpr,
    marks: Sequence[Marks],
    through: Callable[[JaxprEqn, Marks], Marks] = lambda equation, marks: marks,
    opaque: str = "",
) -> list[Marks]:
    """Given marks on the inputs, the marks of the inputs on which each output may depend.

    `through` may change the marks that enter an equation. A call named `opaque` is not looked into.
    """
    marked = dict(zip(jaxpr.invars, marks, strict=True))

    def read(variable: Any) -> Marks:
        return Marks() if isinstance(variable, Literal) else marked.get(variable, Marks())

    for equation in jaxpr.eqns:
        incoming = [through(equation, read(variable)) for variable in equation.invars]
        if equation.primitive.name == "jit" and equation.params["name"] != opaque:
            outgoing = spread(equation.params["jaxpr"].jaxpr, incoming, through, opaque)
        elif equation.primitive.name == "cond":
            index, *operands = incoming
            each = (spread(x.jaxpr, operands, through, opaque) for x in equation.params["branches"])
            outgoing = [index.union(*own) for own in zip(*each, strict=True)]
        else:
            outgoing = [Marks().union(*incoming)] * len(equation.outvars)
        marked.update(zip(equation.outvars, outgoing, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def marks_on(*trees: tuple[Any, str | None]) -> list[Marks]:
    """A mark, or none, for each leaf of each tree."""
    return [Marks([mark] if mark else []) for tree, mark in trees for _ in jax.tree.leaves(tree)]


def rewritten(function: Callable[..., Any], *substitutes: Substitute) -> Callable[..., Any]:
    """The same function with some equations replaced. Keyword arguments must be static."""

    def rewrite(value: Any) -> Any:
        """A jaxpr, or the jaxprs that a parameter of an equation holds."""
        if isinstance(value, Jaxpr):
            return value.replace(eqns=[rewrite_equation(equation) for equation in value.eqns])
        if isinstance(value, ClosedJaxpr):
            return value.replace(jaxpr=rewrite(value.jaxpr))
        if isinstance(value, tuple) and any(isinstance(item, ClosedJaxpr) for item in value):
            return jax.tree.map(rewrite, value)
        return value

    def rewrite_equation(equation: JaxprEqn) -> JaxprEqn:
        for substitute in substitutes:
            replacement = substitute(equation)
            if isinstance(replacement, JaxprEqn):
                return replacement
            if replacement:
                shapes = (x.aval for x in equation.invars)
                (call,) = jax.make_jaxpr(jax.jit(replacement))(*shapes).eqns
                return call.replace(invars=equation.invars, outvars=equation.outvars)
        return equation.replace(params={name: rewrite(x) for name, x in equation.params.items()})

    @wraps(function)
    def changed(*arguments: Any, **static: Any) -> Any:
        jaxpr, result = jax.make_jaxpr(partial(function, **static), return_shape=True)(*arguments)
        outputs = jaxpr_as_fun(rewrite(jaxpr))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(result), outputs)

    return changed
