"""Works around a deadlock in jaxlib before 0.11.2. It can go when Python 3.11 does.

There a batched LAPACK call hands its matrices to XLA's thread pool and waits for them, often on
a thread of that very pool. With a tile on every core, all threads can wait at once, for ever.
A call on a single matrix runs in place, so each batched call is rewritten as a loop.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.extend.core import JaxprEqn

CAN_DEADLOCK = jax.__version_info__ < (0, 11, 2)

# Each operation, and the rank of its first operand without batch axes.
_RANKS = {"tridiagonal_solve": 1} | dict.fromkeys(
    """cholesky eig eigh geqp3 geqrf hessenberg householder_product lu ormqr qr schur svd
    triangular_solve tridiagonal""".split(),  # noqa: SIM905
    2,
)


def one_matrix_at_a_time(equation: JaxprEqn) -> Callable[..., Any] | None:
    """A substitute for `jaxprs.rewritten`."""

    def looped(*operands: Any) -> Any:
        if operands[0].ndim == _RANKS[equation.primitive.name]:
            return equation.primitive.bind(*operands, **equation.params)
        return lax.map(lambda one: looped(*one), operands)

    return looped if equation.primitive.name in _RANKS else None
