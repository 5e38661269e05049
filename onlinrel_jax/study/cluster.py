"""Plays tasks on Dask's workers. Only this process touches the disk."""

import collections
import contextlib
import functools
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from onlinrel_jax.core.errors import SettingError, SimulationError
from onlinrel_jax.engine.devices import find_workers
from onlinrel_jax.engine.fingerprint import Sealer, software
from onlinrel_jax.study.tasks import Names, Outcome, Task

try:
    import distributed

    from onlinrel_jax.study.parcels import to_parcel
except ModuleNotFoundError as error:
    raise SettingError("a cluster needs Dask: install onlinrel-jax's extra 'cluster'") from error


class Refusal(NamedTuple):
    worker: str
    reason: str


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
    client: "distributed.Client", tasks: Iterable[Task], on_progress: Callable[[int], Any]
) -> Iterator[tuple[Task, Outcome]]:
    """Dask replays what a lost worker held. What an unfit worker refuses is sent to another."""
    waiting = collections.deque(tasks)
    running: dict[distributed.Future, Task] = {}
    unfit: dict[str, str] = {}
    parcel_of = functools.lru_cache(maxsize=8)(to_parcel)
    try:
        while waiting or running:
            workers = client.nthreads()
            fit = [address for address in workers if address not in unfit]
            if workers and not fit:
                raise SimulationError(f"no worker can run this study: {unfit[next(iter(workers))]}")
            # A short queue: enough to keep all busy, and to make an adaptive cluster grow.
            while waiting and len(running) < 4 * sum(workers.values()) + 16:
                task = waiting.popleft()
                arguments = software(), parcel_of(task.cell), *task[1:]
                where = {"workers": fit, "allow_other_workers": True} if unfit and fit else {}
                running[client.submit(_play, *arguments, pure=False, **where)] = task
            for future in distributed.wait(list(running), return_when="FIRST_COMPLETED").done:
                task, answer = running.pop(future), future.result()
                if isinstance(answer, Refusal):
                    if answer.worker not in unfit:
                        warnings.warn(
                            f"worker {answer.worker} is left out: {answer.reason}", stacklevel=2
                        )
                    unfit[answer.worker] = answer.reason
                    waiting.appendleft(task)
                else:
                    on_progress(task.rounds)
                    yield task, answer
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise SimulationError(f"the cluster lost a piece; run again to go on: {error}") from error
    finally:
        for future in running:
            future.release()


def _play(versions: dict[str, str], parcel: bytes, *share: Any) -> Outcome | Refusal:
    """Runs on a worker, which first proves that it would compute the same program."""
    address = distributed.get_worker().address
    for name, version in versions.items():
        if software().get(name) != version:
            return Refusal(address, f"it has {name} {software().get(name)}, not {version}")
    try:
        task = Task(_opened(parcel), *share)
    except (ImportError, AttributeError) as error:
        return Refusal(address, f"it lacks code that the study uses: {error}")
    try:
        find_workers(task.cell.device)
    except SettingError as error:
        return Refusal(address, str(error))
    simulation = task.cell.simulation(task.rows, Sealer())
    if Names.of(simulation) != task.names:
        return Refusal(address, "it has another copy of the code of a policy or the environment")
    return task.play(simulation, lambda rounds: None)


# Unpickling again would make new functions, and each would be compiled anew.
_opened = functools.lru_cache(maxsize=8)(pickle.loads)
