"""The compiled programs, which start a tile of runs, advance it and review it."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from onlinrel_jax.engine import lapack
from onlinrel_jax.engine.lanes import on_transposes, transpose
from onlinrel_jax.engine.review import review_tile
from onlinrel_jax.engine.step import Run, Setup, Tally, start, step

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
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


def start_tile(
    setup: Setup, root: Array, instances: Int[Array, " runs"], seeds: Array, *, horizon: int
) -> Run:
    return jax.vmap(partial(start, setup, horizon, root))(instances, seeds)


def advance_tile(
    setup: Setup, runs: Run, played: Int[Array, ""], stops: Int[Array, " stops"], *, runs_last: bool
) -> tuple[Run, Tally]:
    """Play on from round `played`, and return the tally at each of the `stops`.

    The rounds are arguments, so one compilation serves every horizon and every `record`.
    """
    # Either function is its own inverse.
    relayout = transpose if runs_last else lambda tree: tree

    def play_round(round: Array, runs: Run) -> Run:
        step_all = jax.vmap(lambda run: step(setup, run, round))
        return on_transposes(step_all, runs) if runs_last else step_all(runs)

    def play_between(runs: Run, span: tuple[Array, Array]) -> tuple[Run, Tally]:
        runs = lax.fori_loop(span[0] + 1, span[1] + 1, play_round, runs)
        return runs, relayout(runs.tally)

    starts = jnp.concatenate([played[None], stops[:-1]])
    runs, tallies = lax.scan(play_between, relayout(runs), (starts, stops))
    return relayout(runs), tallies


class Program(NamedTuple):
    start: Any
    advance: Any
    review: Any


@cache
def program_for(platform: str) -> Program:
    def jit(function: Callable[..., Any], *static: str) -> Any:
        if platform != "cpu":
            return jax.jit(function, static_argnames=static)
        if lapack.CAN_DEADLOCK:
            function = lapack.one_matrix_at_a_time(function)
        return jax.jit(function, static_argnames=static, compiler_options=_CPU_OPTIONS)

    return Program(jit(start_tile, "horizon"), jit(advance_tile, "runs_last"), jit(review_tile))
