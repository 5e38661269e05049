"""Finds the independent units among a result's runs. Every error bar rests on them."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import DIMS


@dataclass(frozen=True)
class Runs:
    """One metric of a result, as independent units.

    Seeds of one instance share its θ, so they are not independent of each other. With several
    instances, a unit is an instance, averaged over its seeds. With one, a unit is a seed.
    """

    curves: xr.DataArray  # Over policy, instance, seed, round, and any swept dimensions.

    @classmethod
    def of(cls, result: xr.Dataset, metric: str) -> "Runs":
        if not isinstance(result, xr.Dataset):
            raise SettingError(f"result must be an xarray Dataset, not {type(result).__name__}")
        check_choice("metric", metric, [str(name) for name in result.data_vars if name != "arm"])
        curves = result[metric]
        for dim in DIMS:
            if dim not in curves.dims:  # `.sel(seed=3)` leaves a coordinate but no dimension.
                if dim not in curves.coords:
                    raise SettingError(f"result has no {dim!r}: pass it as simulate returned it")
                curves = curves.expand_dims(dim)
            if not curves.sizes[dim]:
                raise SettingError(f"result is empty along {dim!r}")
        return cls(curves.transpose("policy", ..., *DIMS[1:]))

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
        return mean, units.std("unit", ddof=1, skipna=False) / np.sqrt(self.unit_count)

    def at(self, round: int | None) -> "Runs":
        """The same runs at one recorded round, by default the last."""
        rounds = self.curves["round"].values
        if round is not None and round not in rounds:
            raise SettingError(f"round {round!r} was not recorded")
        return Runs(self.curves.sel(round=[rounds.max() if round is None else round]))

    def counts(self) -> dict[str, int]:
        instances, seeds = self.curves.sizes["instance"], self.curves.sizes["seed"]
        return {"runs": instances * seeds, "instances": instances, "seeds": seeds}

    def __str__(self) -> str:
        runs, instances, seeds = self.counts().values()
        if runs == 1:
            return "1 run"
        return f"{runs:,} runs ({_counted(instances, 'instance')} × {_counted(seeds, 'seed')})"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
