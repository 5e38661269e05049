"""Sums, maxima and products, cut so that XLA's CPU back end vectorises them across runs.

It does so only where it can unroll all of a reduction, which is up to some 32 numbers, or about a
hundred multiplications. A longer one is several times slower, so it is made of short ones.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from onlinrel_jax.core.batching import MANY_NUMBERS
from onlinrel_jax.jaxprs.graph import Graph, Node

LONGEST = 32
_BRANCHES = 16
_MOST_TERMS = 110
_LONGEST_FUSED = 24
_LARGE_PRODUCT = 150_000  # Multiplications in one run.
_CHEAP = {"mul", "integer_pow", "square", "abs", "select_n", "transpose"}

Reducer = tuple[Callable[[Array, tuple[int, ...]], Array], Callable[[Array, Array], Array]]
REDUCERS: dict[str, Reducer] = {
    "reduce_sum": (lax.reduce_sum, lax.add),
    "reduce_prod": (lax.reduce_prod, lax.mul),
    "reduce_max": (lax.reduce_max, lax.max),
    "reduce_min": (lax.reduce_min, lax.min),
    "reduce_and": (lax.reduce_and, lax.bitwise_and),
    "reduce_or": (lax.reduce_or, lax.bitwise_or),
}
_kept = lax.optimization_barrier  # Or XLA would redo a reduction in each kernel that reads it.


def reduced(x: Array, axes: Sequence[int], name: str, terms: int = 1) -> Array:
    """`terms` says how many products each number of `x` is a sum of, which has yet to be added."""
    reduce, join = REDUCERS[name]
    size, longest = math.prod(x.shape[axis] for axis in axes), min(LONGEST, _MOST_TERMS // terms)
    if size <= longest or x.ndim - 1 in axes or x.dtype.itemsize == 2 or not x.size:
        return _kept(reduce(x, tuple(axes)))
    x = jnp.moveaxis(x, axes, range(len(axes)))
    x = x.reshape(size, *x.shape[len(axes) :])
    if terms > 1:
        return _in_blocks(size, longest, lambda block: reduce(x[block], (0,)), join)
    branches = next((n for n in range(_BRANCHES, _BRANCHES // 2, -1) if size % n == 0), _BRANCHES)
    whole = size - size % branches
    partial = _kept(reduce(x[:whole].reshape(branches, -1, *x.shape[1:]), (0,)))
    total = reduced(partial, (0,), name)
    return total if whole == size else _kept(join(total, reduce(x[whole:], (0,))))


def first_extreme(x: Array, axis: int, name: str, index_dtype: Any) -> Array:
    """argmax or argmin, which XLA never vectorises, as two reductions that it does."""
    x = x.astype(jnp.int32) if x.dtype == bool else x
    extreme = reduced(x, (axis,), f"reduce_{name.removeprefix('arg')}")
    there = (x == jnp.expand_dims(extreme, axis)) | (x != x)  # A NaN wins.
    places = lax.broadcasted_iota(index_dtype, x.shape, axis)
    return reduced(jnp.where(there, places, x.shape[axis] - 1), (axis,), "reduce_min")


def sum_of_products(left: list[Array], right: list[Array], *, fused: bool) -> Array:
    """A `fused` one is left for the sum that reads it to compute."""

    def of_block(terms: slice) -> Array:
        # Written out, the order of the additions is the same whatever is computed beside them.
        return functools.reduce(operator.add, map(operator.mul, left[terms], right[terms]))

    return of_block(slice(None)) if fused else _in_blocks(len(left), LONGEST, of_block, lax.add)


def fused_products(graph: Graph) -> dict[int, int]:
    """The `terms` of products that are only added up, as z @ R is in ‖z @ R‖, and of what follows.

    Computed within the sum, such a product is never stored, and takes half the time.
    """
    terms: dict[int, int] = {}
    for node in graph.nodes:
        if node.name == "dot_general":
            contracted, *free = dot_sizes(node)
            if 1 < contracted <= _LONGEST_FUSED and min(free) > 1:
                variables, sums = _until_summed(graph, node.outputs[0])
                terms |= dict.fromkeys(variables if sums <= 2 else (), contracted)
    return terms


def is_large(node: Node) -> bool:
    """Whether it is a product of matrices for which XLA's own routine is the faster."""
    if node.name != "dot_general" or not node.equation.params["dimension_numbers"][1][0]:
        return False
    terms, *rows = dot_sizes(node)
    return terms > LONGEST // 2 and min(rows) > 16 and terms * rows[0] * rows[1] > _LARGE_PRODUCT


def reads_much(node: Node) -> bool:
    """Whether a product reads so much of each run that a tile of them cannot stay in the cache."""
    if node.name != "dot_general" or not (batch := node.equation.params["dimension_numbers"][1][0]):
        return False
    shapes = (getattr(x.aval, "shape", ()) for x in node.equation.invars)
    runs = getattr(node.equation.invars[0].aval, "shape", ())[batch[0]]
    return max(map(math.prod, shapes)) >= MANY_NUMBERS * runs


def dot_sizes(node: Node) -> tuple[int, int, int]:
    """How many terms each sum has, and how many rows each side has in one member of the batch."""
    contracted, batch = node.equation.params["dimension_numbers"]
    shapes: list[Any] = [getattr(x.aval, "shape", ()) for x in node.equation.invars]
    left, right = (
        math.prod(n for axis, n in enumerate(shape) if axis not in (*own, *own_batch))
        for shape, own, own_batch in zip(shapes, contracted, batch, strict=True)
    )
    return math.prod(shapes[0][axis] for axis in contracted[0]), left, right


def _until_summed(graph: Graph, variable: int) -> tuple[list[int], float]:
    """The variables on the way, and the number of sums: infinite if anything else reads them."""
    variables, sums = [variable], math.inf if variable in graph.outputs else 0
    for reader in graph.readers[variable]:
        if reader.name in _CHEAP and len(variables) < _BRANCHES and sums <= 2:
            more, more_sums = _until_summed(graph, reader.outputs[0])
            variables, sums = variables + more, sums + more_sums
        else:
            sums += 1 if reader.name == "reduce_sum" else math.inf
    return variables, sums


def _in_blocks(size: int, longest: int, of_block: Callable[[slice], Array], join: Any) -> Array:
    length = -(-size // -(-size // longest)) if size else 1
    total = _kept(of_block(slice(0, length)))
    for start in range(length, size, length):
        total = _kept(join(total, of_block(slice(start, start + length))))
    return total
