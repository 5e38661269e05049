"""Plays tasks on Dask's workers. Only this process touches the disk."""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import queue
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from onlinrel_jax.backend.devices import RemoteDevice
from onlinrel_jax.core.errors import SettingError, SimulationError
from onlinrel_jax.runtime.simulation import Simulation
from onlinrel_jax.study.tasks import Cell, Outcome, Task
from onlinrel_jax.vetting.fingerprint import Fingerprinter, software

try:
    import distributed

    from onlinrel_jax.study import remote
    from onlinrel_jax.study.pickling import pickled
except ModuleNotFoundError as error:
    raise SettingError("a cluster needs Dask: install onlinrel-jax's extra 'cluster'") from error

_PIECES_A_WORKER = 4  # Enough to keep it busy, and to make an adaptive cluster grow.
_GRACE_SECONDS = 60  # For a fit worker to join, when those present are all unfit.
_FEWEST_RUNS_A_CORE = 16


@contextlib.contextmanager
def connected(client: Any) -> Iterator["distributed.Client"]:
    """The given Client, or a new one for a scheduler's address."""
    if isinstance(client, distributed.Client):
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
    fingerprinter: Fingerprinter,
    on_progress: Callable[[int], Any],
) -> Iterator[tuple[Task, Outcome]]:
    """Cut pieces off the gaps, each to suit a worker.

    Dask replays what a lost worker held. What an unfit worker refuses is sent to another.
    """
    roster, post = _Roster(client, gaps[0].cell.device), _Post(client)
    waiting = collections.deque(gaps)
    running: dict[distributed.Future, tuple[Task, str]] = {}
    finished: queue.SimpleQueue[distributed.Future] = queue.SimpleQueue()
    all_runs = sum(len(gap.instances) * len(gap.seeds) for gap in gaps)

    @functools.cache
    def sizes(cell: Cell, address: str) -> tuple[int, int]:
        return _tile_and_runs(cell, roster.fit[address], all_runs // len(roster.fit), fingerprinter)

    try:
        while waiting or running:
            roster.update()
            load = collections.Counter(address for _, address in running.values())
            while waiting and roster.fit:
                address = min(roster.fit, key=load.__getitem__)
                if load[address] >= _PIECES_A_WORKER:
                    break
                tile, runs = sizes(waiting[0].cell, address)
                task, *rest = waiting.popleft().split(runs)
                waiting.extendleft(reversed(rest))
                future = post.send(task, address, tile)
                future.add_done_callback(finished.put)
                running[future] = task, address
                load[address] += 1
            try:
                future = finished.get(timeout=1)
            except queue.Empty:
                continue
            (task, _), answer = running.pop(future), future.result()
            if isinstance(answer, remote.Refusal):
                roster.leave_out(*answer)
                waiting.appendleft(task)
            else:
                on_progress(task.rounds)
                yield task, answer
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise SimulationError(f"the cluster lost a piece; run again to go on: {error}") from error
    finally:
        for future in running:
            future.release()


def _tile_and_runs(
    cell: Cell, devices: list[RemoteDevice], share: int, fingerprinter: Fingerprinter
) -> tuple[int, int]:
    """As the worker would choose them, if it were asked to play its `share` of all runs."""
    runs = min(cell.request.runs, max(share, _FEWEST_RUNS_A_CORE * len(devices)))
    request = dataclasses.replace(cell.request, instances=range(runs), seeds=range(1))
    simulation = Simulation(request, devices, fingerprinter=fingerprinter)
    runs = cell.asked_runs or min(runs, simulation.piece_runs())
    return min(simulation.plan.tile, runs), runs


class _Roster:
    """The workers that are present and fit, each with its devices."""

    def __init__(self, client: "distributed.Client", device: str | None) -> None:
        self.fit: dict[str, list[RemoteDevice]] = {}
        self._client, self._device = client, device
        self._unfit: dict[str, str] = {}
        self._hopeful_at = time.monotonic()
        self._lure = client.submit(remote.hold, None, pure=False)  # It wakes an adaptive cluster.

    def update(self) -> None:
        present = list(self._client.nthreads())
        self.fit = {address: x for address, x in self.fit.items() if address in present}
        if new := [x for x in present if x not in self.fit and x not in self._unfit]:
            answers = self._client.run(
                remote.survey, software(), self._device, workers=new, on_error="return"
            )
            for address, answer in answers.items():
                if isinstance(answer, list):
                    self.fit[address] = answer
                elif not isinstance(answer, OSError):  # That one is gone, or is asked again.
                    self.leave_out(address, str(answer))
        cluster = self._client.cluster
        queued = cluster is not None and len(cluster.plan) > len(present)
        if queued or not present or not all(address in self._unfit for address in present):
            self._hopeful_at = time.monotonic()
        elif cluster is not None or time.monotonic() - self._hopeful_at > _GRACE_SECONDS:
            raise SimulationError(f"no worker can run this study: {self._unfit[present[0]]}")

    def leave_out(self, address: str, reason: str) -> None:
        if address not in self._unfit:
            warnings.warn(f"worker {address} is left out: {reason}", stacklevel=2)
        self._unfit[address] = reason
        self.fit.pop(address, None)


class _Post:
    """Sends tasks. A table goes once, however many pieces and cells read it."""

    def __init__(self, client: "distributed.Client") -> None:
        self._client = client
        self._tables = weakref.WeakValueDictionary[bytes, distributed.Future]()
        self._pickled = functools.lru_cache(maxsize=4)(self._pack)

    def send(self, task: Task, address: str, tile: int) -> "distributed.Future":
        share = task.rows, task.instances, task.seeds
        arguments = software(), task.cell.device, {address: tile}, share, *self._pickled(task.cell)
        where = {"workers": [address], "allow_other_workers": True}
        return self._client.submit(remote.play, *arguments, pure=False, **where)

    def _pack(self, cell: Cell) -> list[Any]:
        payload, tables = pickled(cell)
        return [payload, *map(self._held, tables)]

    def _held(self, table: memoryview) -> "distributed.Future":
        name = hashlib.sha256(table).digest()
        if (future := self._tables.get(name)) is None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                future = self._client.submit(remote.hold, bytes(table), pure=False)
            self._tables[name] = future
        return future
