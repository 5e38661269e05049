"""Runs a vmapped function with the run axis last in memory, so that runs fill the SIMD lanes.

`vmap` puts the run axis first. A CPU then vectorises the last axis, which here has a length
such as 5, and most of each register stays empty. `on_transposes` reverses the axes of every
intermediate array instead. It changes where numbers lie and not what they are, so policies stay
written for one run. An operation with no rule below runs as it is, between two transposes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from jaxtyping import Array, PyTree

_ELEMENTWISE = frozenset(
    """abs add and bitcast_convert_type ceil clamp convert_element_type copy cos div eq erf
    erf_inv exp exp2 expm1 floor ge gt integer_pow is_finite le log log1p logistic lt max min mul
    ne neg not optimization_barrier or pow rem round rsqrt select_n shift_left
    shift_right_arithmetic shift_right_logical sign sin sqrt square stop_gradient sub tanh
    xor""".split()  # noqa: SIM905
)


def transpose(tree: PyTree) -> Any:
    """Reverse the axes of every array."""
    return jax.tree.map(lambda x: jnp.transpose(x) if jnp.ndim(x) > 1 else x, tree)


def on_transposes(function: Callable[..., PyTree], *arguments: PyTree) -> Any:
    """`transpose(function(*transpose(arguments)))`, computed without transposing anything."""
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape[::-1], x.dtype, weak_type=jax.typeof(x).weak_type),
        arguments,
    )
    jaxpr, result = jax.make_jaxpr(function, return_shape=True)(*shapes)
    return jax.tree.unflatten(
        jax.tree.structure(result), _evaluate(jaxpr, *jax.tree.leaves(arguments))
    )


def _evaluate(closed: ClosedJaxpr, *arguments: Array) -> list[Array]:
    jaxpr = closed.jaxpr
    values = dict(zip(jaxpr.constvars, transpose(list(closed.consts)), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(variable: Any) -> Array:
        return transpose(variable.val) if isinstance(variable, Literal) else values[variable]

    for equation in jaxpr.eqns:
        outputs = _rule_for(equation)(equation, *map(read, equation.invars))
        outputs = outputs if equation.primitive.multiple_results else [outputs]
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _rule_for(equation: JaxprEqn) -> Callable[..., Any]:
    name, params = equation.primitive.name, equation.params
    if name == "bitcast_convert_type" and _rank(equation.invars[0]) != _rank(equation.outvars[0]):
        return _between_transposes
    if params.get("branches_platforms") is not None:
        return _between_transposes
    return _bind if name in _ELEMENTWISE else _RULES.get(name, _between_transposes)


def _rank(variable: Any) -> int:
    return len(variable.aval.shape)


def _bind(equation: JaxprEqn, *operands: Array, **changed: Any) -> Any:
    return equation.primitive.bind(*operands, **(equation.params | changed))


def _between_transposes(equation: JaxprEqn, *operands: Array) -> Any:
    return transpose(_bind(equation, *transpose(operands)))


def _mirrored(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    return tuple(rank - 1 - axis for axis in reversed(axes))


def _broadcast(equation: JaxprEqn, x: Array) -> Array:
    shape, kept = equation.params["shape"], equation.params["broadcast_dimensions"]
    return lax.broadcast_in_dim(x, shape[::-1], _mirrored(kept, len(shape)))


def _slice(equation: JaxprEqn, x: Array) -> Array:
    limits = (equation.params[name] for name in ("start_indices", "limit_indices", "strides"))
    return lax.slice(x, *(limit and limit[::-1] for limit in limits))


def _dynamic_slice(equation: JaxprEqn, x: Array, *starts: Array) -> Array:
    return _bind(equation, x, *starts[::-1], slice_sizes=equation.params["slice_sizes"][::-1])


def _scatter(equation: JaxprEqn, x: Array, indices: Array, new: Array) -> Array:
    """`vmap` turns an update of a slice into a scatter, even at a shared index. Turn it back."""
    clips = equation.params["mode"] == lax.GatherScatterMode.CLIP
    axes = equation.params["dimension_numbers"]
    if not (clips and indices.ndim == 1 and new.ndim == x.ndim and not axes.operand_batching_dims):
        return _between_transposes(equation, x, indices, new)
    starts = dict(zip(axes.scatter_dims_to_operand_dims, indices, strict=True))
    corner = [starts.get(axis, jnp.zeros((), indices.dtype)) for axis in reversed(range(x.ndim))]
    return lax.dynamic_update_slice(x, new, corner, allow_negative_indices=False)


def _reduce(equation: JaxprEqn, x: Array) -> Array:
    # The barrier keeps XLA from redoing the reduction in each kernel that reads it.
    axes = _mirrored(equation.params["axes"], x.ndim)
    return lax.optimization_barrier(_bind(equation, x, axes=axes))


def _dot(equation: JaxprEqn, left: Array, right: Array) -> Array:
    """A product as a multiply and a sum, on axes in the order batch, left, right, contracted."""
    contracted, batch = equation.params["dimension_numbers"]
    result: Any = equation.outvars[0].aval
    rank = result.ndim + len(contracted[0])
    factors, free_start = [], len(batch[0])
    for x, own_batch, own_contracted in zip((left, right), batch, contracted, strict=True):
        free = [axis for axis in range(x.ndim) if axis not in (*own_batch, *own_contracted)]
        places = [
            *range(len(own_batch)),
            *range(free_start, free_start + len(free)),
            *range(result.ndim, rank),
        ]
        free_start += len(free)
        x = lax.transpose(x, _mirrored([*own_batch, *free, *own_contracted], x.ndim))
        missing = [axis for axis in range(rank) if axis not in places]
        factors.append(lax.expand_dims(x.astype(result.dtype), _mirrored(missing, rank)))
    total = (factors[0] * factors[1]).sum(tuple(range(len(contracted[0]))), dtype=result.dtype)
    return lax.optimization_barrier(total)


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


def _inlined(parameter: str) -> Callable[..., list[Array]]:
    return lambda equation, *operands: _evaluate(equation.params[parameter], *operands)


_RULES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": lambda eqn, x, new, *starts: _bind(eqn, x, new, *starts[::-1]),
    "scatter": _scatter,
    "squeeze": lambda eqn, x: lax.squeeze(x, _mirrored(eqn.params["dimensions"], x.ndim)),
    "transpose": lambda eqn, x: lax.transpose(x, _mirrored(eqn.params["permutation"], x.ndim)),
    "concatenate": lambda eqn, *xs: lax.concatenate(xs, xs[0].ndim - 1 - eqn.params["dimension"]),
    "stack": lambda eqn, *xs: _bind(eqn, *xs, axis=xs[0].ndim - eqn.params["axis"]),
    **dict.fromkeys(["reduce_sum", "reduce_max", "reduce_min", "reduce_and", "reduce_or"], _reduce),
    **dict.fromkeys(["reduce_prod", "argmax", "argmin"], _reduce),
    "dot_general": _dot,
    "cond": _cond,
    "while": _while,
    "jit": _inlined("jaxpr"),
    "custom_jvp_call": _inlined("call_jaxpr"),
    "custom_vjp_call": _inlined("call_jaxpr"),
    "custom_vmap_call": _inlined("call"),
}
