"""Short sums, written out. On a GPU, XLA would give each a kernel of its own."""

import functools
from typing import Any

from jax import lax
from jaxtyping import Array

from onlinrel_jax.jaxprs.graph import Node, as_traced, bind

_LONGEST = 16


def written_out(node: Node, *operands: Array) -> Any:
    """`as_traced`, with a term for each slice of a short sum or product of matrices."""
    parameters = node.equation.params
    summed: Any = parameters["dimension_numbers"][0] if node.name == "dot_general" else [()]
    summed = [parameters["axes"]] if node.name == "reduce_sum" else summed
    length = operands[0].shape[summed[0][0]] if len(summed[0]) == 1 else 0
    # Flags cannot be added, and 16-bit floats would be rounded at each term.
    if not 0 < length <= _LONGEST or operands[0].dtype.itemsize < 4:
        return as_traced(node, *operands)

    def term(at: int) -> Array:
        pairs = zip(operands, summed, strict=True)
        return bind(node.equation, *(lax.index_in_dim(x, at, axis) for x, (axis,) in pairs))

    return functools.reduce(lax.add, map(term, range(length)))
