"""Works around a deadlock in jaxlib before 0.11.2. It can go when Python 3.11 does.

There a batched LAPACK call hands its matrices to XLA's thread pool and waits for them, often on
a thread of that very pool. With a tile on every core, all threads can wait at once, for ever.
A call on a single matrix runs in place, so each batched call is rewritten as a loop.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxpr_as_fun

CAN_DEADLOCK = jax.__version_info__ < (0, 11, 2)

# Each operation, and the rank of its first operand without batch axes.
_RANKS = {"tridiagonal_solve": 1} | dict.fromkeys(
    """cholesky eig eigh geqp3 geqrf hessenberg householder_product lu ormqr qr schur svd
    triangular_solve tridiagonal""".split(),  # noqa: SIM905
    2,
)


def one_matrix_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function with no batched LAPACK call. Keyword arguments must be static."""

    @wraps(function)
    def rewritten(*arguments: Any, **static: Any) -> Any:
        jaxpr, result = jax.make_jaxpr(partial(function, **static), return_shape=True)(*arguments)
        outputs = jaxpr_as_fun(_rewrite(jaxpr))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(result), outputs)

    return rewritten


def _rewrite(value: Any) -> Any:
    """Rewrite a jaxpr, or the jaxprs that a parameter of an equation holds."""
    if isinstance(value, ClosedJaxpr):
        return value.replace(jaxpr=_rewrite(value.jaxpr))
    if isinstance(value, Jaxpr):
        return value.replace(eqns=[_rewrite_equation(equation) for equation in value.eqns])
    if isinstance(value, tuple) and any(isinstance(item, ClosedJaxpr) for item in value):
        return jax.tree.map(_rewrite, value)
    return value


def _rewrite_equation(equation: JaxprEqn) -> JaxprEqn:
    if equation.primitive.name not in _RANKS:
        return equation.replace(params={name: _rewrite(x) for name, x in equation.params.items()})

    def looped(*operands: Any) -> Any:
        if operands[0].ndim == _RANKS[equation.primitive.name]:
            return equation.primitive.bind(*operands, **equation.params)
        return lax.map(lambda one: looped(*one), operands)

    (call,) = jax.make_jaxpr(jax.jit(looped))(*(x.aval for x in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)
