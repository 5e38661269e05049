"""A cell of a sweep, and the tasks that play what it lacks, in this process or another."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from onlinrel_jax.backend.devices import find_workers
from onlinrel_jax.jaxprs.traced import arrays_in
from onlinrel_jax.runtime.collector import Coverage, Piece
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.simulation import Simulation
from onlinrel_jax.vetting.fingerprint import digest, software
from onlinrel_jax.vetting.stages import Stages, World, code_of
from onlinrel_jax.vetting.tracer import Tracer


class Names(NamedTuple):
    """Hashes of all that determines a request's numbers, but for the instances and seeds."""

    context: str
    policies: list[str]

    @classmethod
    def of(cls, simulation: Simulation) -> "Names":
        request, (game, *_) = simulation.request, simulation.games

        def identity(component: Any, stages: World | Stages) -> str:
            salt = simulation.tracer.salt * any(x and x.calls_back for x in stages)
            return digest(component, arrays_in(component), code_of(stages), salt)

        shapes = {name: column.shape for name, column in sorted(request.columns.items())}
        metrics = dict(sorted(game.metrics.items())), arrays_in(game.metrics), shapes
        kept = request.rounds(), metrics, request.summary
        source = type(game.source).__name__
        world = (
            identity(game.environment, simulation.world),
            source,
            request.root_seed,
            request.dtype,
        )
        policies = zip(simulation.games, simulation.stages, strict=True)
        return cls(
            digest(software(), world, kept), [identity(x.policy, own) for x, own in policies]
        )


@dataclass(frozen=True, eq=False)
class Cell:
    """One environment of a sweep, with every policy."""

    request: Request
    names: Names
    arms: int
    dim: int
    device: str | None  # As it was asked for.
    backend: str | None  # "xla" if any policy needs that, so that all pieces are played alike.
    asked_runs: int | None  # The size of a piece, if the study sets it.
    tile: int  # For this machine. The same for all pieces, so that they share one compilation.
    piece_runs: int  # For this machine.
    salt: str  # The tracer's.

    def simulation(self, rows: list[int], tracer: Tracer, tile: int | None) -> Simulation:
        listed = list(self.request.policies.items())
        request = dataclasses.replace(self.request, policies=dict(listed[row] for row in rows))
        return Simulation(request, find_workers(self.device), tile, tracer, backend=self.backend)


class Task(NamedTuple):
    cell: Cell
    rows: list[int]  # Of the cell's policies.
    instances: Sequence[int]
    seeds: Sequence[int]

    @property
    def runs(self) -> int:
        return len(self.rows) * len(self.instances) * len(self.seeds)

    @property
    def rounds(self) -> int:
        return len(self.instances) * len(self.seeds) * self.cell.request.horizon

    @property
    def piece_bytes(self) -> int:
        request = dataclasses.replace(self.cell.request, instances=self.instances, seeds=self.seeds)
        return request.result_bytes(request.points) * len(self.rows) // len(request.policies)

    @property
    def names(self) -> Names:
        return Names(self.cell.names.context, [self.cell.names.policies[row] for row in self.rows])

    def split(self, most_runs: int) -> list["Task"]:
        """A task of at most that many runs, and then the rest. It has whole instances, or one."""
        height = max(1, most_runs // len(self.seeds))
        first, later = self.instances[:height], self.instances[height:]
        parts = (
            (first, self.seeds[:most_runs]),
            (first, self.seeds[most_runs:]),
            (later, self.seeds),
        )
        return [Task(self.cell, self.rows, *part) for part in parts if all(map(len, part))]

    def play(self, simulation: Simulation, on_progress: Callable[[int], Any]) -> "Outcome":
        piece = simulation.play(self.instances, self.seeds, on_progress)
        return Outcome(piece._replace(policies=self.names.policies), simulation.seconds)


class Outcome(NamedTuple):
    piece: Piece
    seconds: Mapping[str, float]


def tasks_for(cell: Cell, coverage: Coverage, most_runs: int) -> list[Task]:
    return [Task(cell, *gap) for gap in coverage.missing(most_runs)]


def play_here(
    tasks: Iterable[Task], tracer: Tracer, on_progress: Callable[[int], Any]
) -> Iterator[tuple[Task, Outcome]]:
    for task in tasks:
        yield (
            task,
            task.play(task.cell.simulation(task.rows, tracer, task.cell.tile), on_progress),
        )
