"""Runs a vmapped function with the run axis last in memory, so that runs fill the SIMD lanes.

`vmap` puts the run axis first. A CPU then vectorises the last axis, which here has a length
such as 5, and most of each register stays empty. These rules reverse the axes of every
intermediate array instead. They change where numbers lie and not what they are, so policies stay
written for one run. An operation with no rule runs as it is, between two transposes.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, JaxprEqn
from jaxtyping import Array, PyTree

from onlinrel_jax.backend import sums
from onlinrel_jax.backend.lookups import Untransposed
from onlinrel_jax.jaxprs.graph import Graph, Node, bind, equations, evaluate

_MOST_READERS = 8  # XLA stores a reshaped array that many slices read, so those are sliced first.
_MOST_TERMS = 1024  # A longer sum would take too long to compile, written out.
_LARGEST_SHARED_FACTOR = 256  # Beyond this, a matrix that all runs share is best left to XLA.
_ELEMENTWISE = frozenset(
    """abs add and ceil clamp convert_element_type copy cos div eq erf
    erf_inv exp exp2 expm1 floor ge gt integer_pow is_finite le log log1p logistic lt max min mul
    name ne neg not optimization_barrier or population_count pow rem round rsqrt select_n
    shift_left shift_right_arithmetic shift_right_logical sign sin sqrt square stop_gradient
    sub tanh xor""".split()  # noqa: SIM905
)


def transpose(tree: PyTree) -> Any:
    """Reverse the axes of every array."""

    def reverse(x: Any) -> Any:
        if isinstance(x, Untransposed):
            return x.array
        return jnp.transpose(x) if jnp.ndim(x) > 1 else x

    return jax.tree.map(reverse, tree)


def rules_for(graph: Graph) -> Callable[..., Any]:
    """What computes any of its nodes on transposed operands."""
    terms = sums.fused_products(graph)

    def apply(node: Node, *operands: Array) -> Any:
        rule = _rule_for(node.equation)
        if rule is not _while and any(isinstance(x, Untransposed) for x in operands):
            return lax.optimization_barrier(_between_transposes(node.equation, *operands))
        if rule is _dot:
            return _dot(node, operands[0], operands[1], node.outputs[0] in terms)
        if rule is _reduce:
            return _reduce(node.equation, operands[0], terms.get(node.inputs[0], 1))
        return rule(node.equation, *operands)

    return apply


def has_references(program: ClosedJaxpr) -> bool:
    """A mutable array cannot be transposed."""
    variables = (x for own in equations(program.jaxpr) for x in (*own.invars, *own.outvars))
    return any(isinstance(x.aval, jax.ref.AbstractRef) for x in variables)


def _evaluate(program: ClosedJaxpr, *arguments: Array) -> list[Array]:
    graph = Graph(program)
    values = transpose(graph.constants) | dict(zip(graph.inputs, arguments, strict=True))
    values = evaluate(graph.nodes, values, rules_for(graph))
    return [values[variable] for variable in graph.outputs]


def _rule_for(equation: JaxprEqn) -> Callable[..., Any]:
    """A rule is used only if it knows every parameter that is set."""
    rule, known = _RULES.get(equation.primitive.name, (_between_transposes, ""))
    given = {name for name, value in equation.params.items() if value is not None}
    return rule if given <= set(known.split()) else _between_transposes


def _between_transposes(equation: JaxprEqn, *operands: Array) -> Any:
    return transpose(bind(equation, *transpose(operands)))


def _mirrored(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    return tuple(rank - 1 - axis for axis in reversed(axes))


def _bitcast(equation: JaxprEqn, x: Array) -> Array:
    result: Any = equation.outvars[0].aval
    return (bind if result.ndim == x.ndim else _between_transposes)(equation, x)


def _broadcast(equation: JaxprEqn, x: Array) -> Array:
    shape, kept = equation.params["shape"], equation.params["broadcast_dimensions"]
    return lax.broadcast_in_dim(x, shape[::-1], _mirrored(kept, len(shape)))


def _slice(equation: JaxprEqn, x: Array) -> Array:
    limits = (equation.params[name] for name in ("start_indices", "limit_indices", "strides"))
    return lax.slice(x, *(limit and limit[::-1] for limit in limits))


def _dynamic_slice(equation: JaxprEqn, x: Array, *starts: Array) -> Array:
    return bind(equation, x, *starts[::-1], slice_sizes=equation.params["slice_sizes"][::-1])


def _scatter(equation: JaxprEqn, x: Array, indices: Array, new: Array) -> Array:
    """`vmap` turns an update of a slice into a scatter, even at a shared index. Turn it back."""
    clips = equation.params["mode"] == lax.GatherScatterMode.CLIP
    axes = equation.params["dimension_numbers"]
    if not (clips and indices.ndim == 1 and new.ndim == x.ndim and not axes.operand_batching_dims):
        return _between_transposes(equation, x, indices, new)
    starts = dict(zip(axes.scatter_dims_to_operand_dims, indices, strict=True))
    corner = [starts.get(axis, jnp.zeros((), indices.dtype)) for axis in reversed(range(x.ndim))]
    return lax.dynamic_update_slice(x, new, corner, allow_negative_indices=False)


def _gather(equation: JaxprEqn, x: Array, indices: Array) -> Array:
    """The axis that lists an index's coordinates must stay last."""
    own, result = equation.params["dimension_numbers"], equation.outvars[0].aval
    axes = lax.GatherDimensionNumbers(
        _mirrored(own.offset_dims, getattr(result, "ndim", 0)),
        _mirrored(own.collapsed_slice_dims, x.ndim),
        _mirrored(own.start_index_map, x.ndim)[::-1],
        _mirrored(own.operand_batching_dims, x.ndim),
        _mirrored(own.start_indices_batching_dims, indices.ndim - 1),
    )
    changed = {"slice_sizes": equation.params["slice_sizes"][::-1], "indices_are_sorted": False}
    gathered = bind(equation, x, jnp.moveaxis(indices, 0, -1), dimension_numbers=axes, **changed)
    return lax.optimization_barrier(gathered)  # A kernel that holds a gather is not vectorised.


def _reduce(equation: JaxprEqn, x: Array, terms: int) -> Array:
    axes = _mirrored(equation.params["axes"], x.ndim)
    return sums.reduced(x, axes, equation.primitive.name, terms)


def _first_extreme(equation: JaxprEqn, x: Array) -> Array:
    (axis,) = _mirrored(equation.params["axes"], x.ndim)
    return sums.first_extreme(x, axis, equation.primitive.name, equation.params["index_dtype"])


def _dot(node: Node, left: Array, right: Array, fused: bool) -> Array:
    """A product as a multiply and a sum, on axes in the order batch, left, right, contracted."""
    equation, (terms, *rows) = node.equation, sums.dot_sizes(node)
    contracted, batch = equation.params["dimension_numbers"]
    if (
        not 0 < terms <= _MOST_TERMS
        or sums.is_large(node)
        or (not batch[0] and terms * min(rows) > _LARGEST_SHARED_FACTOR)
    ):
        return _between_transposes(equation, left, right)
    result: Any = equation.outvars[0].aval
    precise = equation.params["precision"] in (None, (lax.Precision.HIGHEST,) * 2)
    alike = left.dtype == right.dtype == result.dtype != bool
    if not (precise and alike and result.dtype.itemsize != 2):
        return _between_transposes(equation, left, right)
    rank, summed = result.ndim + len(contracted[0]), len(contracted[0])
    factors, free_start = [], len(batch[0])
    for x, own_batch, own_contracted in zip((left, right), batch, contracted, strict=True):
        free = [axis for axis in range(x.ndim) if axis not in (*own_batch, *own_contracted)]
        places = [*range(len(own_batch)), *range(free_start, free_start + len(free))]
        free_start += len(free)
        missing = _mirrored(
            [axis for axis in range(result.ndim) if axis not in places], rank - summed
        )
        order = _mirrored([*own_batch, *free, *own_contracted], x.ndim)
        factors.append(_terms(x, order, summed, missing))
    return sums.sum_of_products(factors[0], factors[1], fused=fused)


def _terms(x: Array, order: Sequence[int], summed: int, missing: Sequence[int]) -> list[Array]:
    """The slices along the first `summed` axes of that `order`, with the `missing` axes added."""
    sizes = [x.shape[axis] for axis in order]
    shape = np.expand_dims(np.broadcast_to(0, sizes[summed:]), tuple(missing)).shape
    if summed != 1 or sizes[0] <= _MOST_READERS:
        return list(lax.transpose(x, order).reshape(math.prod(sizes[:summed]), *shape))
    slices = (lax.slice_in_dim(x, at, at + 1, axis=order[0]) for at in range(sizes[0]))
    return [lax.reshape(own, shape, order) for own in slices]


def _cond(equation: JaxprEqn, index: Array, *operands: Array) -> list[Array]:
    branches = [partial(_evaluate, branch) for branch in equation.params["branches"]]
    return lax.switch(index, branches, *operands)


def _while(equation: JaxprEqn, *operands: Array) -> list[Array]:
    params = equation.params
    body_start = params["cond_nconsts"]
    carry_start = body_start + params["body_nconsts"]
    if params["cond_jaxpr"].out_avals[0].shape:  # Runs that leave the loop at different times.
        return _between_transposes(equation, *operands)
    return lax.while_loop(
        lambda carry: _evaluate(params["cond_jaxpr"], *operands[:body_start], *carry)[0],
        lambda carry: _evaluate(params["body_jaxpr"], *operands[body_start:carry_start], *carry),
        list(operands[carry_start:]),
    )


def _scan(equation: JaxprEqn, *operands: Array) -> Any:
    """One that only repeats a step, as `fori_loop` of a known length does, is a loop like any."""
    body, carried = equation.params["jaxpr"], len(equation.outvars)
    shapes = [x.aval.shape for x in (*equation.invars, *equation.outvars)]  # type: ignore[attr-defined]
    if (
        shapes != [x.shape for x in (*body.in_avals, *body.out_avals)]
        or equation.params["unroll"] != 1
    ):
        return _between_transposes(equation, *operands)
    steady, carry = operands[: len(operands) - carried], list(operands[len(operands) - carried :])
    return lax.while_loop(
        lambda loop: loop[0] < equation.params["length"],
        lambda loop: (loop[0] + 1, _evaluate(body, *steady, *loop[1])),
        (np.int32(0), carry),
    )[1]


def _squeeze(equation: JaxprEqn, x: Array) -> Array:
    return lax.squeeze(x, _mirrored(equation.params["dimensions"], x.ndim))


def _permute(equation: JaxprEqn, x: Array) -> Array:
    return lax.transpose(x, _mirrored(equation.params["permutation"], x.ndim))


def _along(parameter: str, new_axes: int = 0) -> Callable[..., Any]:
    """The rule for an operation on one axis."""

    def rule(equation: JaxprEqn, *xs: Array) -> Any:
        (axis,) = _mirrored([equation.params[parameter]], xs[0].ndim + new_axes)
        return bind(equation, *xs, **{parameter: axis})

    return rule


# Each operation's rule, and the parameters that it reads or that layout cannot affect.
_RULES: dict[str, tuple[Callable[..., Any], str]] = {
    **dict.fromkeys(_ELEMENTWISE, (bind, "accuracy name new_dtype rounding_method weak_type y")),
    **dict.fromkeys(sums.REDUCERS, (_reduce, "axes")),
    **dict.fromkeys(["argmax", "argmin"], (_first_extreme, "axes index_dtype")),
    "gather": (
        _gather,
        "dimension_numbers slice_sizes mode fill_value indices_are_sorted unique_indices",
    ),
    "bitcast_convert_type": (_bitcast, "new_dtype"),
    "broadcast_in_dim": (_broadcast, "shape broadcast_dimensions"),
    "slice": (_slice, "start_indices limit_indices strides"),
    "dynamic_slice": (_dynamic_slice, "slice_sizes"),
    "dynamic_update_slice": (lambda eqn, x, new, *starts: bind(eqn, x, new, *starts[::-1]), ""),
    "scatter": (_scatter, "dimension_numbers mode indices_are_sorted unique_indices update_consts"),
    "squeeze": (_squeeze, "dimensions"),
    "transpose": (_permute, "permutation"),
    "concatenate": (_along("dimension"), "dimension"),
    "stack": (_along("axis", new_axes=1), "axis"),
    "unstack": (_along("axis"), "axis"),
    "dot_general": (_dot, "dimension_numbers precision preferred_element_type"),
    "cond": (_cond, "branches"),
    "scan": (_scan, "jaxpr length reverse unroll num_consts num_carry linear ft_in ft_out"),
    "while": (_while, "cond_jaxpr cond_nconsts body_jaxpr body_nconsts"),
}
