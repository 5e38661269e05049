"""What runs on a cluster's worker."""

import functools
import pickle
import threading
from typing import NamedTuple

import distributed
import psutil

from onlinrel_jax.backend.compiling import forget_all
from onlinrel_jax.backend.devices import RemoteDevice, find_workers, on_device, room_for_each
from onlinrel_jax.backend.limits import free_memory
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.runtime.plan import in_units
from onlinrel_jax.study.tasks import Cell, Names, Outcome, Task
from onlinrel_jax.vetting.fingerprint import software
from onlinrel_jax.vetting.tracer import Tracer

MORE_MEMORY = "start it with a higher --memory-limit, or with 0 for none"
_OWN_BYTES = 6 * 10**8  # Python and JAX, once they have compiled a simulation.
_COMPILING_BYTES = 3 * 10**8

_playing = threading.Lock()  # A piece is cut for all of a worker, however many threads it has.


class Machine(NamedTuple):
    """What a worker can give to a piece."""

    devices: list[RemoteDevice]
    room: int  # On its host.


class Refusal(NamedTuple):
    worker: str
    reason: str | None  # None if it is only that piece, cut for another, that does not suit it.


def survey(
    versions: dict[str, str], device: str | None, dask_worker: distributed.Worker
) -> Machine | str:
    """What this worker would play on, or why it cannot."""
    if reason := _objection(versions, device):
        return reason
    _opened.cache_clear()  # An earlier study's tables would count as taken.
    if (room := _room(dask_worker)) <= 0:
        limit = in_units(dask_worker.memory_manager.memory_limit or 0)
        return f"its memory limit of {limit} leaves no room beside Python and JAX: {MORE_MEMORY}"
    workers = find_workers(device)
    each = RemoteDevice(workers[0].platform, room_for_each(workers))
    return Machine([each] * len(workers), room)


def play(
    versions: dict[str, str],
    device: str | None,
    tiles: dict[str, int],
    share: tuple,
    payload: bytes,
    *tables: bytes,
) -> Outcome | Refusal:
    """The worker first proves that it would compute the same program.

    `tiles` has the tile for the worker that the piece was cut for. Dask may hand it to another.
    """
    worker = distributed.get_worker()
    if reason := _objection(versions, device):
        return Refusal(worker.address, reason)
    with _playing, on_device(device):
        try:
            cell, tracer = _opened(payload, *tables)
        except (ImportError, AttributeError) as error:
            return Refusal(worker.address, f"it lacks code that the study uses: {error}")
        task, tile = Task(cell, *share), tiles.get(worker.address)
        simulation = cell.simulation(task.rows, tracer, tile)
        if Names.of(simulation) != task.names:
            reason = "it has another copy of the code of a policy or the environment"
            return Refusal(worker.address, reason)
        piece_bytes = simulation.piece_bytes(len(task.instances) * len(task.seeds))
        if tile is None and simulation.plan.working_bytes + piece_bytes > _room(worker):
            return Refusal(worker.address, None)
        return task.play(simulation, lambda rounds: None)


def _objection(versions: dict[str, str], device: str | None) -> str | None:
    for name, version in versions.items():
        if software().get(name) != version:
            return f"it has {name} {software().get(name)}, not {version}"
    try:
        find_workers(device)
    except SettingError as error:
        return str(error)
    return None


def _room(worker: distributed.Worker) -> int:
    """The bytes that it can take on its host before Dask pauses or kills it."""
    memory = worker.memory_manager
    if not memory.memory_limit:
        return free_memory()
    allowed = int(memory.memory_limit * (memory.memory_pause_fraction or 0.8))
    return min(free_memory(), allowed - max(psutil.Process().memory_info().rss, _OWN_BYTES))


@functools.lru_cache(maxsize=8)  # Unpickling again would make new functions, each compiled anew.
def _opened(payload: bytes, *tables: bytes) -> tuple[Cell, Tracer]:
    """The payload holds the salt of one call of a study, so no trace outlives that call."""
    # The tables and programs of a sweep's earlier cells would pile up beyond the worker's limit.
    if _room(distributed.get_worker()) < _COMPILING_BYTES + sum(map(len, tables)):
        _opened.cache_clear()
        forget_all()
    cell = pickle.loads(payload, buffers=tables)
    return cell, Tracer(cell.salt)
