"""Running totals, sorting, and cutting and joining along an axis."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from onlinrel_jax.backend.native.registry import rewrite
from onlinrel_jax.backend.native.rewrites.functions import in_total_order

_LONGEST_SORT = 4096
row_of = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
with_row = partial(lax.dynamic_update_index_in_dim, axis=0, allow_negative_indices=False)


def _running(join: Callable[..., Array], x: Array, *, axis: int, reverse: bool) -> Array:
    rows = jnp.moveaxis(lax.rev(x, [axis]) if reverse else x, axis, 0)
    if len(rows) < 2:
        return x
    _, later = lax.scan(lambda total, row: (join(total, row),) * 2, rows[0], rows[1:])
    totals = jnp.moveaxis(jnp.concatenate([rows[:1], later]), 0, axis)
    return lax.rev(totals, [axis]) if reverse else totals


_JOINS: dict[str, Any] = {"sum": lax.add, "prod": lax.mul, "max": lax.max, "min": lax.min}
for _name, _join in (_JOINS | {"logsumexp": jnp.logaddexp}).items():
    rewrite(f"cum{_name}")(partial(_running, _join))


def _exchanges(length: int) -> Iterator[tuple[int, int]]:
    """Batcher's network (Knuth's algorithm 5.2.2M). All runs compare the same places."""
    top = (length - 1).bit_length()
    for bit in reversed(range(top)):
        passes = [(2**bit, 0), *((2**q - 2**bit, 2**bit) for q in range(top - 1, bit, -1))]
        for distance, wanted in passes:
            yield from ((i, i + distance) for i in range(length - distance) if i & 2**bit == wanted)


def _order(keys: list[Array], axis: int) -> Array:
    """`argsort` by integer keys, the first of which counts most. Ties keep their order."""
    keys = [jnp.moveaxis(x, axis, 0) for x in keys]
    keys.append(lax.broadcasted_iota(np.int32, keys[0].shape, 0))

    def exchange(keys: list[Array], pair: Any) -> tuple[list[Array], None]:
        rows = [(row_of(x, pair[0]), row_of(x, pair[1])) for x in keys]
        swap: Any = False
        for a, b in reversed(rows):
            swap = (a > b) | (a == b) & swap
        return [
            with_row(with_row(x, jnp.where(swap, b, a), pair[0]), jnp.where(swap, a, b), pair[1])
            for x, (a, b) in zip(keys, rows, strict=True)
        ], None

    if pairs := list(_exchanges(len(keys[0]))):
        keys = lax.scan(exchange, keys, np.array(pairs, np.int32))[0]
    return jnp.moveaxis(keys[-1], 0, axis)


@rewrite("sort")
def _sort(*operands: Array, dimension: int, is_stable: bool, num_keys: int) -> Any:
    def key(x: Array) -> Array:
        """Both zeros are one, and every NaN comes last."""
        is_float = x.dtype.kind == "f"
        return in_total_order(jnp.where(x == 0, 0, jnp.where(x != x, np.nan, x)) if is_float else x)

    if operands[0].shape[dimension] > _LONGEST_SORT:
        return NotImplemented
    if not operands[0].size:
        return operands
    order = _order(list(map(key, operands[:num_keys])), dimension)
    return [jnp.take_along_axis(x, order, dimension, mode="promise_in_bounds") for x in operands]


@rewrite("top_k")
def _top(x: Array, *, k: int, axis: int = -1, is_stable: bool = True) -> Any:
    if x.shape[axis] > _LONGEST_SORT or not x.size:
        return NotImplemented
    order = lax.slice_in_dim(_order([~in_total_order(x)], axis), 0, k, axis=axis)
    return jnp.take_along_axis(x, order, axis, mode="promise_in_bounds"), order


@rewrite("pad")
def _pad_and_cut(x: Array, padding: Array, *, padding_config: Any) -> Any:
    wider = tuple((max(low, 0), max(high, 0), gap) for low, high, gap in padding_config)
    if wider == tuple(padding_config):
        return NotImplemented
    x = lax.pad(x, padding, wider)
    for axis, (low, high, _) in enumerate(padding_config):
        x = lax.slice_in_dim(x, -min(low, 0), x.shape[axis] + min(high, 0), axis=axis)
    return x


@rewrite("split")
def _split(x: Array, *, sizes: tuple[int, ...], axis: int) -> list[Array]:
    ends = np.cumsum(sizes).tolist()
    pairs = zip(sizes, ends, strict=True)
    return [lax.slice_in_dim(x, end - size, end, axis=axis) for size, end in pairs]


@rewrite("stack")
def _stack(*rows: Array, axis: int) -> Array:
    return lax.concatenate([lax.expand_dims(x, [axis]) for x in rows], axis)


@rewrite("unstack")
def _unstack(x: Array, *, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, index, axis, keepdims=False) for index in range(x.shape[axis])]


@rewrite("tile")
def _tile(x: Array, *, reps: tuple[int, ...]) -> Array:
    pairs = list(zip(reps, x.shape, strict=True))
    copies = lax.broadcast_in_dim(x, sum(pairs, ()), range(1, 2 * x.ndim, 2))
    return copies.reshape([count * length for count, length in pairs])


@rewrite("empty")
def _empty(*, shape: tuple[int, ...], dtype: Any) -> Array:
    return jnp.zeros(shape, dtype)
