"""Where everything is jitted, and not too much is kept.

A compiled simulation holds some 40 MB and 600 memory maps, and Linux ends a process at 65,530
maps. JAX frees them only with the jitted function, so each signature gets one of its own. It
never frees the traces of its own functions, about a megabyte a call, so now and then all go.
"""

import gc
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import jax
from jax import lax
from jax.extend.core import JaxprEqn

from onlinrel_jax.backend import callbacks, lapack
from onlinrel_jax.core.batching import ONCE
from onlinrel_jax.jaxprs.rewriting import Substitute, rewritten

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_parallel_codegen_split_count": 4,  # The default of 32 takes a third longer.
    "xla_cpu_copy_insertion_use_region_analysis": True,  # Fewer copies of a state in a loop.
    "xla_disable_hlo_passes": ",".join(
        [
            "cpu-parallel-task-assigner",  # Each core already has a tile of its own.
            "dot-library-passes",  # A library call costs more than a run's small products.
            "cse_barrier_expander",  # In JAX 0.10 it drops our barriers before kernels are fused.
            "small-while-loop-hoisting",  # The code generator that it calls cannot read a barrier.
        ]
    ),
}
_QUICKLY = {"xla_backend_optimization_level": 1}  # At 0, draws would differ in their last bit.
_MOST_SIZE = 240  # Some 20 simulations.
_FEWEST_KEPT = 10  # However large, one simulation's functions must not push each other out.
_TRACES_AN_ERA = 500

_traces = 0.0
_kept: OrderedDict[Hashable, tuple[Any, float]] = OrderedDict()  # The latest used comes last.
_lock = threading.RLock()


def count_a_trace(size: float = 1) -> None:
    global _traces
    with _lock:
        if (_traces := _traces + size) >= _TRACES_AN_ERA:
            _traces = 0
            forget_all()


def forget_all() -> None:
    with _lock:
        _kept.clear()
        jax.clear_caches()
        gc.collect()


def cached(key: Hashable, make: Callable[[], Any], size: float) -> Any:
    """`make()`, or what it gave for that key a short while ago."""
    with _lock:
        if key not in _kept:
            count_a_trace(min(size, 1))
            _kept[key] = make(), size
            while len(_kept) > _FEWEST_KEPT and sum(x[1] for x in _kept.values()) > _MOST_SIZE:
                _kept.popitem(last=False)
        _kept.move_to_end(key)
        return _kept[key][0]


def jitted(
    function: Callable[..., Any],
    name: Hashable,
    size: float = 1,
    in_tiles: bool = False,
    *,
    in_blocks: bool = False,
    seldom: bool = False,
) -> Any:
    """`jax.jit(function)`. The name stands for what it computes, and for its arguments' shapes.

    `in_tiles` says that it runs on every core of a CPU at once, `in_blocks` that it is a GPU's
    loop, and `seldom` that it is not worth the time that optimising takes.
    """
    substitutes: list[Substitute] = [callbacks.in_words]
    substitutes += [_barrier, lapack.eigh_of_nonzero] if in_tiles else []
    substitutes += [_no_barrier] if in_blocks else []
    substitutes += [lapack.one_matrix_at_a_time] if in_tiles and lapack.CAN_DEADLOCK else []
    options = _CPU_OPTIONS | (_QUICKLY if seldom else {}) if in_tiles else None

    def make() -> Any:
        return jax.jit(rewritten(function, *substitutes), compiler_options=options)

    return cached(("jitted", name, in_tiles, seldom), make, size)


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
