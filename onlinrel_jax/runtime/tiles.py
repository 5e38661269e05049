"""The host's side: a thread for each core or device, driving tiles through chunks of rounds."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from onlinrel_jax.backend.blas import one_blas_thread
from onlinrel_jax.backend.program import Program, program_for
from onlinrel_jax.core.errors import SimulationError
from onlinrel_jax.core.result import METRICS
from onlinrel_jax.engine.packing import precision
from onlinrel_jax.engine.replay import SUMS
from onlinrel_jax.engine.step import Run, Setup, Tally, fault_messages
from onlinrel_jax.engine.symptoms import earlier_round, needs_review
from onlinrel_jax.runtime.plan import STOPS_PER_CALL, Plan

# Compiled code cannot be interrupted, so chunks are kept short. The margin below a second
# allows for rounds that suddenly cost more, as when a stage of SupLinRel opens.
_CHUNK_SECONDS = 0.05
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
    rounds: np.ndarray
    dtype: str
    plan: Plan
    outputs: dict[str, np.ndarray]
    raised: np.ndarray  # [policy, run], for the warnings.
    stopped: threading.Event = field(default_factory=threading.Event)

    @cached_property
    def program(self) -> Program:
        plan, horizon = self.plan, int(self.rounds[-1])
        return program_for(self.setup, horizon, plan.tile, plan.runs_last, plan.platform)

    def run(self, on_progress: Callable[[int], Any]) -> dict[str, float]:
        """Fill `outputs`, and return the seconds spent compiling and running."""
        began = time.perf_counter()
        # Cores share one device, and one copy of the data.
        places = {
            device: jax.device_put((self.setup, self.root), device)
            for device in set(self.plan.workers)
        }
        self._compile(places.values())
        compiled = time.perf_counter()

        firsts: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        for first in [*range(0, len(self.seeds), self.plan.tile), *[None] * len(self.plan.workers)]:
            firsts.put(first)
        lock = threading.Lock()

        def work(setup: Setup, root: Array) -> None:
            for first in iter(firsts.get, None):
                for rounds_played in self._play_tile(setup, root, first):
                    if self.stopped.is_set():
                        return
                    with lock:
                        on_progress(rounds_played)

        with one_blas_thread():
            self._in_threads(work, [places[device] for device in self.plan.workers])
        return {"compile_seconds": compiled - began, "run_seconds": time.perf_counter() - compiled}

    def _in_threads(self, work: Callable[..., None], arguments: Iterable[tuple]) -> None:
        """The calling thread only waits, which leaves it free to answer Ctrl-C."""

        def work_in_precision(own: tuple) -> None:
            with precision(self.dtype):
                work(*own)

        pool = ThreadPoolExecutor(len(self.plan.workers), thread_name_prefix="onlinrel")
        try:
            pending = {pool.submit(work_in_precision, own) for own in arguments}
            while pending:
                done, pending = wait(pending, timeout=0.2, return_when=FIRST_EXCEPTION)
                for future in done:
                    future.result()
        except BaseException:
            self.stopped.set()
            raise
        finally:
            pool.shutdown(wait=False)

    def _compile(self, places: Iterable[tuple[Setup, Array]]) -> None:
        started: list[tuple[Setup, Run]] = []

        def start(setup: Setup, root: Array) -> None:
            started.append((setup, self._start(setup, root, slice(0, 1))))

        self._in_threads(start, places)
        calls: list[tuple] = [(self._advance, setup, runs, 0, [0]) for setup, runs in started]
        if needs_review(self.setup):
            calls += [(self._review, setup, runs, runs) for setup, runs in started]
        self._in_threads(lambda call, *xs: jax.block_until_ready(call(*xs)), calls)

    def _start(self, setup: Setup, root: Array, members: slice) -> Run:
        # A short tile repeats its last run, and the copies are dropped.
        indices = (_padded(x[members], self.plan.tile) for x in (self.instances, self.seeds))
        return self.program.start(setup, root, *indices)

    def _advance(self, setup: Setup, runs: Run, played: int, stops: Any) -> tuple[Run, Tally]:
        return self.program.advance(setup, runs, np.int32(played), _padded(stops, STOPS_PER_CALL))

    def _review(self, setup: Setup, earlier: Run, runs: Run) -> Array:
        return self.program.review(setup, earlier.players, runs, np.int32(self.rounds[-1]))

    def _play_tile(self, setup: Setup, root: Array, first: int) -> Iterator[int]:
        """Play the tile that begins at run `first`, and yield the rounds played by each chunk."""
        members = slice(first, min(first + self.plan.tile, len(self.seeds)))
        earlier = runs = self._start(setup, root, members)
        pause = earlier_round(int(self.rounds[-1])) if needs_review(setup) else 0
        played, recorded, chunk = 0, 0, 1
        while recorded < len(self.rounds):
            began = time.perf_counter()
            due = self.rounds[recorded : recorded + STOPS_PER_CALL]
            end = min(played + chunk, int(due[-1]))
            end = pause if played < pause < end else end
            runs, tallies = self._advance(setup, runs, played, np.minimum(due, end))
            self._raise_faults(setup, runs, first)
            if reached := int((due <= end).sum()):
                self._store(tallies, members, slice(recorded, recorded + reached))
            pace = (end - played) / (time.perf_counter() - began)
            yield (end - played) * (members.stop - first)
            chunk = max(1, min(int(pace * _CHUNK_SECONDS), _CHUNK_GROWTH * chunk))
            played, recorded = end, recorded + reached
            earlier = runs if played == pause else earlier
        if needs_review(setup):
            raised = np.asarray(self._review(setup, earlier, runs))
            self.raised[self.rows, members] = raised[: members.stop - first].T

    def _store(self, tallies: Tally, members: slice, points: slice) -> None:
        count, size = points.stop - points.start, members.stop - members.start
        total, error, traced = jax.tree.map(lambda x: np.asarray(x)[:count, :size].T, tallies)
        sums = SUMS if self.setup.log_rows else METRICS
        values = dict(zip(sums, total.astype(np.float64) + error, strict=True)) | traced
        for name, output in self.outputs.items():
            output[self.rows, members, points] = values[name]

    def _raise_faults(self, setup: Setup, runs: Run, first: int) -> None:
        faults = np.asarray(runs.fault)
        if not faults.any():
            return
        sound_rounds = np.asarray(runs.sound_rounds)
        run, policy = np.unravel_index(sound_rounds.argmin(), faults.shape)
        message = fault_messages(setup, runs)[policy][faults[run, policy] - 1]
        raise SimulationError(
            f"policy {self.labels[self.rows[policy]]!r}, instance {self.instances[first + run]}, "
            f"seed {self.seeds[first + run]}, round {sound_rounds[run, policy] + 1}: {message}"
        )


def _padded(values: Any, length: int) -> np.ndarray:
    return np.asarray(values, np.int32)[np.minimum(np.arange(length), len(values) - 1)]
