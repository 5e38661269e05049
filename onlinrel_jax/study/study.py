"""`Study`: a sweep that can be stopped at any moment, and goes on where it stopped."""

import contextlib
import itertools
import json
import shutil
import tomllib
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from onlinrel_jax.analysis.files import PathLike, prepare_folder, save_in
from onlinrel_jax.analysis.report import report
from onlinrel_jax.backend.devices import check_device, find_workers, keeps_to_its_device, on_device
from onlinrel_jax.core.checks import as_count, is_finite, shown
from onlinrel_jax.core.component import describe
from onlinrel_jax.core.errors import SettingError, at
from onlinrel_jax.core.result import WINNER
from onlinrel_jax.engine.symptoms import warn_of
from onlinrel_jax.metrics.ledgers import warn_if_exhausted
from onlinrel_jax.runtime.collector import Collector, Coverage
from onlinrel_jax.runtime.dataset import to_dataset
from onlinrel_jax.runtime.plan import check_memory, in_units
from onlinrel_jax.runtime.progress import ProgressBar
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.resolution import check_resolution
from onlinrel_jax.runtime.simulation import Simulation
from onlinrel_jax.study.combine import all_rounds, combine, findings_by_cell
from onlinrel_jax.study.picking import Picking
from onlinrel_jax.study.store import Store
from onlinrel_jax.study.sweep import Sweep, expand
from onlinrel_jax.study.tasks import Cell, Names, Outcome, Task, play_here, tasks_for
from onlinrel_jax.vetting.tracer import Tracer

_DEEPEST = 30
_TRIALS = "trials"  # The folder for the runs by which [pick_best] picks.


class Cost(NamedTuple):
    """What a study needs. A run is one policy on one seed of one instance of one environment."""

    environments: int
    policies: int
    runs: int
    new_runs: int  # Those not yet stored.
    pieces: int
    memory: int  # Bytes, beside what Python and JAX take.
    disk: int  # Bytes still to be written.
    final_runs: int = 0  # Of the runs, those of [pick_best]'s winners.

    def __str__(self) -> str:
        each = (self.runs - self.final_runs) // (self.environments * self.policies)
        final = f", + {self.final_runs:,} of the winners" * bool(self.final_runs)
        return (
            f"Runs    {self.runs:,} = {self.environments:,} environment(s) × "
            f"{self.policies:,} policies × {each:,} each{final}\n"
            f"To do   {self.new_runs:,} runs, in {self.pieces:,} piece(s)\n"
            f"Memory  {in_units(self.memory)}, beside about 0.6 GB for Python and JAX\n"
            f"Disk    {in_units(self.disk)}"
        )


class Study:
    """A sweep over environments and policies. docs/studies.md lists the settings.

    Args:
        settings: what a study file holds, as a dict. A `kind` may also be a class, and a value
            an array or a function.
        folder: where to look for the files and modules that the settings name.
        name: what error messages call it.

    Raises:
        SettingError: for any setting that cannot be used, with its key.
    """

    def __init__(
        self, settings: Mapping[str, Any], *, folder: PathLike = ".", name: str = "study"
    ) -> None:
        if not isinstance(settings, Mapping):
            raise SettingError("settings must be a dict; for a file, use Study.from_file")
        with at(name):
            _check_sizes(settings)
            self.name, self._described = name, json.dumps(describe(dict(settings)))
            self._sweep = expand(settings, Path(folder))
            asked = settings.get("pick_best")
            self._picking = None if asked is None else Picking(asked, self._sweep)
            runs = settings.get("piece_runs")
            self._piece_runs = None if runs is None else as_count("piece_runs", runs)

    @classmethod
    def from_file(cls, path: PathLike) -> "Study":
        """Read a TOML file. The files and modules that it names are looked for beside it."""
        path = Path(path).expanduser()
        try:
            settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise SettingError(f"cannot read {path}: {error.strerror}") from error
        except ValueError as error:
            raise SettingError(f"{path} is not TOML in UTF-8: {error}") from error
        except RecursionError as error:
            raise SettingError(f"{path} nests its lists or tables too deeply") from error
        return cls(settings, folder=path.parent, name=str(path))

    def __repr__(self) -> str:
        axes = {axis.dimension: len(axis.values) for axis in self._sweep.axes}
        return f"Study({self.name!r}, policies={list(self._sweep.requests[0].policies)}, {axes=})"

    @keeps_to_its_device
    def cost(self, out: PathLike | None = None, *, device: str | None = None) -> Cost:
        """The runs, memory and disk that `run(out)` would need. Nothing is simulated or written."""

        def survey(sweep: Sweep, folder: str, keeper: type[Coverage]) -> Any:
            store = None if out is None else Store(Path(out).expanduser() / folder)
            return self._survey(sweep, store, Tracer(), keeper, find_workers(device), device)

        if (picking := self._picking) is None:
            return survey(self._sweep, "", Coverage)[-1]
        trials, winners = survey(picking.trials, _TRIALS, Coverage)[-1], None
        if not trials.new_runs:
            cells = itertools.starmap(
                _finished, survey(picking.trials, _TRIALS, Collector)[0].items()
            )
            winners = picking.winners(combine(picking.trials, cells))
        final = survey(picking.final(winners), "", Coverage)[-1]
        sums = {
            x: getattr(trials, x) + getattr(final, x)
            for x in ("runs", "new_runs", "pieces", "disk")
        }
        return trials._replace(memory=trials.memory + final.memory, final_runs=final.runs, **sums)

    def run(
        self, out: PathLike, *, client: Any = None, device: str | None = None, progress: bool = True
    ) -> xr.Dataset:
        """Simulate what the folder `out` lacks, and write result.nc, the tables and the figures.

        `client` is a Dask Client, or a scheduler's address, whose workers then do the simulating.
        `device` is as in `simulate`; a worker that lacks it is left out.
        """
        check_device(device)
        out, how = Path(out).expanduser(), (client, device, progress)
        with on_device(_own_device(client, device)):
            if self._picking is None:
                sweep, result = self._sweep, self._played(self._sweep, out, *how)
            else:
                trials = self._played(self._picking.trials, out / _TRIALS, *how)
                save_in(out / _TRIALS, trials)
                report(out / _TRIALS, trials)
                sweep = self._picking.final(winners := self._picking.winners(trials))
                self._picking.warn_of_edges(winners)
                result = self._played(sweep, out, *how)
                result.coords[WINNER] = self._picking.coordinate(winners)
                for name in ("new_runs", "compile_seconds", "run_seconds"):
                    result.attrs[name] += trials.attrs[name]
        save_in(out, result)
        report(out, result)
        warn_if_exhausted(result)
        warn_of(findings_by_cell(sweep, result))
        return result

    def _played(
        self, sweep: Sweep, out: Path, client: Any, device: str | None, progress: bool
    ) -> xr.Dataset:
        workers = find_workers(_own_device(client, device))
        store, tracer = Store(out), Tracer()
        collectors, tasks, cost = self._survey(sweep, store, tracer, Collector, workers, device)
        if cost.disk > (free := shutil.disk_usage(prepare_folder(out)).free):
            raise SettingError(
                f"{out} has {in_units(free)} free, and the study needs {in_units(cost.disk)}: "
                "choose another folder, lower record, or keep only a summary"
            )
        store.tidy()
        riskiest = max(sweep.requests, key=lambda x: x.horizon * (x.dtype == "float32"))
        riskiest.warn_of_drift()

        attrs: dict[str, Any] = {"study": self._described, "new_runs": cost.new_runs}
        attrs |= {"compile_seconds": 0.0, "run_seconds": 0.0}
        if client is not None:  # Whole gaps, since only the workers can say what size suits them.
            tasks = [
                x for c, kept in collectors.items() for x in tasks_for(c, kept, c.request.runs)
            ]
        with contextlib.closing(_play(tasks, tracer, client, progress)) as outcomes:
            for task, outcome in outcomes:
                store.write(task.cell.names.context, outcome.piece)
                collectors[task.cell].add(outcome.piece)
                for name, seconds in outcome.seconds.items():
                    attrs[name] += seconds

        cells = itertools.starmap(_finished, collectors.items())
        devices = {device for collector in collectors.values() for device in collector.devices}
        return combine(sweep, cells).assign_attrs(attrs, device=", ".join(sorted(devices)))

    def _survey(
        self,
        sweep: Sweep,
        store: Store | None,
        tracer: Tracer,
        keeper: type[Coverage],
        workers: list[Any],
        device: str | None,
    ) -> tuple[dict[Cell, Any], list[Task], Cost]:
        """Plan every cell, take in what is stored, and list what is left to play."""
        requests = sweep.requests
        with at(self.name):
            _check_memory(requests, max(request.points for request in requests), 0)
            planned = (self._plan(x, workers, tracer, device) for x in requests)
            cells, working = zip(*planned, strict=True)
            result_bytes, memory = _check_memory(
                [x.request for x in cells], len(all_rounds(sweep)), max(working)
            )

        keepers, tasks = {}, []
        for cell in cells:
            keepers[cell] = keeper(cell.request, cell.names.policies)
            for piece in store.read(*cell.names) if store else ():
                keepers[cell].add(piece)
            tasks += tasks_for(cell, keepers[cell], cell.piece_runs)
        policies = len(requests[0].policies)
        cost = Cost(
            environments=len(requests),
            policies=policies,
            runs=len(requests) * policies * requests[0].runs,
            new_runs=sum(task.runs for task in tasks),
            pieces=len(tasks),
            memory=memory,
            disk=result_bytes + sum(task.piece_bytes for task in tasks),
        )
        return keepers, tasks, cost

    def _plan(
        self, request: Request, workers: list[Any], tracer: Tracer, device: str | None
    ) -> tuple[Cell, int]:
        """A cell, and the memory that playing a piece of it takes."""
        simulation = Simulation(request, workers, tracer=tracer)
        plan, runs = simulation.plan, self._piece_runs or simulation.piece_runs()
        shape, tile = (simulation.arms, simulation.dim), min(plan.tile, runs)
        names = Names.of(simulation)
        where = device, None if plan.choice.is_native else "xla"
        cell = Cell(
            simulation.request, names, *shape, *where, self._piece_runs, tile, runs, tracer.salt
        )
        return cell, plan.working_bytes + simulation.piece_bytes(runs)


def _own_device(client: Any, device: str | None) -> str | None:
    """A head node needs no GPU, and must not take one from a worker beside it."""
    return device if client is None else "cpu"


def _check_memory(requests: list[Request], points: int, working: int) -> tuple[int, int]:
    """The size of the result, and the peak, which allows for the copies that analysis makes."""
    result = len(requests) * max(x.result_bytes(points) for x in requests)
    peak = working + 2 * result
    check_memory(requests[0], peak, len(requests))
    return result, peak


def _check_sizes(value: Any, depth: int = 0) -> None:
    if isinstance(value, int) and not is_finite(value):
        raise SettingError(f"it holds {shown(value)}, which is too large")
    if depth > _DEEPEST:
        raise SettingError(f"lists and tables are nested more than {_DEEPEST} deep")
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _check_sizes(item, depth + 1)


def _finished(cell: Cell, collector: Collector) -> xr.Dataset:
    result = to_dataset(cell.request, collector.finish(), cell.arms, cell.dim)
    check_resolution(cell.request, result)
    return result


def _play(
    tasks: list[Task], tracer: Tracer, client: Any, progress: bool
) -> Generator[tuple[Task, Outcome], None, None]:
    if not tasks:
        return
    rounds = sum(task.rounds for task in tasks)
    if client is None:
        with ProgressBar(rounds, progress) as bar:
            yield from play_here(tasks, tracer, bar.advance)
    else:
        from onlinrel_jax.study import cluster  # Here, because Dask is an extra.

        with cluster.connected(client) as client, ProgressBar(rounds, progress) as bar:
            yield from cluster.play_on(client, tasks, tracer, bar)
