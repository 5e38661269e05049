"""A request made ready to play: packed, hashed and planned, with nothing yet compiled."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from onlinrel_jax.backend.program import shapes_of
from onlinrel_jax.core.checks import as_count
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.engine import keys
from onlinrel_jax.engine.packing import in_groups, pack, precision
from onlinrel_jax.engine.step import Setup
from onlinrel_jax.engine.symptoms import RAISED
from onlinrel_jax.runtime.collector import Piece
from onlinrel_jax.runtime.plan import make_plan
from onlinrel_jax.runtime.programs import in_programs
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.states import States
from onlinrel_jax.runtime.tiles import Job, compile_all
from onlinrel_jax.vetting.fingerprint import Fingerprinter, fingerprinter_of_call
from onlinrel_jax.vetting.wrapping import copied

# A piece gives each worker about this many numbers of features to score: some seconds' work.
_PIECE_FEATURES = 10**9
_PIECE_BYTES = 2**26


class Simulation:
    def __init__(
        self,
        request: Request,
        workers: list[Any],
        tile: Any = None,
        fingerprinter: Fingerprinter | None = None,
        timed: bool = False,
    ) -> None:
        self.request, dtype = request, request.dtype
        fingerprinter = fingerprinter or fingerprinter_of_call()
        tile = None if tile is None else as_count("tile", tile)
        with precision(dtype):
            self.environment = fingerprinter.environment(pack(request.environment, dtype))
            _, drawn, problem = shapes_of(self.environment)
            request.check_needs({Need.VARIANCES} if drawn.variances is None else set())
            self.arms, self.dim = drawn.features.shape
            problem = dataclasses.replace(problem, horizon=request.horizon)
            metrics = {name: pack(metric, dtype) for name, metric in request.metrics.items()}
            setup = Setup([], self.environment, metrics, request.source, self.arms, self.dim)
            self.policies = []
            for label, policy in request.policies.items():
                if label in request.wrapped and isinstance(policy, PerArm):
                    policy = copied(policy, problem, fingerprinter, dtype)
                packed = fingerprinter.policy(pack(policy, dtype), setup, request.horizon)
                self.policies.append(packed)
            self.setup = dataclasses.replace(setup, groups=in_groups(self.policies)[0])
            self.plan = make_plan(self.setup, request.horizon, request.runs, workers, tile)
        self._timed = timed
        self.seconds = {"compile_seconds": 0.0, "run_seconds": 0.0}
        self.busy_seconds = np.zeros(len(self.policies))  # Of the program that holds each policy.
        self.decisions = np.zeros(len(self.policies))

    def _programs(self) -> Iterator[dict[str, Any]]:
        """The `setup` and the `rows` of each."""
        rounds = self.request.runs * self.request.horizon
        apart = [[row] for row in range(len(self.policies))]
        for rows in (
            apart if self._timed else in_programs(self.policies, self.setup, rounds, self.plan.tile)
        ):
            groups, order = in_groups([self.policies[row] for row in rows])
            yield {
                "setup": dataclasses.replace(self.setup, groups=groups),
                "rows": [rows[x] for x in order],
            }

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
        shapes: Mapping[str, tuple[int, ...]] | None = None,
        planted: Any = None,
    ) -> Piece:
        """Play every policy on every seed of every instance. `on_progress` hears of rounds.

        The runs begin from `resumed`, and end in `kept`. `shapes` are those of metrics that read
        more than one number. `planted` is a stack of instances to play in place of the drawn ones.
        """
        request, rounds = self.request, self.request.rounds()
        labels = list(request.policies)
        runs = (len(labels), len(instances), len(seeds))
        curves = {
            name: np.empty((*runs, len(rounds), *(shapes or {}).get(name, ())), kind)
            for name, kind in request.curve_dtypes().items()
        }
        raised = np.zeros(runs, np.int32)
        job = partial(
            Job,
            labels=labels,
            root=keys.root_words(request.root_seed),
            instances=np.repeat(instances, len(seeds)),
            seeds=np.tile(seeds, len(instances)),
            horizon=request.horizon,
            rounds=rounds,
            dtype=request.dtype,
            outputs={name: x.reshape(len(labels), -1, *x.shape[3:]) for name, x in curves.items()},
            raised=raised.reshape(len(labels), -1),
            resumed=resumed,
            kept=kept,
            planted=jax.tree.map(lambda x: np.repeat(x, len(seeds), axis=0), planted),
        )
        with precision(request.dtype):
            self._run([job(**own, plan=self.plan) for own in self._programs()], on_progress)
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
            self.busy_seconds[job.rows] += job.busy_seconds
            self.decisions[job.rows] += job.decisions

    def provenance(self) -> dict[str, Any]:
        """Where it has played so far, and for how long."""
        workers = self.plan.workers
        where = {"device": workers[0].device_kind, "workers": len(workers), "tile": self.plan.tile}
        return where | self.seconds
