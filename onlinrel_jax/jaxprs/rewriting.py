"""Replaces some operations of a function by others."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxpr_as_fun

# For an equation, another, or a function of its operands, to compute in its place. None leaves it.
Substitute = Callable[[JaxprEqn], JaxprEqn | Callable[..., Any] | None]


def rewritten(function: Callable[..., Any], *substitutes: Substitute) -> Callable[..., Any]:
    """The same function with some equations replaced."""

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
    def changed(*arguments: Any) -> Any:
        jaxpr, result = jax.make_jaxpr(function, return_shape=True)(*arguments)
        outputs = jaxpr_as_fun(rewrite(jaxpr))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(result), outputs)

    return changed
