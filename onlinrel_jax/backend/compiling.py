"""Where everything is jitted, so that no program is stale and not too many are kept.

JAX remembers how it traced a function, such as the body of a loop, and never looks again at the
globals that it read. So users' code is traced under its hash (see fingerprint.py), which JAX
takes as part of the key of those caches.

A compiled simulation holds some 40 MB and 600 memory maps, and Linux ends a process at 65,530
maps. JAX frees them only with the jitted function, so each signature gets one of its own. It
never frees the traces of its own functions, about a megabyte a call, so now and then all go.
"""

import gc
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn

from onlinrel_jax.backend import callbacks, lapack
from onlinrel_jax.core.batching import ONCE
from onlinrel_jax.engine.jaxprs import Substitute, rewritten
from onlinrel_jax.engine.packing import Packed, signature

_context = jax.make_user_context("")

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_parallel_codegen_split_count": 4,  # The default of 32 takes a third longer.
    "xla_cpu_copy_insertion_use_region_analysis": True,  # Fewer copies of a state in a loop.
    "xla_disable_hlo_passes": ",".join(
        [
            "cpu-parallel-task-assigner",  # Each core already has a tile of its own.
            "dot-library-passes",  # A library call costs twenty times our small sums.
            "tree_reduction_rewriter",  # It splits a sum over a tile into several kernels.
            "cse_barrier_expander",  # In JAX 0.10 it drops our barriers before kernels are fused.
            "small-while-loop-hoisting",  # The code generator that it calls cannot read a barrier.
        ]
    ),
}
_QUICKLY = {"xla_backend_optimization_level": 1}  # At 0, draws would differ in their last bit.
# A function's size is the number of components in it, or 1. This is some 20 simulations.
_MOST_SIZE = 240
_FEWEST_FUNCTIONS = 10  # However large, one simulation's functions must not push each other out.

_TRACES_AN_ERA = 500

_traces = 0
_kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()  # The latest used comes last.
_lock = threading.RLock()


def traced_as(code: str) -> Callable[[], Any]:
    """What makes the context for a new trace. Traces of one code and one era share JAX's caches."""
    global _traces
    with _lock:
        _traces += 1
        if _traces % _TRACES_AN_ERA == 0:
            forget_all()
        return partial(_context, (code, _traces // _TRACES_AN_ERA))


def forget_all() -> None:
    with _lock:
        _kept.clear()
        jax.clear_caches()
        gc.collect()


def jitted(
    function: Callable[..., Any],
    about: Any,
    *,
    in_tiles: bool = False,
    seldom: bool = False,
    **static: Any,
) -> Any:
    """`jax.jit(partial(function, **static))`, for arguments whose shapes follow from `about`.

    `about` is a pytree that holds the hashed components which the function is given.
    `in_tiles` says that it runs on every core of a CPU at once, and `seldom` that it is not worth
    the time that optimising takes.
    """
    key = function, signature(about), jnp.result_type(float), in_tiles, seldom, *static.items()
    with _lock:
        if key not in _kept:
            nodes = jax.tree.leaves(about, is_leaf=lambda x: isinstance(x, Packed))
            codes = [node.code for node in nodes if isinstance(node, Packed)]
            size = 1 if seldom else len(codes)
            _kept[key] = _jit(function, "".join(codes), in_tiles, seldom, static), size
        _kept.move_to_end(key)
        while len(_kept) > _FEWEST_FUNCTIONS and sum(x[1] for x in _kept.values()) > _MOST_SIZE:
            _kept.popitem(last=False)
        return _kept[key][0]


def _jit(
    function: Callable[..., Any], code: str, in_tiles: bool, seldom: bool, static: dict[str, Any]
) -> Any:
    substitutes: list[Substitute] = [callbacks.in_words]
    substitutes += [_barrier, lapack.eigh_of_nonzero] if in_tiles else []
    substitutes += [_no_barrier] if static.get("block") else []
    if in_tiles and lapack.CAN_DEADLOCK:
        substitutes.append(lapack.one_matrix_at_a_time)
    body = rewritten(function, *substitutes)

    context = traced_as(code)

    def traced(*arguments: Any) -> Any:
        with context():
            return body(*arguments, **static)

    traced.__name__ = function.__name__  # For profiles and JAX's logs.
    options = _CPU_OPTIONS | (_QUICKLY if seldom else {})
    return jax.jit(traced, compiler_options=options if in_tiles else None)


def _barrier(equation: JaxprEqn) -> JaxprEqn | None:
    """What `computed_once` means to XLA.

    Without it, XLA repeats a random draw in every kernel that reads it, and for every policy. It
    also turns the division by a norm into an rsqrt, which costs a seventh of a CPU's round.
    """
    if (equation.primitive.name, equation.params.get("name")) != ("name", ONCE):
        return None
    return equation.replace(primitive=lax.optimization_barrier_p, params={})


def _no_barrier(equation: JaxprEqn) -> Callable[..., Any] | None:
    """For a GPU, XLA weighs repeated work against memory itself, and a barrier costs a kernel."""
    return (
        (lambda *operands: operands) if equation.primitive.name == "optimization_barrier" else None
    )
