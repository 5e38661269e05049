"""What every result of an environment holds: regret, or for a log only rewards and their error."""

import dataclasses
import warnings
from typing import ClassVar

import numpy as np
import xarray as xr

from onlinrel_jax.core.environment import Environment, Log
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.log_error import LOG_AXIS, LOG_COORDINATES, facts_of, log_error
from onlinrel_jax.core.metric import Metric
from onlinrel_jax.core.result import ACCEPTED, LOG_ERROR, STOPPED_AFTER
from onlinrel_jax.metrics import identification, regret


class Ledger:
    sums: ClassVar[dict[str, Metric]] = {
        "regret": regret.Regret(),
        "realized_regret": regret.RealizedRegret(),
        "reward": regret.Reward(),
    }
    # What tells when each run stopped, if a policy can.
    counters: ClassVar[dict[str, Metric]] = {STOPPED_AFTER: identification.StoppedAfter()}
    knows_means: ClassVar[bool] = True

    def check_summary(self) -> None:
        pass

    def closed(self, curves: xr.Dataset) -> xr.Dataset:
        return curves


class OpenLedger(Ledger):
    """An environment's own `respond` gives a gap, and no best mean to take the reward from."""

    sums: ClassVar = {name: Ledger.sums[name] for name in ("regret", "reward")}


@dataclasses.dataclass(frozen=True, eq=False)
class LogLedger(Ledger):
    log: Log

    sums: ClassVar = {
        "reward": regret.Reward(),
        "squared_reward": regret.SquaredReward(),
        ACCEPTED: identification.Rounds(),
    }
    counters: ClassVar = {}
    knows_means: ClassVar[bool] = False

    def check_summary(self) -> None:
        raise SettingError("summary cannot be used on a log, whose runs end at different rounds")

    def closed(self, curves: xr.Dataset) -> xr.Dataset:
        return _summed_up(curves, self.log)


def ledger_of(environment: Environment) -> Ledger:
    if log := environment.log():
        return LogLedger(log)
    return OpenLedger() if environment.responds() else Ledger()


def _summed_up(curves: xr.Dataset, log: Log) -> xr.Dataset:
    """Blank the rounds after the log's end, and find each run's rounds and the log's own error."""
    unplayed = curves[ACCEPTED].values < curves["round"].values
    for name, curve in curves.items():
        if name != ACCEPTED:
            curve.values[unplayed] = np.nan if curve.dtype.kind == "f" else -1
    facts = (xr.full_like(curves["policy"], fact, float) for fact in facts_of(log))
    sources = [curves["reward"].copy(), curves["squared_reward"], *facts]
    accepted = curves[ACCEPTED].isel(round=-1, drop=True).astype(np.int64)
    described = {
        ACCEPTED: accepted.assign_attrs(long_name="rounds accepted"),
        LOG_ERROR: log_error(*sources).assign_attrs(
            long_name="standard error of the reward that is due to the log"
        ),
    }
    kept = {
        name: ((*x.dims, LOG_AXIS), x.values[..., None])
        for name, x in zip(LOG_COORDINATES, sources, strict=True)
    }
    curves["reward"].attrs["ancillary_variables"] = LOG_ERROR
    return curves.drop_vars("squared_reward").assign(described).assign_coords(kept)


def warn_if_exhausted(result: xr.Dataset) -> None:
    if ACCEPTED not in result:
        return
    accepted = result[ACCEPTED]
    short = accepted < result.coords.get("horizon", result["round"].max())
    if short.any():
        counts = accepted.where(short)
        warnings.warn(
            f"the log ran out in {int(short.sum()):,} of {short.size:,} runs, after "
            f"{counts.min():,.0f} to {counts.max():,.0f} accepted rounds. They are NaN from there "
            "on, and tables show the last recorded round that all runs reached",
            stacklevel=3,
        )
