"""Finds the independent units among a result's runs. Every error bar rests on them."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import xarray as xr

from onlinrel_jax.analysis.statistics.experiments import check_pooled
from onlinrel_jax.analysis.statistics.joins import (
    check_runs_are_whole,
    over,
    shared_error,
    summary_parts,
)
from onlinrel_jax.analysis.statistics.rounds import round_picker
from onlinrel_jax.core.checks import check_choice, check_flag
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.identity import IDS
from onlinrel_jax.core.log_error import LOG_COORDINATES
from onlinrel_jax.core.result import (
    ACCEPTED,
    DIMS,
    LOG_ERROR,
    METRICS,
    ON_REQUEST,
    OUTLASTS_STOPPING,
    RATES,
    RUN_DIMS,
    SECONDS,
    STATE_OF,
    STOPPED_AFTER,
    SUMMARY_DIMS,
    TRACES,
    is_censored,
)


@dataclass(frozen=True)
class Runs:
    """One metric of a result, as independent units.

    Seeds of one instance share its θ, so they are not independent of each other. With several
    instances, a unit is an instance, averaged over its seeds. With one, a unit is a seed.
    """

    recorded: xr.DataArray  # Over policy, instance, seed, round, and any swept or further axes.
    _: KW_ONLY
    # Of a replay: the standard error that all runs share, since they read the same log.
    log_error: xr.DataArray | None = None
    # Each run's last round, if some stopped early and the metric then merely stands still.
    stopped_after: xr.DataArray | None = None
    values_are: Literal["numbers", "rates", "differences of rates"] = "numbers"

    @staticmethod
    def of(result: xr.Dataset, metric: str) -> "Runs":
        attrs = variable_of(result, metric).attrs
        check_pooled(result, metric)
        stops = _stops(result, metric, attrs)
        result = result.drop_vars([*IDS, STOPPED_AFTER], errors="ignore")
        runs = _read(result, metric)
        is_rate = _is_rate(metric, runs.recorded, result.get(f"{metric}_mean", runs.recorded))
        return replace(runs, stopped_after=stops, values_are="rates" if is_rate else "numbers")

    @cached_property
    def curves(self) -> xr.DataArray:
        return self._while_playing(self.recorded)

    def _while_playing(self, values: xr.DataArray) -> xr.DataArray:
        """Beside other policies, one has no value at a round that some of its runs did not play."""
        if self.stopped_after is None or values.sizes["policy"] == 1:
            return values
        return values.where(~(values["round"] > self.stopped_after.min(RUN_DIMS)))

    def all_curves(self, needed_by: str) -> xr.DataArray:
        return self.curves

    @property
    def unit(self) -> str:
        return "instance" if self.recorded.sizes["instance"] > 1 else "seed"

    @property
    def unit_count(self) -> int:
        return self.recorded.sizes[self.unit]

    @cached_property
    def units(self) -> xr.DataArray:
        """The curves of the units, along the dimension "unit"."""
        within = "seed" if self.unit == "instance" else "instance"
        return self._uncensored(self.curves.mean(within, skipna=False)).rename({self.unit: "unit"})

    def censored(self) -> dict[str, xr.DataArray]:
        """A table's column for how many runs have not stopped, if the metric is of that kind."""
        if not is_censored(self.curves.name):
            return {}
        return {"censored": (~(abs(self.curves) < np.inf)).sum(RUN_DIMS)}

    def stopped(self) -> dict[str, xr.DataArray]:
        """A table's column for how many runs stopped before its round, if any did."""
        if self.stopped_after is None:
            return {}
        counts = (self.stopped_after < self.recorded["round"]).sum(RUN_DIMS)
        return {"stopped": counts} if counts.any() else {}

    def _uncensored(self, means: xr.DataArray) -> xr.DataArray:
        """A mean is unknown while any of its runs has not stopped."""
        return means.where(np.isfinite(means)) if is_censored(self.curves.name) else means

    def mean_and_error(self) -> tuple[xr.DataArray, xr.DataArray]:
        """The mean and its standard error, which is NaN for one unit."""
        error = self.sd() / np.sqrt(self.unit_count)
        shared = self.log_error
        return self._moments["mean"], error if shared is None else (error**2 + shared**2) ** 0.5

    def sd(self) -> xr.DataArray:
        """Between units."""
        return self._moments["sd"]

    def skewness(self) -> xr.DataArray:
        return self._moments["skew"]

    @cached_property
    def _moments(self) -> xr.Dataset:
        count, mean = self.unit_count, self.units.mean("unit", skipna=False)
        with np.errstate(invalid="ignore"):  # A width before any data is infinite.
            residuals = (self.units - mean).drop_vars("unit", errors="ignore")
            squares, cubes = (
                xr.dot(*[residuals] * power, dim="unit", optimize=False) for power in (2, 3)
            )
        skew = (cubes * count**0.5 / squares**1.5).where(squares != 0, 0)
        sd = (squares / (count - 1 or np.nan)) ** 0.5
        return xr.Dataset({"mean": mean, "sd": sd, "skew": skew})

    def median(self) -> xr.DataArray:
        return self.curves.median(("instance", "seed"), skipna=False)

    def at(self, round: int | None) -> "Runs":
        """The same runs at one recorded round: by default the last, for each horizon its own.

        Of a replay, that is the last which all runs reached.
        """
        pick = round_picker(self.recorded, round, of_log=self.log_error is not None)
        shared = None if self.log_error is None else pick(self.log_error)
        return replace(self, recorded=pick(self.recorded), log_error=shared)

    def differences(self, first: list[str], second: list[str]) -> "Runs":
        """Run by run. Two policies may use different rows of a log, so its errors add."""

        def paired(values: xr.DataArray | None, join: Callable) -> xr.DataArray | None:
            if values is None:
                return None
            return join(*(values.sel(policy=x).drop_vars("policy") for x in (first, second)))

        return Runs(
            paired(self.curves, np.subtract).rename(self.curves.name),  # type: ignore[union-attr]
            log_error=paired(self.log_error, np.hypot),
            stopped_after=paired(self.stopped_after, np.fmin),
            values_are="differences of rates" if self.values_are == "rates" else "numbers",
        )

    def counts(self) -> dict[str, int]:
        instances, seeds = self.recorded.sizes["instance"], self.recorded.sizes["seed"]
        return {"runs": instances * seeds, "instances": instances, "seeds": seeds}

    def __str__(self) -> str:
        runs, instances, seeds = self.counts().values()
        text = f"{runs:,} runs ({_counted(instances, 'instance')} × {_counted(seeds, 'seed')})"
        text = "1 run" if runs == 1 else text if self.log_error is None else f"{text} of one log"
        if not self.stopped():
            return text
        if self.recorded.sizes["policy"] == 1:
            return f"{text}; a run that has stopped keeps its last value"
        return f"{text}; a policy has no value once one of its runs has stopped"


@dataclass(frozen=True)
class Summary(Runs):
    """A result of summary mode. Its `curves` hold the last round alone."""

    moments: xr.Dataset  # The mean, and the sd and the skew between units.
    whole: bool  # Whether those describe just the runs in `curves`.

    def all_curves(self, needed_by: str) -> xr.DataArray:
        raise SettingError(
            f"{needed_by} needs every run's curve, and this result was made in summary mode, "
            "which keeps runs only at the horizon"
        )

    @cached_property
    def _moments(self) -> xr.Dataset:
        if not self.whole:
            self.all_curves("the mean curve of a join, a difference or a selection of runs")
        moments = self.moments.drop_attrs()
        return moments.assign(mean=self._uncensored(moments["mean"])).map(self._while_playing)

    def median(self) -> xr.DataArray:
        return self.moments["mean"] * np.nan

    def censored(self) -> dict[str, xr.DataArray]:
        return dict.fromkeys(super().censored(), self.median())

    def at(self, round: int | None) -> Runs:
        pick = round_picker(self.moments["mean"].rename(self.recorded.name), round)
        moments = self.moments.map(pick, keep_attrs=True)
        if (self.recorded["round"].variable == moments["round"].variable).all():
            return Runs(self.recorded, stopped_after=self.stopped_after, values_are=self.values_are)
        finals = self.recorded.assign_coords(round=moments["round"].variable)
        return replace(self, recorded=finals, moments=moments)


def variable_of(result: xr.Dataset, metric: str) -> xr.DataArray:
    """The one that holds the metric's runs."""
    if not isinstance(result, xr.Dataset):
        raise SettingError(f"result must be an xarray Dataset, not {type(result).__name__}")
    if LOG_ERROR in result and "regret" in str(metric):
        raise SettingError("the replay of a log has no regret: pass the metric 'reward'")
    names = metrics_in(result)
    if metric not in names and (members := members_of(metric, names)):
        raise SettingError(
            f"the metric {metric!r} has several members: name one of {', '.join(members)}"
        )
    check_choice("metric", metric, names)
    return result[metric if metric in result else f"{metric}_final"]


def _read(result: xr.Dataset, metric: str) -> Runs:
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


def _stops(result: xr.Dataset, metric: str, attrs: dict) -> xr.DataArray | None:
    if OUTLASTS_STOPPING in attrs or metric in ON_REQUEST.keys() - {"switches"}:
        return None
    if STOPPED_AFTER not in result.variables:
        if attrs.get("ancillary_variables") == STOPPED_AFTER:
            raise SettingError(
                f"result has lost {STOPPED_AFTER!r}, which tells the rounds that each run played: "
                "keep its coordinates, and use compare or baseline for differences"
            )
        return None
    stops = result[STOPPED_AFTER]
    if not (stops < np.inf).any():
        return None
    stops = stops.min("round") if "round" in stops.dims else stops
    return over(stops, DIMS[:-1]).reset_coords(drop=True)


def _is_rate(metric: str, runs: xr.DataArray, means: xr.DataArray) -> bool:
    """A metric of the user's own is one if it holds only 0 and 1."""
    if metric in METRICS | ON_REQUEST | TRACES:
        return metric in RATES
    return bool((runs.isin([0, 1]) | runs.isnull()).all() and not (abs(means - 0.5) > 0.5).any())


def is_better_high(metric: str, declared: bool | None) -> bool:
    if declared is None:
        return metric in ("reward", "stopped", "covered")
    check_flag("higher_is_better", declared)
    return declared


def metrics_in(result: xr.Dataset) -> list[str]:
    others = *members_of("arm", result), ACCEPTED, LOG_ERROR, SECONDS, STOPPED_AFTER, *IDS
    names = [str(k) for k, x in result.items() if k not in others and STATE_OF not in x.attrs]
    stems = [x.removesuffix("_mean") for x in names if METRICS.keys().isdisjoint(names)]
    return [x for x in stems if {f"{x}_{part}" for part in SUMMARY_DIMS} <= set(names)] or names


def members_of(label: str, names: Iterable[Hashable]) -> list[str]:
    """Those that a metric or a trace has become: "fit" itself, or "fit.theta" and the like."""
    return [name for name in map(str, names) if f"{name}.".startswith(f"{label}.")]


def main_metric(result: xr.Dataset) -> str:
    return "reward" if LOG_ERROR in result else "regret"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
