"""A request made ready to play: traced, hashed and planned, with nothing yet compiled."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from onlinrel_jax.backend.protocol import Backend
from onlinrel_jax.core.checks import as_count
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.precision import precision, with_arrays
from onlinrel_jax.engine import keys
from onlinrel_jax.engine.admission import check_needs
from onlinrel_jax.engine.game import Game
from onlinrel_jax.engine.symptoms import RAISED
from onlinrel_jax.jaxprs.traced import signature
from onlinrel_jax.runtime.backends import chosen_backend
from onlinrel_jax.runtime.collector import Piece
from onlinrel_jax.runtime.columns import columns_of
from onlinrel_jax.runtime.lineup import Lineup
from onlinrel_jax.runtime.plan import make_plan
from onlinrel_jax.runtime.programs import in_programs
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.states import States
from onlinrel_jax.runtime.tiles import Job, compile_all
from onlinrel_jax.vetting.stages import Stages, World
from onlinrel_jax.vetting.tracer import Tracer, tracer_of_call

# A piece gives each worker about this many numbers of features to score: some seconds' work.
_PIECE_FEATURES = 10**9
_PIECE_BYTES = 2**26


class Simulation:
    def __init__(
        self,
        request: Request,
        workers: list[Any],
        tile: Any = None,
        tracer: Tracer | None = None,
        timed: bool = False,
        backend: str | None = None,
    ) -> None:
        self.tracer, self._timed = tracer or tracer_of_call(), timed
        tile = None if tile is None else as_count("tile", tile)
        cast = partial(with_arrays, dtype=request.dtype)
        environment = cast(request.environment)
        metrics = {label: cast(metric) for label, metric in request.metrics.items()}
        self.games = [
            Game.of_admitted(cast(policy), environment, request.horizon, metrics)
            for policy in request.policies.values()
        ]
        with precision(request.dtype):
            self.world = World.of(environment, self.tracer)
            if self.world.drawn.variances is None:
                check_needs(request.policies, environment, {Need.VARIANCES})
            self.stages = self._traced()
        readings = (stages.read.results for stages in self.stages)
        columns = request.columns or columns_of(request.metrics, readings)
        self.request = dataclasses.replace(request, columns=columns)
        self.arms, self.dim = self.world.drawn.features.shape
        everyone = Lineup.of(self.world, self.stages, range(len(self.games)))
        with precision(request.dtype):
            choice = chosen_backend(backend, everyone, workers[0].platform)
        sizes = request.horizon, request.runs, workers, tile
        self.plan = make_plan(everyone, *sizes, choice, every_round=bool(request.history))
        self.seconds = {"compile_seconds": 0.0, "run_seconds": 0.0}
        self.busy_seconds = np.zeros(len(self.games))  # Of the program that holds each policy.
        self.decisions = np.zeros(len(self.games))

    def _traced(self) -> list[Stages]:
        kinds = [signature(game.policy) for game in self.games]
        one_of_each = dict(zip(kinds, self.games, strict=True))
        stages = {
            kind: Stages.of(game, self.world, self.tracer) for kind, game in one_of_each.items()
        }
        return [stages[kind] for kind in kinds]

    def lineups(self, backend: Backend, programs: Any = None) -> list[Lineup]:
        """The policies that are compiled together. `programs` may give the rows of each."""
        with backend.tracing():
            stages = self._traced()
        rounds = self.request.runs * self.request.horizon
        programs = programs or in_programs(stages, self.world, rounds, self.plan.tile)
        return [Lineup.of(self.world, stages, rows, backend.stacked) for rows in programs]

    def piece_runs(self) -> int:
        """How many runs to play at a time when they are stored or summarised: whole tiles."""
        request, plan = self.request, self.plan
        wave = plan.tile * len(plan.workers)
        work = plan.tile * request.horizon * len(request.policies) * self.arms * self.dim
        waves = _PIECE_BYTES // (wave * request.curve_bytes(request.points))
        return wave * max(1, min(_PIECE_FEATURES // work, waves))

    def piece_bytes(self, runs: int | None = None) -> int:
        """The curves of one piece, and a working copy."""
        runs = min(runs or self.piece_runs(), self.request.runs)
        return 2 * runs * self.request.curve_bytes(self.request.points)

    def play(
        self,
        instances: Sequence[int],
        seeds: Sequence[int],
        on_progress: Callable[[int], Any],
        *,
        resumed: States | None = None,
        kept: States | None = None,
        planted: Any = None,
    ) -> Piece:
        """Play every policy on every seed of every instance. `on_progress` hears of rounds.

        The runs begin from `resumed`, and end in `kept`. `planted` is a stack of instances to play
        in place of the drawn ones.
        """
        request, rounds = self.request, self.request.rounds()
        labels = list(request.policies)
        runs = (len(labels), len(instances), len(seeds))
        curves = {
            name: np.empty((*runs, len(rounds), *x.shape), x.dtype)
            for name, x in request.columns.items()
        }
        for row, stages in enumerate(self.stages):
            for name, column in request.columns.items():
                if name not in stages.read.results[column.metric]:
                    curves[name][row] = column.blank
        raised = np.zeros(runs, np.int32)
        job = partial(
            Job,
            games=self.games,
            backend=(backend := self.plan.backend(rounds)),
            plan=self.plan,
            labels=labels,
            root=keys.root_words(request.root_seed),
            instances=np.repeat(instances, len(seeds)),
            seeds=np.tile(seeds, len(instances)),
            rounds=rounds,
            dtype=request.dtype,
            outputs={
                name: x.reshape(len(labels), runs[1] * runs[2], *x.shape[3:])
                for name, x in curves.items()
            },
            raised=raised.reshape(len(labels), -1),
            resumed=resumed,
            kept=kept,
            planted=[np.repeat(x, len(seeds), axis=0) for x in jax.tree.leaves(planted)],
        )
        apart = [[row] for row in range(len(labels))] if self._timed else None
        with precision(request.dtype):
            self._run([job(lineup) for lineup in self.lineups(backend, apart)], on_progress)
        arrays = request.keeper.condensed(curves) | {RAISED: raised}
        return Piece(
            labels, np.array(instances), np.array(seeds), arrays, self.plan.workers[0].device_kind
        )

    def _run(self, jobs: list[Job], on_progress: Callable[[int], Any]) -> None:
        began, played = time.perf_counter(), 0

        def report(rounds: int) -> None:
            nonlocal played
            on_progress((played + rounds) // len(jobs) - played // len(jobs))
            played += rounds

        compile_all(jobs)
        self.seconds["compile_seconds"] += time.perf_counter() - began
        for job in jobs:
            began = time.perf_counter()
            job.run(report)
            self.seconds["run_seconds"] += time.perf_counter() - began
            self.busy_seconds[job.lineup.rows] += job.busy_seconds
            self.decisions[job.lineup.rows] += job.decisions

    def provenance(self) -> dict[str, Any]:
        """Where it has played so far, and for how long."""
        workers = self.plan.workers
        where = {"device": workers[0].device_kind, "workers": len(workers), "tile": self.plan.tile}
        return where | self.plan.choice._asdict() | self.seconds
