"""The compiled programs, which start a tile of runs, advance it and review it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from onlinrel_jax.backend.blocks import block_body
from onlinrel_jax.backend.compiling import jitted
from onlinrel_jax.backend.loops import loop_body
from onlinrel_jax.core.environment import Round
from onlinrel_jax.core.policy import Problem
from onlinrel_jax.engine import keys, protocol
from onlinrel_jax.engine.packing import Packed
from onlinrel_jax.engine.step import Run, Setup, draw_instance, play_groups, readings, start, step
from onlinrel_jax.engine.symptoms import review_tile

Readings = list[dict[str, Any]]  # For each group and metric, an array [stop, run, policy].


def draw_instances(environment: Packed, root: Array, instances: Array, seeds: Array) -> Any:
    return jax.vmap(partial(draw_instance, environment, root))(instances, seeds)


def start_tile(setup: Setup, run_keys: Array, instances: Any, *, horizon: int) -> Run:
    return jax.vmap(partial(start, setup, horizon))(run_keys, instances)


def advance_tile(
    setup: Setup, runs: Run, played: Int[Array, ""], stops: Int[Array, " stops"], *, block: int = 0
) -> tuple[Run, Readings]:
    """Play on from round `played`. Return what has changed, and the readings at the `stops`.

    They rise, and any repeats of the last are only padding. The rounds are arguments, so one
    compilation serves every horizon and every `record`. With a `block`, the loop is a GPU's.
    """

    def whole(changing: Run) -> Run:
        return changing._replace(key=runs.key, instance=runs.instance)

    def step_all(round: Array, changing: Run) -> Run:
        return _changing(jax.vmap(lambda run: step(setup, run, round))(whole(changing)))

    def read(changing: Run) -> Readings:
        return jax.vmap(partial(readings, setup))(whole(changing))

    make_body = partial(block_body, length=block) if block else loop_body
    play, relayout = make_body(step_all, _changing(runs))

    def play_towards_stop(so_far: tuple) -> tuple:
        played, stop, changing, rows = so_far
        last = played + jnp.minimum(stops[stop] - played, block) if block else stops[stop]
        changing = play(played, last, changing)
        rows = jax.tree.map(
            partial(lax.dynamic_update_index_in_dim, index=stop, axis=0),
            rows,
            read(relayout(changing)),
        )
        return last, stop + (last == stops[stop]), changing, rows

    shapes = jax.eval_shape(read, _changing(runs))
    blank = jax.tree.map(lambda x: jnp.zeros((len(stops), *x.shape), x.dtype), shapes)
    first = played, jnp.int32(0), relayout(_changing(runs)), blank
    *_, changing, rows = lax.while_loop(lambda x: x[0] < stops[-1], play_towards_stop, first)
    return relayout(changing), rows


def _changing(runs: Run) -> Run:
    return runs._replace(key=None, instance=None)  # type: ignore[arg-type]


class Program(NamedTuple):
    draw_instances: Any
    start_tile: Any
    advance: Any
    review: Any

    def start(
        self, setup: Setup, root: Array, instances: Any, seeds: Any, *, planted: Any = None
    ) -> Run:
        def like(new: Any, drawn: Array) -> Array:
            return jax.device_put(new.astype(drawn.dtype), drawn.sharding)

        run_keys, drawn = self.draw_instances(setup.environment, root, instances, seeds)
        own = drawn if planted is None else jax.tree.map(like, planted, drawn)
        return self.start_tile(setup, run_keys, own)


def program_for(setup: Setup, horizon: int, tile: int, platform: str, block: int = 0) -> Program:
    about, on_cpu = (setup, jax.ShapeDtypeStruct((tile,), jnp.int32)), platform == "cpu"
    return Program(
        *_starters(setup, horizon, tile, on_cpu),
        jitted(advance_tile, about, in_tiles=on_cpu, block=block),
        jitted(review_tile, about, in_tiles=on_cpu, seldom=True),
    )


def shapes_of_tile(setup: Setup, horizon: int, tile: int, platform: str = "cpu") -> Run:
    """Those of a started tile, found without compiling or allocating."""
    draw, start = _starters(setup, horizon, tile, platform == "cpu")
    root, indices = jax.ShapeDtypeStruct((2,), jnp.uint32), jax.ShapeDtypeStruct((tile,), jnp.int32)
    return start.eval_shape(setup, *draw.eval_shape(setup.environment, root, indices, indices))


def _starters(setup: Setup, horizon: int, tile: int, on_cpu: bool) -> tuple[Any, Any]:
    indices = jax.ShapeDtypeStruct((tile,), jnp.int32)
    return (
        jitted(draw_instances, (setup.environment, indices), in_tiles=on_cpu),
        jitted(start_tile, (setup, indices), in_tiles=on_cpu, seldom=True, horizon=horizon),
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


def shapes_of(environment: Packed) -> tuple[Any, Round, Problem]:
    """Those of an instance, a round and a problem of one round, found without compiling."""
    return jitted(_some_round, environment).eval_shape(environment)


def _some_round(packed: Packed) -> tuple[Any, Round, Problem]:
    environment, key = packed.unpack(), keys.trial_key()
    instance = protocol.instance(environment, key, key)
    drawn = protocol.draw(environment, instance, jnp.int32(1), key)
    arms, dim = drawn.features.shape
    return instance, drawn, protocol.problem(environment, instance, dim, arms, horizon=1)
