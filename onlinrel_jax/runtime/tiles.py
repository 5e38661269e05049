"""The host's side: a thread for each core or device, driving tiles through chunks of rounds."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from onlinrel_jax.backend.blas import one_blas_thread
from onlinrel_jax.backend.limits import usable_cores
from onlinrel_jax.backend.protocol import Backend
from onlinrel_jax.core.errors import SimulationError
from onlinrel_jax.core.metric import Compensated
from onlinrel_jax.core.state import is_key
from onlinrel_jax.engine.game import Game, Player
from onlinrel_jax.engine.symptoms import earlier_round
from onlinrel_jax.jaxprs.traced import arrays_in
from onlinrel_jax.runtime.lineup import Arrays, Lineup, Settings, Standing
from onlinrel_jax.runtime.plan import Plan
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

    lineup: Lineup
    games: list[Game]  # Like `labels` and the outputs, they are those of the whole request.
    labels: list[str]
    backend: Backend
    root: np.ndarray
    instances: np.ndarray  # [run]
    seeds: np.ndarray  # [run]
    rounds: np.ndarray  # Those to record. Play ends at the last.
    dtype: str
    plan: Plan
    outputs: dict[str, np.ndarray]
    raised: np.ndarray  # [policy, run], for the warnings.
    resumed: States | None = None
    kept: States | None = None
    planted: Arrays = field(default_factory=list)  # For each run, in place of its drawn instance.
    stopped: threading.Event = field(default_factory=threading.Event)
    busy_seconds: float = 0.0  # Of all workers, without the share of a tile's padding.
    decisions: int = 0  # Of each policy, in those seconds.
    is_brief: bool = False  # Whether a whole tile has been seen to take no longer than a chunk may.

    def __post_init__(self) -> None:
        lineup, backend, review = self.lineup, self.backend, self.lineup.review()
        self._draw, self._loop = backend.mapped(lineup.draw()), backend.looped(lineup.loop())
        self._seat = backend.mapped(lineup.start(), seldom=True)
        self._judge = review and backend.mapped(review, seldom=True)
        self._horizon, given = self.games[0].horizon, (lineup.settings(self.games), self.root)
        # Cores share one device, and one copy of the data.
        self.places = {x: jax.device_put(given, x) for x in set(self.plan.workers)}

    def compile(self, settings: Settings, root: Array) -> None:
        """The loop takes the longest, so it goes first, and the rest while it is compiled."""
        run, now = _zeros(self.lineup.shapes(self.plan.tile), root.sharding)
        self.backend.prepare(
            self._loop, settings, run, now, np.int32(0), _padded([0], self.plan.stops)
        )

        def the_rest() -> Any:
            run, now = self._start(settings, root, slice(0, 1))
            return self._review(settings, run, now, now) if self._judge else now

        calls = partial(self._advance, settings, run, now, 0, [0]), the_rest
        in_threads([partial(_finish, call) for call in calls], self.dtype, self.stopped)

    def run(self, on_progress: Callable[[int], Any]) -> None:
        """Fill `outputs`."""
        firsts: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        for first in [*range(0, len(self.seeds), self.plan.tile), *[None] * len(self.plan.workers)]:
            firsts.put(first)
        lock = threading.Lock()

        def work(settings: Settings, root: Array) -> None:
            for first in iter(firsts.get, None):
                for rounds_played, seconds, decisions in self._play_tile(settings, root, first):
                    if self.stopped.is_set():
                        return
                    with lock:
                        on_progress(rounds_played)
                        self.busy_seconds += seconds
                        self.decisions += decisions

        with one_blas_thread():
            calls = [partial(work, *self.places[device]) for device in self.plan.workers]
            in_threads(calls, self.dtype, self.stopped)

    def _start(self, settings: Settings, root: Array, members: slice) -> tuple[Arrays, Standing]:
        # A short tile repeats its last run, and the copies are dropped.
        own = _padded(np.arange(members.start, members.stop), self.plan.tile)
        indices = (x[own].astype(np.int32) for x in (self.instances, self.seeds))
        key, *instance = self._draw((settings.environment, root), *indices)
        for place, stack in enumerate(self.planted):
            instance[place] = jax.device_put(
                stack[own].astype(instance[place].dtype), root.sharding
            )
        return self._seat(settings, [key, *instance])

    def _advance(
        self, settings: Settings, run: Arrays, now: Standing, played: int, stops: Any
    ) -> Any:
        return self._loop(settings, run, now, np.int32(played), _padded(stops, self.plan.stops))

    def _review(self, settings: Settings, run: Arrays, earlier: Standing, now: Standing) -> Any:
        assert self._judge
        return self._judge((settings, np.int32(self._horizon)), run, earlier.players, now.players)

    def _play_tile(
        self, settings: Settings, root: Array, first: int
    ) -> Iterator[tuple[int, float, int]]:
        """Play the tile that begins at run `first`, and yield each chunk's progress and cost."""
        members = slice(first, min(first + self.plan.tile, len(self.seeds)))
        size, last = members.stop - first, int(self.rounds[-1])
        run, now = self._start(settings, root, members)
        earlier, played, recorded, allowed, spent = now, 0, 0, 0.0, 0.0
        chunk = last if (is_brief := self.is_brief) else 1
        if self.resumed:
            now, earlier = jax.device_put(self._resume(self.resumed, now, members), root.sharding)
            played = self.resumed.played
        pause = earlier_round(self._horizon) if self._judge else 0
        while played < last:
            began = time.perf_counter()
            due = self.rounds[recorded : recorded + self.plan.stops]
            end = min(played + chunk, int(due[-1]))
            end = pause if played < pause < end else end
            now, read = self._advance(settings, run, now, played, np.minimum(due, end))
            self._raise_faults(now, first)
            seconds, decisions = time.perf_counter() - began, (end - played) * size
            stops = np.flatnonzero(due <= end)
            if all(
                x.ended is not None and np.asarray(x.ended).all() for x in self.lineup.players(now)
            ):
                # Nothing more can change, and the last stop has the final values.
                stops = np.minimum(np.arange(len(self.rounds) - recorded), (due < end).sum())
                end = last
            if len(stops):
                self._store(read, stops, members, slice(recorded, recorded + len(stops)))
            pace = (end - played) / (time.perf_counter() - began)
            yield (end - played) * size, seconds * size / self.plan.tile, decisions
            # A call copies the tile, and the first shows how long that takes.
            allowed = allowed or np.clip(10 * seconds, _CHUNK_SECONDS, _LONGEST_CHUNK_SECONDS)
            chunk = last if is_brief else max(1, min(int(pace * allowed), _CHUNK_GROWTH * chunk))
            played, recorded, spent = end, recorded + len(stops), spent + seconds
            earlier = now if played == pause else earlier
        self.is_brief = spent < _LONGEST_CHUNK_SECONDS / 2
        if self._judge and last == self._horizon:
            raised = np.asarray(self._review(settings, run, earlier, now))
            self.raised[self.lineup.rows, members] = raised[:size].T
        if self.kept:
            for labels, players, then in self._by_group(now, earlier):
                self.kept.keep(labels, members, players, then)

    def _resume(self, states: States, fresh: Standing, members: slice) -> tuple[Standing, Standing]:
        """A tile as it was left, and as it was after a quarter of the rounds."""
        own = _padded(np.arange(members.start, members.stop), self.plan.tile)
        groups = [
            states.restore(x, own, now, then) for x, now, then in self._by_group(fresh, fresh)
        ]
        sound_rounds: Any = np.full(fresh.fault.shape, states.played, np.int32)
        now = Standing([arrays_in(now) for now, _ in groups], fresh.fault, sound_rounds)
        earlier = now._replace(players=[arrays_in(then or now) for now, then in groups])
        return now, earlier

    def _by_group(
        self, now: Standing, earlier: Standing
    ) -> Iterator[tuple[list[str], Player, Player | None]]:
        players = map(self.lineup.players, (now, earlier))
        for group, own, then in zip(self.lineup.groups, *players, strict=True):
            yield (
                [self.labels[row] for row in group.rows],
                own,
                then if group.stages.review else None,
            )

    def _store(self, read: list[Arrays], stops: np.ndarray, members: slice, points: slice) -> None:
        wanted = slice(None) if stops[-1] + 1 == len(stops) else stops  # A slice is no copy.

        def on_host(x: Array) -> np.ndarray:
            rows = self.backend.fetched(x, stops[-1] + 1)
            return rows[wanted, : members.stop - members.start].swapaxes(0, 2)

        for (stages, rows), arrays in zip(self.lineup.groups, read, strict=True):
            for label, named in stages.read.structured(list(map(on_host, arrays))).items():
                for (name, value), (place, row) in product(named.items(), enumerate(rows)):
                    kept = self.outputs[name][row, members, points]
                    if isinstance(value, Compensated):
                        parts = np.asarray(value.parts[place])
                        np.add(parts[..., 0], parts[..., 1], kept, dtype=np.float64)
                    else:
                        kept[...] = value[place]
                    if not self.games[0].metrics[label].may_be_nan and np.isnan(kept).any():
                        run, point = np.argwhere(np.isnan(kept))[0, :2]
                        where = self._place(row, members.start + run, self.rounds[points][point])
                        raise SimulationError(f"{where}: the metric {name!r} reads NaN")

    def _place(self, row: int, run: int, round: int) -> str:
        return (
            f"policy {self.labels[row]!r}, instance {self.instances[run]}, seed {self.seeds[run]}, "
            f"round {round}"
        )

    def _raise_faults(self, now: Standing, first: int) -> None:
        faults = np.asarray(now.fault)
        if not faults.any():
            return
        sound_rounds = np.asarray(now.sound_rounds)
        run, policy = np.unravel_index(sound_rounds.argmin(), faults.shape)
        place = self._place(
            self.lineup.rows[policy], first + int(run), sound_rounds[run, policy] + 1
        )
        raise SimulationError(f"{place}: {self.lineup.message(int(policy), faults[run, policy])}")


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
