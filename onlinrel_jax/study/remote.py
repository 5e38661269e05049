"""What runs on a cluster's worker."""

import functools
import pickle
from typing import Any, NamedTuple

import distributed

from onlinrel_jax.backend.devices import RemoteDevice, find_workers, room_for_each
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.study.tasks import Cell, Names, Outcome, Task
from onlinrel_jax.vetting.fingerprint import Fingerprinter, software


class Refusal(NamedTuple):
    worker: str
    reason: str


def survey(versions: dict[str, str], device: str | None) -> list[RemoteDevice] | str:
    """What this worker would play on, or why it cannot."""
    for name, version in versions.items():
        if software().get(name) != version:
            return f"it has {name} {software().get(name)}, not {version}"
    try:
        workers = find_workers(device)
    except SettingError as error:
        return str(error)
    return [RemoteDevice(workers[0].platform, room_for_each(workers))] * len(workers)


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
    address = distributed.get_worker().address
    if isinstance(reason := survey(versions, device), str):
        return Refusal(address, reason)
    try:
        task = Task(_opened(payload, *tables), *share)
    except (ImportError, AttributeError) as error:
        return Refusal(address, f"it lacks code that the study uses: {error}")
    simulation = task.cell.simulation(task.rows, Fingerprinter(task.cell.salt), tiles.get(address))
    if Names.of(simulation) != task.names:
        return Refusal(address, "it has another copy of the code of a policy or the environment")
    return task.play(simulation, lambda rounds: None)


def hold(table: Any) -> Any:
    """A task and not scattered data, so that Dask can restore it when a worker is lost."""
    return table


@functools.lru_cache(maxsize=8)  # Unpickling again would make new functions, each compiled anew.
def _opened(payload: bytes, *tables: bytes) -> Cell:
    return pickle.loads(payload, buffers=tables)
