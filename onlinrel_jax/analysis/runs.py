"""Finds the independent units among a result's runs. Every error bar rests on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import xarray as xr

from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import ACCEPTED, DIMS, LOG_ERROR, SUMMARY_DIMS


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
        check_choice("metric", metric, _metrics(result))
        if metric in result:
            if (
                result[metric].attrs.get("ancillary_variables") == LOG_ERROR
                and LOG_ERROR not in result
            ):
                raise SettingError(f"result has lost {LOG_ERROR!r}, which the bands of a log need")
            shared = result.get(LOG_ERROR) if metric == "reward" else None
            shared = None if shared is None else _over(shared, ("policy", "round"))
            return Runs(_over(result[metric].astype(float, copy=False), DIMS), log_error=shared)
        final, mean, sd = (
            _over(result[f"{metric}_{part}"], dims).rename(metric)
            for part, dims in SUMMARY_DIMS.items()
        )
        horizon = result.coords.get("horizon", result.attrs.get("horizon"))
        if horizon is None:
            raise SettingError("result has lost its horizon: select from it without drop=True")
        return Summary(final.assign_coords(round=horizon), mean, sd)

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
        return self.curves.mean(within, skipna=False).rename({self.unit: "unit"})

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
        if round is not None:
            return self._mapped(lambda x: _at_round(x, round))
        rounds, others = self.curves["round"], set(self.curves.dims) - {"horizon", "round"}
        if self.log_error is not None:
            rounds = rounds.where(self.curves.notnull().all(others), 0)
        elif "horizon" in self.curves.coords:
            rounds = rounds.where(self.curves.notnull().any(others), 0)
        return self._mapped(lambda x: x.isel(round=rounds.argmax("round")))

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

    def all_curves(self, needed_by: str) -> xr.DataArray:
        raise SettingError(
            f"{needed_by} needs every run's curve, and this result was made in summary mode, "
            "which keeps runs only at the horizon"
        )

    def mean_and_error(self) -> tuple[xr.DataArray, xr.DataArray]:
        if any(self.mean.attrs[name] != self.counts()[name] for name in ("instances", "seeds")):
            self.all_curves("the mean curve of a selection of runs")
        return self.mean.drop_attrs(), self.sd.drop_attrs() / np.sqrt(self.unit_count)

    def median(self) -> xr.DataArray:
        return self.mean * np.nan

    def at(self, round: int | None) -> Runs:
        if round is None or (self.curves["round"] == round).all():
            return Runs(self.curves)
        mean, sd = (_at_round(x, round) for x in (self.mean, self.sd))
        return Summary(self.curves.assign_coords(round=round), mean, sd)


def _metrics(result: xr.Dataset) -> list[str]:
    names = [str(name) for name in result.data_vars if name not in ("arm", ACCEPTED, LOG_ERROR)]
    summarised = [name.removesuffix("_final") for name in names if name.endswith("_final")]
    return [x for x in summarised if {f"{x}_mean", f"{x}_sd"} <= set(names)] or names


def _over(values: xr.DataArray, dims: tuple[str, ...]) -> xr.DataArray:
    """The values over policy, any swept dimensions, and then the other `dims`."""
    for dim in dims:
        if dim not in values.dims:  # `.sel(seed=3)` leaves a coordinate but no dimension.
            if dim not in values.coords:
                raise SettingError(f"result has no {dim!r}: pass it as simulate returned it")
            values = values.expand_dims(dim)
        if not values.sizes[dim]:
            raise SettingError(f"result is empty along {dim!r}")
    return values.transpose("policy", ..., *dims[1:])


def _at_round(values: xr.DataArray, round: int) -> xr.DataArray:
    if round not in values["round"].values:
        raise SettingError(f"round {round!r} was not recorded")
    return values.sel(round=round)


def _of_policies(labels: list[str], values: xr.DataArray) -> xr.DataArray:
    return values.sel(policy=labels).drop_vars("policy")


def main_metric(result: xr.Dataset) -> str:
    return "reward" if LOG_ERROR in result else "regret"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
