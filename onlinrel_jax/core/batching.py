"""Helpers for code that is written for one run but executes for many at once."""

import contextvars
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, ArrayLike, Bool, PyTree


@jax.custom_batching.custom_vmap
def any_run(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """Whether `flag` holds in this run, or perhaps in another that is being computed beside it.

    Under `vmap`, a `lax.cond` on a run's own flag computes both branches. On `any_run(flag)` it
    stays a true branch. Inside it, select by the run's own flag, or runs affect each other.
    """
    return flag


@any_run.def_vmap
def _any_run_of_batch(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return any_run(flags.any()), False


def shortcut(needed: Bool[Array, ""], general: Callable[[], Any], cheap: Callable[[], Any]) -> Any:
    """`general()`, for which `cheap()` may stand in while no run has `needed` it."""
    return general() if BRANCHES_STALL.get() else lax.cond(any_run(needed), general, cheap)


# True while tracing for a GPU, which waits for its host at a branch. More work is faster there.
BRANCHES_STALL = contextvars.ContextVar("branches_stall", default=False)
ONCE = "computed once"
_MOST_ROWS_TO_MASK = 16
MANY_NUMBERS = 10_000  # In one run. A tile of such arrays cannot stay in the cache.


def computed_once(x: Array) -> Array:
    """`x`, with a hint to the back end: keep it, rather than repeat its work at each use."""
    return checkpoint_name(x, ONCE)


def repeat(count: int, step: Callable[[Array, Any], Any], carry: PyTree) -> Any:
    """`lax.fori_loop(0, count, ...)`, with a counter of 32 bits in any dtype."""
    turn = lambda loop, _: ((loop[0] + 1, step(*loop)), None)  # noqa: E731
    return lax.scan(turn, (jnp.int32(0), carry), length=count)[0][1]


def where(flag: ArrayLike, chosen: PyTree, otherwise: PyTree) -> Any:
    """`jnp.where` over two pytrees of one structure."""
    return jax.tree.map(lambda a, b: jnp.where(flag, a, b), chosen, otherwise)


def take(rows: Array, index: ArrayLike) -> Array:
    """`rows[index]`, and zero if there is no such row.

    For a few rows, a masked sum is faster than a gather, since it vectorises across runs.
    """
    if len(rows) > _MOST_ROWS_TO_MASK or rows.size >= MANY_NUMBERS:
        row = lax.dynamic_index_in_dim(rows, index, keepdims=False, allow_negative_indices=False)
        return jnp.where(jnp.clip(index, 0, len(rows) - 1) == index, row, jnp.zeros_like(row))
    mask = (jnp.arange(len(rows)) == index).reshape(-1, *[1] * (rows.ndim - 1))
    return (rows & mask).any(0) if rows.dtype == bool else jnp.where(mask, rows, 0).sum(0)


def put(rows: Array, index: ArrayLike, row: Array) -> Array:
    """`rows.at[index].set(row)`. A mask vectorises across runs, but writes every row."""
    if rows.size >= MANY_NUMBERS:
        return lax.dynamic_update_index_in_dim(
            rows, jnp.asarray(row, rows.dtype), index, 0, allow_negative_indices=False
        )
    return jnp.where((jnp.arange(len(rows)) == index).reshape(-1, *[1] * jnp.ndim(row)), row, rows)


def iterate(unfinished: Callable[[Any], Array], step: Callable[[Any], Any], carry: PyTree) -> Any:
    """`lax.while_loop`, in which a run that has finished waits for those beside it."""
    return lax.while_loop(
        lambda x: any_run(unfinished(x)), lambda x: where(unfinished(x), step(x), x), carry
    )


def when(due: Bool[Array, ""], change: Callable[[], Any], unchanged: PyTree) -> Any:
    """`change()` if it is due. It is computed only if some run needs it, on any device."""
    return lax.cond(any_run(due), lambda: where(due, change(), unchanged), lambda: unchanged)
