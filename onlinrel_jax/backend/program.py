"""The compiled programs, which start a tile of runs, advance it and review it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from onlinrel_jax.backend.compiling import jitted
from onlinrel_jax.backend.lanes import on_transposes, transpose
from onlinrel_jax.engine.step import Run, Setup, Tally, start, step
from onlinrel_jax.engine.symptoms import review_tile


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


def program_for(setup: Setup, horizon: int, tile: int, runs_last: bool, platform: str) -> Program:
    about, on_cpu = (setup, jax.ShapeDtypeStruct((tile,), jnp.int32)), platform == "cpu"
    return Program(
        jitted(start_tile, about, in_tiles=on_cpu, horizon=horizon),
        jitted(advance_tile, about, in_tiles=on_cpu, runs_last=runs_last),
        jitted(review_tile, about, in_tiles=on_cpu),
    )
