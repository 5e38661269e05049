"""Which of a cluster's workers can play, and how long to wait while none can."""

import asyncio
import collections
import math
import time
import warnings
from typing import Any

import dask
import distributed

from onlinrel_jax.core.errors import SimulationError
from onlinrel_jax.study import remote
from onlinrel_jax.vetting.fingerprint import software

MOST_LOSSES = 3  # In a row. It is what Dask allows a task.
DYING = (
    "workers keep dying on this study, and their logs say why. If it is for memory, raise their "
    "--memory-limit or lower piece_runs. Then run again to go on"
)

_GRACE_SECONDS = 60  # For a fit worker to join when all are unfit, and before a wait is reported.
# With no worker at all, unless Dask's own setting says otherwise. A queued job may never start.
_PATIENCE, _PATIENCE_IF_QUEUED = "10 minutes", "48 hours"
_SURVEY_SECONDS = 300  # As long as Dask waits for a worker's heartbeat.
_PAUSED_SECONDS = 10  # Dask resumes a worker as soon as it has freed a finished piece's memory.


class Roster:
    def __init__(self, client: distributed.Client, device: str | None) -> None:
        self.present: list[str] = []
        self.fit: dict[str, remote.Machine] = {}
        self._client, self._device = client, device
        self._unfit: dict[str, str] = {}
        self._unanswered = collections.Counter[str]()  # Surveys.
        self._lost_in_surveys = 0  # Since a worker was last fit.
        self._paused_at: dict[str, float] = {}
        self._fit_at = self._queued_at = time.monotonic()
        self._has_warned = False
        self._lure = client.submit(int, pure=False)  # It wakes an adaptive cluster.

    def update(self) -> None:
        """Raises a SimulationError once no fit worker is to be expected."""
        self.present = list(self._client.nthreads())
        self.fit = {address: x for address, x in self.fit.items() if address in self.present}
        # A worker that is started again may get the address that it had.
        self._unfit = {address: x for address, x in self._unfit.items() if address in self.present}
        if new := [x for x in self.present if x not in self.fit and x not in self._unfit]:
            self._survey(new)
        if self.fit:
            self._fit_at = self._queued_at = time.monotonic()
            self._has_warned, self._lost_in_surveys = False, 0
        else:
            self._wait_or_give_up()

    def leave_out(self, address: str, reason: str) -> None:
        if address not in self._unfit:
            warnings.warn(f"worker {address} is left out: {reason}", stacklevel=2)
        self._unfit[address] = reason
        self.fit.pop(address, None)

    def leave_out_the_paused(self) -> bool:
        """Whether there were any. Dask takes no work from a worker that it has paused for good."""
        now, workers = time.monotonic(), self._client.scheduler_info(n_workers=-1)["workers"]
        self._paused_at = {
            address: self._paused_at.get(address, now)
            for address, x in workers.items()
            if x["status"] == "paused" and not x["metrics"]["task_counts"].get("executing")
        }
        stuck = [x for x, since in self._paused_at.items() if now - since > _PAUSED_SECONDS]
        for address in stuck:
            self._paused_at[address] = math.inf  # Once is enough.
            self.leave_out(address, f"Dask has paused it for lack of memory: {remote.MORE_MEMORY}")
        return bool(stuck)

    def _survey(self, addresses: list[str]) -> None:
        async def ask(address: str) -> tuple[str, Any]:
            asked = self._client.run(
                remote.survey, software(), self._device, workers=[address], on_error="return"
            )
            try:
                return address, (await asyncio.wait_for(asked, _SURVEY_SECONDS))[address]
            except TimeoutError:  # It is suspended, or its GPU's driver hangs.
                return address, f"it gave no answer in {_SURVEY_SECONDS} seconds"

        answers = dict(self._client.sync(lambda: asyncio.gather(*map(ask, addresses))))
        for address, answer in answers.items():
            if isinstance(answer, remote.Machine):
                self.fit[address] = answer
                del self._unanswered[address]
            elif isinstance(answer, OSError) and self._unanswered[address] < MOST_LOSSES - 1:
                self._unanswered[address] += 1  # It is gone, or is asked again.
            else:
                self.leave_out(address, str(answer))
        self._lost_in_surveys += any(isinstance(x, OSError) for x in answers.values())
        if not self.fit and self._lost_in_surveys > MOST_LOSSES:
            raise SimulationError(DYING)

    def _wait_or_give_up(self) -> None:
        now, cluster = time.monotonic(), self._client.cluster
        # Not its `plan`, which goes on listing the jobs that have ended.
        if cluster is not None and len(cluster.requested) > len(self.present):
            self._queued_at = now
            _give_up_after(_PATIENCE_IF_QUEUED, now - self._fit_at)
        elif not self.present or len(self._unfit) < len(self.present):
            _give_up_after(_PATIENCE, now - self._queued_at)
        elif cluster is not None or now - self._fit_at > _GRACE_SECONDS:
            raise SimulationError(f"no worker can run this study: {self._unfit[self.present[0]]}")
        if now - self._fit_at > _GRACE_SECONDS and not self._has_warned:
            self._has_warned = True
            warnings.warn("the study is waiting for a worker to join the cluster", stacklevel=2)


def _give_up_after(usual: str, waited: float) -> None:
    patience = dask.config.get("distributed.scheduler.no-workers-timeout") or usual
    if waited > dask.utils.parse_timedelta(patience):
        raise SimulationError(
            f"the cluster has had no worker for {patience}: start one, and run again to go on. "
            "To wait longer, set DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT=100h"
        )
