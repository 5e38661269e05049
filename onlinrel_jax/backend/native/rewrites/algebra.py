"""Factors of small matrices, by methods in which all runs take the same steps."""

import itertools
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from onlinrel_jax.backend.native.registry import rewrite
from onlinrel_jax.backend.native.rewrites.sequences import row_of, with_row
from onlinrel_jax.core.batching import repeat

_MOST_SWEEPS = 40  # Jacobi's method converges quadratically, in about 6.
_LARGEST = 12  # Beyond that LAPACK finds eigenvectors sooner.
_column_of = partial(row_of, axis=1)
_with_column = partial(with_row, axis=1)


@rewrite("cholesky")
@partial(jnp.vectorize, signature="(n,n)->(n,n)")
def _cholesky(matrix: Array) -> Array:
    """NaN, if the matrix is not positive definite."""
    axes = jnp.arange(len(matrix))

    def next_column(j: Array, factor: Array) -> Array:
        rest = _column_of(matrix, j) - factor @ row_of(factor, j)
        return _with_column(factor, jnp.where(axes >= j, rest / jnp.sqrt(row_of(rest, j)), 0), j)

    if not matrix.size:
        return matrix
    factor = repeat(len(matrix), next_column, jnp.zeros_like(matrix))
    return jnp.where(factor[-1, -1] > 0, factor, np.nan)


@rewrite("triangular_solve")
def _solve_triangular(
    a: Array,
    b: Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Array:
    if transpose_a == left_side:
        a, lower = a.mT, not lower

    @partial(jnp.vectorize, signature="(n,n),(n,m)->(n,m)")
    def substitute(a: Array, b: Array) -> Array:
        axes = jnp.arange(len(a))

        def next_row(count: Array, x: Array) -> Array:
            row = row_of(a, i := count if lower else len(a) - 1 - count)
            rest = row_of(b, i) - jnp.where(axes < i if lower else axes > i, row, 0) @ x
            return with_row(x, rest if unit_diagonal else rest / row_of(row, i), i)

        return repeat(len(a), next_row, jnp.zeros_like(b))

    return b if not b.size else substitute(a, b) if left_side else substitute(a, b.mT).mT


@rewrite("lu")
@partial(jnp.vectorize, signature="(m,n)->(m,n),(k),(m)")
def _lu(matrix: Array) -> Any:
    rows, columns = (jnp.arange(length, dtype=np.int32) for length in matrix.shape)

    def eliminate(j: Array, so_far: Any) -> Any:
        a, pivots, order = so_far
        pivot = lax.argmax(jnp.where(rows >= j, abs(_column_of(a, j)), -1), 0, np.int32)
        a, order = (
            with_row(with_row(x, row_of(x, j), pivot), row_of(x, pivot), j) for x in (a, order)
        )
        column, row = _column_of(a, j)[:, None], row_of(a, j)
        factors = column / jnp.where(row_of(row, j) == 0, 1, row_of(row, j))
        below = jnp.where(columns == j, factors, jnp.where(columns > j, a - factors * row, a))
        return jnp.where(rows[:, None] > j, below, a), with_row(pivots, pivot, j), order

    first = matrix, rows[: (steps := min(matrix.shape))], rows
    return repeat(steps, eliminate, first) if steps else first


@rewrite("eigh")
def _eigh(matrix: Array, *, lower: bool, sort_eigenvalues: bool) -> Any:
    """The vectors' signs, and their basis for a repeated value, need not be LAPACK's."""
    half = jnp.tril(matrix if lower else matrix.mT)
    whole = half + jnp.tril(half, -1).mT
    return _jacobi(whole) if matrix.size and matrix.shape[-1] <= _LARGEST else NotImplemented


@partial(jnp.vectorize, signature="(n,n)->(n,n),(n)")
def _jacobi(matrix: Array) -> tuple[Array, Array]:
    axes = jnp.arange(len(matrix))
    is_diagonal = axes[:, None] == axes
    pairs = np.array(list(itertools.combinations(range(len(matrix)), 2)), np.int32)
    rounding, largest = jnp.finfo(matrix.dtype).eps, abs(matrix).max()

    def rotate(so_far: tuple[Array, Array], pair: Any) -> tuple[tuple[Array, Array], None]:
        (a, vectors), (p, q) = so_far, pair
        first, second = row_of(a, p), row_of(a, q)
        pp, pq, qq = row_of(first, p), row_of(first, q), row_of(second, q)
        ratio = (qq - pp) / (2 * pq)
        tangent = jnp.where(ratio < 0, -1, 1) / (abs(ratio) + jnp.sqrt(1 + ratio**2))
        tangent = jnp.where(pq == 0, 0, tangent)
        sine = tangent * (cosine := 1 / jnp.sqrt(1 + tangent**2))

        def turned(x: Array, y: Array) -> tuple[Array, Array]:
            return cosine * x - sine * y, sine * x + cosine * y

        first, second = turned(first, second)
        first = jnp.where(axes == p, pp - tangent * pq, jnp.where(axes == q, 0, first))
        second = jnp.where(axes == q, qq + tangent * pq, jnp.where(axes == p, 0, second))
        for put in with_row, _with_column:
            a = put(put(a, first, p), second, q)
        first, second = turned(row_of(vectors, p), row_of(vectors, q))
        return (a, with_row(with_row(vectors, first, p), second, q)), None

    def diagonal(a: Array) -> Array:
        return jnp.where(is_diagonal, a, 0).sum(1)

    def unfinished(so_far: Any) -> Array:
        sweeps, (a, _) = so_far
        # Each entry is measured by its own row and column, or small eigenvalues would be lost.
        sizes = jnp.sqrt(abs(diagonal(a)) + rounding**3 * largest)
        matters = ~is_diagonal & (abs(a) > rounding / 2 * jnp.outer(sizes, sizes))
        return (sweeps < _MOST_SWEEPS) & matters.any()

    state = matrix, is_diagonal.astype(matrix.dtype)
    if len(pairs):
        sweep = lambda so_far: (so_far[0] + 1, lax.scan(rotate, so_far[1], pairs)[0])  # noqa: E731
        _, state = lax.while_loop(unfinished, sweep, (np.int32(0), state))
    values = diagonal(state[0])
    order, is_sound = jnp.argsort(values), jnp.isfinite(largest)
    return jnp.where(is_sound, state[1][order].T, np.nan), jnp.where(
        is_sound, values[order], np.nan
    )
