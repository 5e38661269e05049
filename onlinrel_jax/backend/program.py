"""The compiled programs, which start a tile of runs, advance it and review it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from onlinrel_jax.backend.compiling import jitted
from onlinrel_jax.backend.lanes import on_transposes, transpose
from onlinrel_jax.core.environment import Round
from onlinrel_jax.engine import protocol
from onlinrel_jax.engine.packing import Packed
from onlinrel_jax.engine.step import Run, Setup, play_groups, readings, start, step
from onlinrel_jax.engine.symptoms import review_tile

Readings = list[dict[str, Any]]  # For each group and metric, an array [stop, run, policy].


def start_tile(
    setup: Setup, root: Array, instances: Int[Array, " runs"], seeds: Array, *, horizon: int
) -> Run:
    return jax.vmap(partial(start, setup, horizon, root))(instances, seeds)


def advance_tile(
    setup: Setup, runs: Run, played: Int[Array, ""], stops: Int[Array, " stops"], *, runs_last: bool
) -> tuple[Run, Readings]:
    """Play on from round `played`, and return what the metrics read at each of the `stops`.

    The rounds are arguments, so one compilation serves every horizon and every `record`.
    """
    # Either function is its own inverse.
    relayout = transpose if runs_last else lambda tree: tree

    def play_round(round: Array, runs: Run) -> Run:
        step_all = jax.vmap(lambda run: step(setup, run, round))
        return on_transposes(step_all, runs) if runs_last else step_all(runs)

    def play_between(runs: Run, span: tuple[Array, Array]) -> tuple[Run, Readings]:
        runs = lax.fori_loop(span[0] + 1, span[1] + 1, play_round, runs)
        return runs, jax.vmap(partial(readings, setup))(relayout(runs))

    starts = jnp.concatenate([played[None], stops[:-1]])
    runs, read = lax.scan(play_between, relayout(runs), (starts, stops))
    return relayout(runs), read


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


def fault_messages(setup: Setup, runs: Run) -> list[list[str]]:
    """For each policy, the messages that `Run.fault` numbers."""
    one_run = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), runs)
    played = jitted(play_groups, (setup, one_run)).eval_shape(setup, one_run, jnp.int32(1))
    return [
        list(faults)
        for group, (_, _, faults) in zip(setup.groups, played, strict=True)
        for _ in range(group.count)
    ]


def shapes_of(environment: Packed) -> tuple[Any, Round]:
    """Those of an instance and of a round, found without compiling."""
    return jitted(_some_round, environment).eval_shape(environment)


def _some_round(packed: Packed) -> tuple[Any, Round]:
    environment, key = packed.unpack(), jax.random.key(0, impl="threefry2x32")
    instance = protocol.instance(environment, key, key)
    return instance, protocol.draw(environment, instance, jnp.int32(1), key)
