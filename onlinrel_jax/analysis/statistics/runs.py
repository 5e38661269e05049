"""Finds the independent units among a result's runs. Every error bar rests on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import xarray as xr

from onlinrel_jax.analysis.statistics.joins import (
    check_runs_are_whole,
    over,
    shared_error,
    summary_parts,
)
from onlinrel_jax.core.checks import check_choice, check_flag
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.log_error import LOG_COORDINATES
from onlinrel_jax.core.result import (
    ACCEPTED,
    DIMS,
    LOG_ERROR,
    METRICS,
    RUN_DIMS,
    SECONDS,
    STATE_OF,
    SUMMARY_DIMS,
    is_censored,
)


@dataclass(frozen=True)
class Runs:
    """One metric of a result, as independent units.

    Seeds of one instance share its θ, so they are not independent of each other. With several
    instances, a unit is an instance, averaged over its seeds. With one, a unit is a seed.
    """

    curves: xr.DataArray  # Over policy, instance, seed, round, and any swept dimensions.
    # Of a replay: the standard error that all runs share, since they read the same log.
    log_error: xr.DataArray | None = field(default=None, kw_only=True)

    @staticmethod
    def of(result: xr.Dataset, metric: str) -> "Runs":
        if not isinstance(result, xr.Dataset):
            raise SettingError(f"result must be an xarray Dataset, not {type(result).__name__}")
        if LOG_ERROR in result and "regret" in str(metric):
            raise SettingError("the replay of a log has no regret: pass the metric 'reward'")
        check_choice("metric", metric, metrics_in(result))
        if metric not in result:
            return Summary(*summary_parts(result, metric))
        if result[metric].attrs.get("ancillary_variables") == LOG_ERROR and LOG_ERROR not in result:
            raise SettingError(f"result has lost {LOG_ERROR!r}, which the bands of a log need")
        curves = over(result[metric].astype(float, copy=False), DIMS)
        if metric in METRICS and (LOG_ERROR not in result or ACCEPTED in result):
            check_runs_are_whole(curves, result.get(ACCEPTED))
        curves = curves.drop_vars(LOG_COORDINATES, errors="ignore")
        if metric == "reward" and LOG_ERROR in result:
            return Runs(curves, log_error=shared_error(result, curves))
        return Runs(curves)

    def all_curves(self, needed_by: str) -> xr.DataArray:
        return self.curves

    @property
    def unit(self) -> str:
        return "instance" if self.curves.sizes["instance"] > 1 else "seed"

    @property
    def unit_count(self) -> int:
        return self.curves.sizes[self.unit]

    def units(self) -> xr.DataArray:
        """The curves of the units, along the dimension "unit"."""
        within = "seed" if self.unit == "instance" else "instance"
        return self._uncensored(self.curves.mean(within, skipna=False)).rename({self.unit: "unit"})

    def censored(self) -> dict[str, xr.DataArray]:
        """A table's column for how many runs have not stopped, if the metric is of that kind."""
        if not is_censored(self.curves.name):
            return {}
        return {"censored": (~(abs(self.curves) < np.inf)).sum(RUN_DIMS)}

    def _uncensored(self, means: xr.DataArray) -> xr.DataArray:
        """A mean is unknown while any of its runs has not stopped."""
        return means.where(np.isfinite(means)) if is_censored(self.curves.name) else means

    def mean_and_error(self) -> tuple[xr.DataArray, xr.DataArray]:
        """The mean and its standard error, which is NaN for one unit."""
        units = self.units()
        mean = units.mean("unit", skipna=False)
        if self.unit_count == 1:
            return mean, mean * np.nan
        with np.errstate(invalid="ignore"):  # A width before any data is infinite.
            error = units.std("unit", ddof=1, skipna=False) / np.sqrt(self.unit_count)
        return mean, error if self.log_error is None else (error**2 + self.log_error**2) ** 0.5

    def median(self) -> xr.DataArray:
        return self.curves.median(("instance", "seed"), skipna=False)

    def at(self, round: int | None) -> "Runs":
        """The same runs at one recorded round: by default the last, for each horizon its own.

        Of a replay, that is the last which all runs reached.
        """
        return self._mapped(_round_picker(self.curves, round, of_log=self.log_error is not None))

    def differences(self, first: list[str], second: list[str]) -> "Runs":
        """Run by run. Two policies may use different rows of a log, so its errors add."""
        a, b = (self._mapped(partial(_of_policies, labels)) for labels in (first, second))
        if a.log_error is None or b.log_error is None:
            return Runs(a.curves - b.curves)
        return Runs(a.curves - b.curves, log_error=(a.log_error**2 + b.log_error**2) ** 0.5)

    def _mapped(self, change: Callable[[xr.DataArray], xr.DataArray]) -> "Runs":
        shared = None if self.log_error is None else change(self.log_error)
        return Runs(change(self.curves), log_error=shared)

    def counts(self) -> dict[str, int]:
        instances, seeds = self.curves.sizes["instance"], self.curves.sizes["seed"]
        return {"runs": instances * seeds, "instances": instances, "seeds": seeds}

    def __str__(self) -> str:
        runs, instances, seeds = self.counts().values()
        if runs == 1:
            return "1 run"
        text = f"{runs:,} runs ({_counted(instances, 'instance')} × {_counted(seeds, 'seed')})"
        return text if self.log_error is None else f"{text} of one log"


@dataclass(frozen=True)
class Summary(Runs):
    """A result of summary mode. Its `curves` hold the last round alone."""

    mean: xr.DataArray
    sd: xr.DataArray  # Between units.
    whole: bool  # Whether those two describe just the runs in `curves`.

    def all_curves(self, needed_by: str) -> xr.DataArray:
        raise SettingError(
            f"{needed_by} needs every run's curve, and this result was made in summary mode, "
            "which keeps runs only at the horizon"
        )

    def mean_and_error(self) -> tuple[xr.DataArray, xr.DataArray]:
        if not self.whole:
            self.all_curves("the mean curve of a join, a difference or a selection of runs")
        mean, sd = self._uncensored(self.mean.drop_attrs()), self.sd.drop_attrs()
        return mean, sd / np.sqrt(self.unit_count)

    def median(self) -> xr.DataArray:
        return self.mean * np.nan

    def censored(self) -> dict[str, xr.DataArray]:
        return dict.fromkeys(super().censored(), self.mean * np.nan)

    def at(self, round: int | None) -> Runs:
        mean, sd = map(_round_picker(self.mean, round), (self.mean, self.sd))
        if (self.curves["round"].variable == mean["round"].variable).all():
            return Runs(self.curves)
        return Summary(
            self.curves.assign_coords(round=mean["round"].variable), mean, sd, self.whole
        )


def is_better_high(metric: str, declared: bool | None) -> bool:
    if declared is None:
        return metric in ("reward", "stopped")
    check_flag("higher_is_better", declared)
    return declared


def metrics_in(result: xr.Dataset) -> list[str]:
    others = "arm", ACCEPTED, LOG_ERROR, SECONDS
    names = [str(k) for k, x in result.items() if k not in others and STATE_OF not in x.attrs]
    stems = [x.removesuffix("_mean") for x in names if METRICS.keys().isdisjoint(names)]
    return [x for x in stems if {f"{x}_{part}" for part in SUMMARY_DIMS} <= set(names)] or names


def _round_picker(
    curves: xr.DataArray, round: int | None, *, of_log: bool = False
) -> Callable[[xr.DataArray], xr.DataArray]:
    """What selects that round, or the last, from an array like `curves`."""
    rounds, known = curves["round"], curves.notnull()
    if round is None:
        others = set(curves.dims) - {"horizon", "round"}
        reached = known.all(others) if of_log else known.any(others)
        if of_log and not reached.any():
            raise SettingError(
                f"the log ran out in some runs before round {rounds.min().item():,}, the first "
                "that was recorded: lower the horizon, or use ol.estimate_value"
            )
        place = rounds.where(reached, 0).argmax("round").variable
    elif round in rounds.values:
        place = rounds.values.tolist().index(round)
    else:
        raise SettingError(f"round {round!r} was not recorded")
    if curves.name in METRICS and "horizon" not in curves.dims and not of_log:
        known = known.any(set(RUN_DIMS) & set(curves.dims))
        if (known.any("round") & ~known.isel(round=place)).any():
            raise SettingError(
                f"round {rounds[place].item():,} was not recorded in all of the result, as when "
                "results with different horizons are joined: name a round that they all have"
            )
    return lambda values: values.isel(round=place)


def _of_policies(labels: list[str], values: xr.DataArray) -> xr.DataArray:
    return values.sel(policy=labels).drop_vars("policy")


def main_metric(result: xr.Dataset) -> str:
    return "reward" if LOG_ERROR in result else "regret"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
