"""Calls LAPACK for one matrix at a time, as substitutes for `jaxprs.rewritten`.

In jaxlib before 0.11.2, a batched call hands its matrices to XLA's thread pool and waits for them,
often on a thread of that very pool. With a tile on every core, all threads can wait at once, for
ever. A call on a single matrix runs in place.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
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
    def looped(*operands: Any) -> Any:
        if operands[0].ndim == _RANKS[equation.primitive.name]:
            return equation.primitive.bind(*operands, **equation.params)
        return lax.map(lambda one: looped(*one), operands)

    return looped if equation.primitive.name in _RANKS else None


def eigh_of_nonzero(equation: JaxprEqn) -> Callable[..., Any] | None:
    """A run that needs no eigenvectors passes zeros, which would cost a good part of the rest."""

    def looped(batch: Any) -> Any:
        matrices = batch.reshape(-1, *batch.shape[-2:])
        is_wanted = (matrices != 0).any((1, 2))
        order = jnp.argsort(~is_wanted)

        def solve(turn: Any, so_far: list[Any]) -> list[Any]:
            solved = equation.primitive.bind(matrices[order[turn]], **equation.params)
            return [x.at[order[turn]].set(new) for x, new in zip(so_far, solved, strict=True)]

        axes = jnp.broadcast_to(jnp.eye(batch.shape[-1], dtype=batch.dtype), matrices.shape)
        of_zeros = [axes, jnp.zeros(matrices.shape[:2], axes.real.dtype)]
        vectors, values = lax.fori_loop(0, is_wanted.sum(), solve, of_zeros)
        return vectors.reshape(batch.shape), values.reshape(batch.shape[:-1])

    is_whole = equation.primitive.name == "eigh" and equation.params["subset_by_index"] is None
    return looped if is_whole else None
