"""Plays tasks on Dask's workers. Only this process touches the disk."""

import asyncio
import collections
import contextlib
import dataclasses
import functools
import hashlib
import queue
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from onlinrel_jax.core.errors import SettingError, SimulationError
from onlinrel_jax.runtime.plan import in_units
from onlinrel_jax.runtime.progress import ProgressBar
from onlinrel_jax.runtime.simulation import Simulation
from onlinrel_jax.study.tasks import Cell, Outcome, Task
from onlinrel_jax.vetting.fingerprint import software
from onlinrel_jax.vetting.tracer import Tracer

try:
    import distributed

    from onlinrel_jax.study import remote
    from onlinrel_jax.study.pickling import pickled
    from onlinrel_jax.study.roster import DYING, MOST_LOSSES, Roster
except ModuleNotFoundError as error:
    raise SettingError("a cluster needs Dask: install onlinrel-jax's extra 'cluster'") from error

_PIECES_A_WORKER = 4  # Enough to keep it busy, and to make an adaptive cluster grow.
_FEWEST_RUNS_A_CORE = 16


@contextlib.contextmanager
def connected(client: Any) -> Iterator["distributed.Client"]:
    """The given Client, or a new one for a scheduler's address."""
    if isinstance(client, distributed.Client):
        if client.asynchronous or client.status != "running":
            raise SettingError("client is closed or asynchronous: make a new, plain Client")
        yield client
        return
    if not isinstance(client, str):
        raise SettingError(f"client must be a Dask Client or an address, not {client!r}")
    try:
        own = distributed.Client(client, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingError(f"cannot reach the scheduler at {client}: {error}") from error
    with own:
        yield own


def play_on(
    client: "distributed.Client",
    gaps: Sequence[Task],
    tracer: Tracer,
    bar: ProgressBar,
) -> Iterator[tuple[Task, Outcome]]:
    """Cut pieces off the gaps, each to suit a worker. One that is refused or lost is cut anew."""
    dispatcher = _Dispatcher(client, gaps, tracer)
    try:
        while dispatcher.waiting or dispatcher.running:
            if finished := dispatcher.next_finished():
                task, outcome = finished
                side_by_side = max(1, len(dispatcher.roster.fit))
                bar.advance(task.rounds, outcome.seconds["run_seconds"] / side_by_side)
                yield task, outcome
    except distributed.KilledWorker as error:
        raise SimulationError(DYING) from error
    except Exception as error:
        if isinstance(error, distributed.CancelledError | OSError) or client.status != "running":
            raise SimulationError(
                f"the cluster was lost: start it, and run again to go on ({error})"
            ) from error
        raise
    finally:
        for future in dispatcher.running:
            future.release()


class _Dispatcher:
    def __init__(self, client: "distributed.Client", gaps: Sequence[Task], tracer: Tracer) -> None:
        self.roster = Roster(client, gaps[0].cell.device)
        self.waiting = collections.deque(gaps)
        self.running: dict[distributed.Future, tuple[Task, str]] = {}  # With whom it was cut for.
        self._client, self._tracer, self._post = client, tracer, _Post(client)
        self._finished: queue.SimpleQueue[distributed.Future] = queue.SimpleQueue()
        self._all_runs = sum(len(gap.instances) * len(gap.seeds) for gap in gaps)
        self._sizes: dict[tuple[Cell, str, int], tuple[int, int]] = {}
        self._losses = 0  # Since a piece last finished.

    def next_finished(self) -> tuple[Task, Outcome] | None:
        """None if about a second has brought no piece."""
        self.roster.update()
        self._send()
        try:
            future = self._finished.get(timeout=1)
        except queue.Empty:
            self._take_back_the_stranded()
            return None
        if future not in self.running:
            return None
        answer = _fetched(self._client, future)
        if isinstance(answer, Outcome):
            self._losses = 0
            return self.running.pop(future)[0], answer
        self._take_back([future])
        if answer is None:
            self._count_a_loss()
        elif answer.reason:
            self.roster.leave_out(answer.worker, answer.reason)
        return None

    def _send(self) -> None:
        fit, load = self.roster.fit, collections.Counter(x for _, x in self.running.values())
        while self.waiting and fit:
            address, cell = min(fit, key=load.__getitem__), self.waiting[0].cell
            if load[address] >= _PIECES_A_WORKER:
                return
            if (key := (cell, address, fit[address].room)) not in self._sizes:
                given = fit[address], self._post.table_bytes(cell), self._all_runs // len(fit)
                try:
                    self._sizes[key] = _tile_and_runs(cell, *given, self._tracer)
                except SettingError as error:
                    self.roster.leave_out(address, f"{error}; or {remote.MORE_MEMORY}")
                    continue
            tile, runs = self._sizes[key]
            task, *rest = self.waiting.popleft().split(runs)
            self.waiting.extendleft(reversed(rest))
            future = self._post.send(task, address, tile)
            future.add_done_callback(self._finished.put)
            self.running[future] = task, address
            load[address] += 1

    def _take_back_the_stranded(self) -> None:
        """Dask moves a lost worker's pieces only to those that run then, never to a later one."""
        if self.roster.leave_out_the_paused():  # Any piece may be waiting for a table there.
            self._take_back([x for x in self.running if not x.done()])
            self._post = _Post(self._client)
        elif any(x not in self.roster.fit for _, x in self.running.values()):
            placed = {key for keys in self._client.processing().values() for key in keys}
            stranded = [
                future
                for future, (_, address) in self.running.items()
                if address not in self.roster.fit and future.key not in placed and not future.done()
            ]
            if any(self.running[x][1] not in self.roster.present for x in stranded):
                self._count_a_loss()
            self._take_back(stranded)

    def _take_back(self, futures: list["distributed.Future"]) -> None:
        for future in reversed(futures):
            self.waiting.appendleft(self.running.pop(future)[0])
            future.release()

    def _count_a_loss(self) -> None:
        self._losses += 1
        if self._losses > MOST_LOSSES:
            raise SimulationError(DYING)


def _fetched(client: "distributed.Client", future: "distributed.Future") -> Any:
    """Its result, or None if its worker is lost first. `result()` could then wait for ever."""

    async def fetch() -> Any:
        fetching = asyncio.ensure_future(future)
        while not (await asyncio.wait([fetching], timeout=1))[0]:
            if not future.done():
                fetching.cancel()
                return None
        return fetching.result()

    return client.sync(fetch)


def _tile_and_runs(
    cell: Cell, machine: remote.Machine, table_bytes: int, share: int, tracer: Tracer
) -> tuple[int, int]:
    """As the worker would choose them, if it were asked to play its `share` of all runs."""
    devices, room = machine.devices, max(0, machine.room - 2 * table_bytes)  # Dask's and JAX's.
    if devices[0].platform == "cpu":
        devices = [x._replace(room=room // len(devices)) for x in devices]
    runs = min(cell.request.runs, max(share, _FEWEST_RUNS_A_CORE * len(devices)))
    request = dataclasses.replace(cell.request, instances=range(runs), seeds=range(1))
    simulation = Simulation(request, devices, tracer=tracer)
    one_run = 2 * simulation.piece_bytes(1)  # The piece before may not yet have been fetched.
    if (fitting := (room - simulation.plan.working_bytes) // one_run) < 1:
        raise SettingError(
            f"one run's records need {in_units(one_run)}, and {in_units(room)} is free for them: "
            "lower record"
        )
    runs = min(cell.asked_runs or min(runs, simulation.piece_runs()), fitting)
    return min(simulation.plan.tile, runs), runs


class _Post:
    """Sends tasks. A table goes once, however many pieces and cells read it."""

    def __init__(self, client: "distributed.Client") -> None:
        self._client = client
        self._tables = weakref.WeakValueDictionary[bytes, distributed.Future]()
        self._pickled = functools.lru_cache(maxsize=1)(pickled)
        self._packed = functools.lru_cache(maxsize=4)(self._pack)

    def table_bytes(self, cell: Cell) -> int:
        return sum(table.nbytes for table in self._pickled(cell)[1])

    def send(self, task: Task, address: str, tile: int) -> "distributed.Future":
        share = task.rows, task.instances, task.seeds
        arguments = software(), task.cell.device, {address: tile}, share, *self._packed(task.cell)
        where = {"workers": [address], "allow_other_workers": True}
        return self._client.submit(remote.play, *arguments, pure=False, **where)

    def _pack(self, cell: Cell) -> list[Any]:
        payload, tables = self._pickled(cell)
        return [payload, *map(self._held, tables)]

    def _held(self, table: memoryview) -> "distributed.Future":
        name = hashlib.sha256(table).digest()
        if (future := self._tables.get(name)) is None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                # A task and not scattered data, so that Dask restores it when a worker is lost.
                future = self._client.submit(bytes, bytes(table), pure=False)
            self._tables[name] = future
        return future
