"""The host's side: a thread for each core or device, driving tiles through chunks of rounds."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from onlinrel_jax.backend.blas import one_blas_thread
from onlinrel_jax.backend.blocks import block_length
from onlinrel_jax.backend.limits import usable_cores
from onlinrel_jax.backend.program import (
    Program,
    Readings,
    fault_messages,
    program_for,
    shapes_of_tile,
)
from onlinrel_jax.core.errors import SimulationError
from onlinrel_jax.core.metric import Compensated
from onlinrel_jax.core.state import is_key
from onlinrel_jax.engine.step import Player, Run, Setup
from onlinrel_jax.engine.symptoms import earlier_round, needs_review
from onlinrel_jax.runtime.plan import STOPS_PER_CALL, Plan
from onlinrel_jax.runtime.progress import compiling
from onlinrel_jax.runtime.states import States
from onlinrel_jax.runtime.threads import in_threads

# Compiled code cannot be interrupted, so chunks are kept short. The margin below a second
# allows for rounds that suddenly cost more, as when a stage of SupLinRel opens.
_CHUNK_SECONDS, _LONGEST_CHUNK_SECONDS = 0.1, 0.5
_CHUNK_GROWTH = 16


@dataclass
class Job:
    """Some runs to play, and the arrays [policy, run, recorded round] that receive them."""

    setup: Setup
    labels: list[str]
    rows: list[int]  # For each policy of the groups, its place in `labels` and in `outputs`.
    root: np.ndarray
    instances: np.ndarray  # [run]
    seeds: np.ndarray  # [run]
    horizon: int
    rounds: np.ndarray  # Those to record. Play ends at the last.
    dtype: str
    plan: Plan
    outputs: dict[str, np.ndarray]
    raised: np.ndarray  # [policy, run], for the warnings.
    resumed: States | None = None
    kept: States | None = None
    planted: Any = None  # For each run, an instance that stands in for the drawn one.
    stopped: threading.Event = field(default_factory=threading.Event)
    busy_seconds: float = 0.0  # Of all workers, without the share of a tile's padding.
    decisions: int = 0  # Of each policy, in those seconds.

    @cached_property
    def program(self) -> Program:
        plan = self.plan
        block = block_length(self.rounds) if plan.in_blocks else 0
        return program_for(self.setup, self.horizon, plan.tile, plan.platform, block)

    @cached_property
    def _rows_by_group(self) -> list[list[int]]:
        rows = iter(self.rows)
        return [[next(rows) for _ in range(group.count)] for group in self.setup.groups]

    @cached_property
    def places(self) -> dict[Any, tuple[Setup, Array]]:
        """Cores share one device, and one copy of the data."""
        return {x: jax.device_put((self.setup, self.root), x) for x in set(self.plan.workers)}

    def compile(self, setup: Setup, root: Array) -> None:
        """The loop takes the longest, so it is traced first, and the rest while XLA is at it."""
        shapes = shapes_of_tile(setup, self.horizon, self.plan.tile, self.plan.platform)
        blank = _zeros(shapes, root.sharding)
        self.program.advance.trace(setup, blank, np.int32(0), _padded([0], STOPS_PER_CALL)).lower()

        def the_rest() -> Any:
            runs = self._start(setup, root, slice(0, 1))
            return self._review(setup, runs, runs) if needs_review(setup) else runs

        calls = partial(self._advance, setup, blank, 0, [0]), the_rest
        in_threads([partial(_finish, call) for call in calls], self.dtype, self.stopped)

    def run(self, on_progress: Callable[[int], Any]) -> None:
        """Fill `outputs`."""
        firsts: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        for first in [*range(0, len(self.seeds), self.plan.tile), *[None] * len(self.plan.workers)]:
            firsts.put(first)
        lock = threading.Lock()

        def work(setup: Setup, root: Array) -> None:
            for first in iter(firsts.get, None):
                for rounds_played, seconds, decisions in self._play_tile(setup, root, first):
                    if self.stopped.is_set():
                        return
                    with lock:
                        on_progress(rounds_played)
                        self.busy_seconds += seconds
                        self.decisions += decisions

        with one_blas_thread():
            calls = [partial(work, *self.places[device]) for device in self.plan.workers]
            in_threads(calls, self.dtype, self.stopped)

    def _start(self, setup: Setup, root: Array, members: slice) -> Run:
        # A short tile repeats its last run, and the copies are dropped.
        indices = (_padded(x[members], self.plan.tile) for x in (self.instances, self.seeds))
        own = _padded(np.arange(members.start, members.stop), self.plan.tile)
        planted = jax.tree.map(lambda x: x[own], self.planted)
        return self.program.start(setup, root, *indices, planted=planted)

    def _advance(self, setup: Setup, runs: Run, played: int, stops: Any) -> tuple[Run, Readings]:
        stops = _padded(stops, STOPS_PER_CALL)
        changed, read = self.program.advance(setup, runs, np.int32(played), stops)
        return changed._replace(key=runs.key, instance=runs.instance), read

    def _review(self, setup: Setup, earlier: Run, runs: Run) -> Array:
        return self.program.review(setup, earlier.players, runs, np.int32(self.horizon))

    def _play_tile(self, setup: Setup, root: Array, first: int) -> Iterator[tuple[int, float, int]]:
        """Play the tile that begins at run `first`, and yield each chunk's progress and cost."""
        members = slice(first, min(first + self.plan.tile, len(self.seeds)))
        size, last = members.stop - first, int(self.rounds[-1])
        earlier = runs = self._start(setup, root, members)
        played, recorded, chunk, allowed = 0, 0, 1, 0.0
        if self.resumed:
            played, (runs, earlier) = self.resumed.played, self._resume(self.resumed, runs, members)
        pause = earlier_round(self.horizon) if needs_review(setup) else 0
        while played < last:
            began = time.perf_counter()
            due = self.rounds[recorded : recorded + STOPS_PER_CALL]
            end = min(played + chunk, int(due[-1]))
            end = pause if played < pause < end else end
            runs, read = self._advance(setup, runs, played, np.minimum(due, end))
            self._raise_faults(setup, runs, first)
            seconds, decisions = time.perf_counter() - began, (end - played) * size
            stops = np.flatnonzero(due <= end)
            if all(x.ended is not None and np.asarray(x.ended).all() for x in runs.players):
                # Nothing more can change, and the last stop has the final values.
                stops = np.minimum(np.arange(len(self.rounds) - recorded), (due < end).sum())
                end = last
            if len(stops):
                self._store(read, stops, members, slice(recorded, recorded + len(stops)))
            pace = (end - played) / (time.perf_counter() - began)
            yield (end - played) * size, seconds * size / self.plan.tile, decisions
            # A call copies the tile, and the first shows how long that takes.
            allowed = allowed or np.clip(10 * seconds, _CHUNK_SECONDS, _LONGEST_CHUNK_SECONDS)
            chunk = max(1, min(int(pace * allowed), _CHUNK_GROWTH * chunk))
            played, recorded = end, recorded + len(stops)
            earlier = runs if played == pause else earlier
        if needs_review(setup) and last == self.horizon:
            self.raised[self.rows, members] = np.asarray(self._review(setup, earlier, runs))[
                :size
            ].T
        if self.kept:
            for labels, now, then in self._by_group(runs, earlier):
                self.kept.keep(labels, members, now, then)

    def _resume(self, states: States, runs: Run, members: slice) -> tuple[Run, Run]:
        """A tile as it was left, and as it was after a quarter of the rounds."""
        indices = _padded(np.arange(members.start, members.stop), self.plan.tile)
        groups = [
            states.restore(x, indices, now, then) for x, now, then in self._by_group(runs, runs)
        ]
        sound_rounds = np.full(runs.fault.shape, states.played, np.int32)
        now = runs._replace(players=[now for now, _ in groups], sound_rounds=sound_rounds)  # type: ignore[arg-type]
        earlier = now._replace(players=[now if then is None else then for now, then in groups])
        return jax.device_put((now, earlier), runs.fault.sharding)

    def _by_group(
        self, runs: Run, earlier: Run
    ) -> Iterator[tuple[list[str], Player, Player | None]]:
        for index, rows in enumerate(self._rows_by_group):
            looks_back = self.setup.groups[index].first_member().warnings()
            labels = [self.labels[row] for row in rows]
            yield labels, runs.players[index], earlier.players[index] if looks_back else None

    def _store(self, read: Readings, stops: np.ndarray, members: slice, points: slice) -> None:
        def on_host(x: Array) -> np.ndarray:
            if self.plan.in_blocks:  # From a GPU, only what is recorded is fetched.
                rows = np.stack(jax.device_get([x[stop] for stop in np.arange(stops.max() + 1)]))
            else:
                rows = np.asarray(x)
            return rows[stops, : members.stop - members.start].swapaxes(0, 2)

        for rows, own in zip(self._rows_by_group, jax.tree.map(on_host, read), strict=True):
            for name, value in own.items():
                if isinstance(value, Compensated):
                    value = np.add(value.parts[..., 0], value.parts[..., 1], dtype=np.float64)
                if np.isnan(value).any() and not self.setup.metrics[name].unpack().may_be_nan:
                    policy, run, point = np.argwhere(np.isnan(value))[0]
                    place = self._place(
                        rows[policy], members.start + run, self.rounds[points][point]
                    )
                    raise SimulationError(f"{place}: the metric {name!r} reads NaN")
                self.outputs[name][rows, members, points] = value

    def _place(self, row: int, run: int, round: int) -> str:
        return (
            f"policy {self.labels[row]!r}, instance {self.instances[run]}, seed {self.seeds[run]}, "
            f"round {round}"
        )

    def _raise_faults(self, setup: Setup, runs: Run, first: int) -> None:
        faults = np.asarray(runs.fault)
        if not faults.any():
            return
        sound_rounds = np.asarray(runs.sound_rounds)
        run, policy = np.unravel_index(sound_rounds.argmin(), faults.shape)
        message = fault_messages(setup, runs)[policy][faults[run, policy] - 1]
        place = self._place(self.rows[policy], first + int(run), sound_rounds[run, policy] + 1)
        raise SimulationError(f"{place}: {message}")


def compile_all(jobs: list[Job]) -> None:
    """Side by side, since XLA does not hold Python's lock."""
    calls = [partial(job.compile, *place) for job in jobs for place in job.places.values()]
    with compiling():
        in_threads(calls, jobs[0].dtype, threading.Event(), most=usable_cores() + 1)


def _finish(call: Callable[[], Any]) -> None:
    jax.block_until_ready(call())


def _zeros(shapes: Any, place: Any) -> Any:
    def zeros(x: Any) -> Any:
        if not is_key(x):
            return np.zeros(x.shape, x.dtype)
        words: Any = np.zeros((*x.shape, 2), np.uint32)
        return jax.random.wrap_key_data(words, impl="threefry2x32")

    return jax.device_put(jax.tree.map(zeros, shapes), place)


def _padded(values: Any, length: int) -> np.ndarray:
    return np.asarray(values, np.int32)[np.minimum(np.arange(length), len(values) - 1)]
