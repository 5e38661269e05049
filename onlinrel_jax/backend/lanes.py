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
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal
from jaxtyping import Array, PyTree

from onlinrel_jax.engine.jaxprs import equations

_ELEMENTWISE = frozenset(
    """abs add and ceil clamp convert_element_type copy cos div eq erf
    erf_inv exp exp2 expm1 floor ge gt integer_pow is_finite le log log1p logistic lt max min mul
    name ne neg not optimization_barrier or pow rem round rsqrt select_n shift_left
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
    if _has_references(jaxpr.jaxpr):
        return transpose(function(*transpose(arguments)))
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
    """A rule is used only if it knows every parameter that is set."""
    rule, known = _RULES.get(equation.primitive.name, (_between_transposes, ""))
    given = {name for name, value in equation.params.items() if value is not None}
    return rule if given <= set(known.split()) else _between_transposes


def _has_references(jaxpr: Jaxpr) -> bool:
    """A mutable array cannot be transposed."""
    variables = (x for equation in equations(jaxpr) for x in (*equation.invars, *equation.outvars))
    return any(isinstance(x.aval, jax.ref.AbstractRef) for x in variables)


def _bind(equation: JaxprEqn, *operands: Array, **changed: Any) -> Any:
    return equation.primitive.bind(*operands, **(equation.params | changed))


def _between_transposes(equation: JaxprEqn, *operands: Array) -> Any:
    return transpose(_bind(equation, *transpose(operands)))


def _mirrored(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    return tuple(rank - 1 - axis for axis in reversed(axes))


def _bitcast(equation: JaxprEqn, x: Array) -> Array:
    result: Any = equation.outvars[0].aval
    return (_bind if result.ndim == x.ndim else _between_transposes)(equation, x)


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
    precise = equation.params["precision"] in (None, (lax.Precision.HIGHEST,) * 2)
    if not (precise and left.dtype == right.dtype == result.dtype and result.dtype.itemsize != 2):
        return _between_transposes(equation, left, right)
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
        factors.append(lax.expand_dims(x, _mirrored(missing, rank)))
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


def _squeeze(equation: JaxprEqn, x: Array) -> Array:
    return lax.squeeze(x, _mirrored(equation.params["dimensions"], x.ndim))


def _permute(equation: JaxprEqn, x: Array) -> Array:
    return lax.transpose(x, _mirrored(equation.params["permutation"], x.ndim))


def _along(parameter: str, new_axes: int = 0) -> Callable[..., Any]:
    """The rule for an operation on one axis."""

    def rule(equation: JaxprEqn, *xs: Array) -> Any:
        (axis,) = _mirrored([equation.params[parameter]], xs[0].ndim + new_axes)
        return _bind(equation, *xs, **{parameter: axis})

    return rule


_REDUCTIONS = [f"reduce_{name}" for name in ("sum", "prod", "max", "min", "and", "or")]
_OF_JIT = """jaxpr name inline keep_unused donated_invars ctx_mesh compiler_options_kvs
    in_shardings out_shardings in_layouts out_layouts"""

# Each operation's rule, and the parameters that it reads or that layout cannot affect.
_RULES: dict[str, tuple[Callable[..., Any], str]] = {
    **dict.fromkeys(_ELEMENTWISE, (_bind, "accuracy name new_dtype rounding_method weak_type y")),
    **dict.fromkeys([*_REDUCTIONS, "argmax", "argmin"], (_reduce, "axes index_dtype")),
    "bitcast_convert_type": (_bitcast, "new_dtype"),
    "broadcast_in_dim": (_broadcast, "shape broadcast_dimensions"),
    "slice": (_slice, "start_indices limit_indices strides"),
    "dynamic_slice": (_dynamic_slice, "slice_sizes"),
    "dynamic_update_slice": (lambda eqn, x, new, *starts: _bind(eqn, x, new, *starts[::-1]), ""),
    "scatter": (_scatter, "dimension_numbers mode indices_are_sorted unique_indices update_consts"),
    "squeeze": (_squeeze, "dimensions"),
    "transpose": (_permute, "permutation"),
    "concatenate": (_along("dimension"), "dimension"),
    "stack": (_along("axis", new_axes=1), "axis"),
    "unstack": (_along("axis"), "axis"),
    "dot_general": (_dot, "dimension_numbers precision preferred_element_type"),
    "cond": (_cond, "branches"),
    "while": (_while, "cond_jaxpr cond_nconsts body_jaxpr body_nconsts"),
    "jit": (_inlined("jaxpr"), _OF_JIT),
    "custom_jvp_call": (
        _inlined("call_jaxpr"),
        "call_jaxpr jvp_jaxpr_fun num_consts symbolic_zeros",
    ),
    "custom_vjp_call": (
        _inlined("call_jaxpr"),
        "call_jaxpr fwd_jaxpr_thunk bwd num_consts out_trees symbolic_zeros",
    ),
    "custom_vmap_call": (_inlined("call"), "call rule in_tree out_tree"),
}
