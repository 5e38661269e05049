"""Decides how runs are cut into tiles and spread over devices, and refuses what cannot fit."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from onlinrel_jax.backend.blocks import LONGEST_BLOCK, block_length
from onlinrel_jax.backend.devices import room_for_each
from onlinrel_jax.backend.limits import free_memory
from onlinrel_jax.backend.native.backend import Native
from onlinrel_jax.backend.native.gpu import NativeOnGpu
from onlinrel_jax.backend.native.machine import this_processor
from onlinrel_jax.backend.protocol import Backend
from onlinrel_jax.backend.xla import Xla
from onlinrel_jax.core.batching import MANY_NUMBERS
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.runtime.backends import BackendChoice
from onlinrel_jax.runtime.lineup import Lineup
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.vetting.stages import World

STOPS_PER_CALL = 64
_STOPS_OF_A_HISTORY, _SMALL_READING_BYTES = (256, 1024), 128

_CPU_TILES = (64, 128)  # From what vectorises well, to where a kernel's start hardly counts.
_CPU_CACHE_BYTES = 2**19
_LARGE_RUN_BYTES = 10**5  # Such runs are not vectorised across, so a few make a tile.
_LARGEST_GPU_TILE = 2**17
_COPIES = 4  # Old and new states, and temporaries, as a multiple of the state and the features.

# Rough costs on a core, which decide only whether work is better than a compilation.
_SECONDS_A_ROUND, _SECONDS_A_NUMBER, _SECONDS_A_PRODUCT = 5e-8, 2e-9, 1e-10
_BRIEF = 0.25
_MOST_PADDING = 16


@dataclass(frozen=True)
class Plan:
    workers: list[Any]  # A device for each host thread.
    tile: int
    working_bytes: int  # On the host.
    state_bytes: int  # Of one run, for all policies.
    choice: BackendChoice
    stops: int  # How many rounds one call can record.

    @property
    def platform(self) -> str:
        return self.workers[0].platform

    @property
    def on_gpu(self) -> bool:
        return self.platform != "cpu"

    def backend(self, recorded: np.ndarray) -> Backend:
        if self.choice.is_native:
            return (NativeOnGpu if self.on_gpu else Native)(self.tile)
        return Xla(self.tile, self.platform == "cpu", block_length(recorded) if self.on_gpu else 0)


def seconds_a_round(world: World, policies: int) -> float:
    arms, dim = world.drawn.features.shape
    products = policies * (arms + 20) * dim**2
    return _SECONDS_A_ROUND + _SECONDS_A_NUMBER * arms * dim + _SECONDS_A_PRODUCT * products


def make_plan(
    lineup: Lineup,
    horizon: int,
    runs: int,
    workers: list[Any],
    tile: int | None,
    choice: BackendChoice,
    every_round: bool = False,
) -> Plan:
    world, on_cpu = lineup.world, workers[0].platform == "cpu"
    (arms, dim), feature_bytes = world.drawn.features.shape, _bytes(world.drawn.features)
    players = [[x.stages.seat.results] * len(x.rows) for x in lineup.groups]
    one_run, policies = (world.enter.results, players), len(lineup.rows)
    hot_bytes = max(*map(_bytes, players), 2 * feature_bytes)
    run_bytes = _COPIES * (_bytes(one_run) + (1 + policies) * feature_bytes)
    reading_bytes = _bytes([x.metrics for group in players for x in group])
    # A call costs as much as some hundred cheap rounds.
    is_dense = on_cpu and every_round and reading_bytes <= _SMALL_READING_BYTES * policies
    stops = _STOPS_OF_A_HISTORY[horizon > 512] if is_dense else STOPS_PER_CALL
    run_bytes += stops * reading_bytes
    run_bytes += 0 if on_cpu else _COPIES * LONGEST_BLOCK * feature_bytes
    room = room_for_each(workers)

    if tile is None and choice.is_native and on_cpu:
        # One compilation serves any tile, so the runs are shared out evenly, in whole vectors.
        lanes = this_processor().lanes
        waves = -(-runs // (len(workers) * _CPU_TILES[1]))
        even = -(-runs // (len(workers) * waves * lanes))
        tile = lanes * max(1, min(even, room // 2 // (run_bytes * lanes)))
    elif tile is None:
        sizes = [math.prod(x.shape) for x in jax.tree.leaves(players)]
        is_large = hot_bytes >= _LARGE_RUN_BYTES or max(dim * arms, *sizes) >= MANY_NUMBERS
        fewest = 4 if is_large else _CPU_TILES[0]
        in_cache = int(np.clip(_CPU_CACHE_BYTES // hot_bytes, fewest, _CPU_TILES[1]))
        largest = min(in_cache if on_cpu else _LARGEST_GPU_TILE, max(1, room // 2 // run_bytes))
        tile = 2 ** (largest.bit_length() - 1)
        # A brief job is padded to a whole tile, so that fewer runs need no new compilation.
        is_brief = tile * horizon * seconds_a_round(world, 1) < _BRIEF
        calls_back = any(
            x and x.calls_back for own in (world, *(g.stages for g in lineup.groups)) for x in own
        )
        if calls_back or not (on_cpu and is_brief and tile <= _MOST_PADDING * runs):
            tile = min(tile, 2 ** (-(-runs // len(workers)) - 1).bit_length())
    if tile * run_bytes > room:
        raise SettingError(
            f"a tile of {tile:,} run(s) with dim={dim:,} and arms={arms:,} needs "
            f"{in_units(tile * run_bytes)}, and {in_units(room)} is free for it: "
            "lower dim, arms, tile, the number of policies, or a window, delay or batch"
        )
    workers = workers[: -(-runs // tile)]
    working_bytes = tile * run_bytes * len(workers) if on_cpu else 0
    return Plan(workers, tile, working_bytes, _bytes(one_run), choice, stops)


def check_memory(request: Request, needed: int, environments: int = 1) -> None:
    if needed > (free := free_memory()):
        kept = request.keeper.what(request.points) + " of history" * bool(request.history)
        cure = f"record, instances or seeds{request.keeper.cure}"
        cure = "the horizon, or play fewer runs at a time" if request.history else cure
        raise SettingError(
            f"{environments * len(request.policies) * request.runs:,} runs × {kept} need "
            f"{in_units(needed)} of memory, and {in_units(free)} is free: lower {cure}"
        )


def in_units(size: float) -> str:
    """A number of bytes, as people write it."""
    power = min(int(math.log10(max(size, 1)) // 3), 5)
    return f"{size / 1000**power:,.1f} {['bytes', 'kB', 'MB', 'GB', 'TB', 'PB'][power]}"


def _bytes(shapes: PyTree) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(shapes))
