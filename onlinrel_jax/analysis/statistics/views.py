"""Other ways to look at a curve: a round, over √t, and beside a baseline."""

from typing import NamedTuple

import xarray as xr

from onlinrel_jax.analysis.statistics.bands import band_of
from onlinrel_jax.analysis.statistics.runs import Runs
from onlinrel_jax.analysis.text import metric_name
from onlinrel_jax.core.checks import check_choice, check_flag
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import RUN_DIMS

_PER = {"round": (1, "a round"), "sqrt": (0.5, "/ √t")}


class View(NamedTuple):
    metric: str
    per: str | None = None
    baseline: str | None = None
    ratio: bool = False

    def bands(self, result: xr.Dataset, level: float, kind: str) -> xr.Dataset:
        self._check(kind)
        runs = Runs.of(result, self.metric)
        bands = band_of(runs if self.baseline is None else self._relative(runs), level, kind)
        if self.per is None:
            return bands
        return (bands / bands["round"] ** _PER[self.per][0]).assign_attrs(bands.attrs)

    def name(self) -> str:
        name = metric_name(self.metric)
        if self.per or self.baseline:
            name = name.removeprefix("Cumulative ").capitalize()
        if self.baseline:
            name += f" {'/' if self.ratio else '−'} {self.baseline}'s"
        return f"{name}{',' * bool(self.baseline)} {_PER[self.per][1]}" if self.per else name

    def _check(self, kind: str) -> None:
        check_flag("ratio", self.ratio)
        if self.per is not None:
            check_choice("per", self.per, _PER)
        if self.ratio and (self.baseline is None or self.per or kind == "quantile"):
            raise SettingError("ratio needs a baseline, and cannot go with per or a quantile band")

    def _relative(self, runs: Runs) -> Runs:
        """Run by run, since all policies meet the same draws."""
        curves = runs.all_curves("a curve against a baseline")
        check_choice("baseline", self.baseline, [str(x) for x in curves["policy"].values])
        others = curves.sel(policy=self.baseline, drop=True)
        if runs.log_error is not None:
            if self.ratio:
                raise SettingError("ratio cannot be used on the replay of a log")
            shared = (
                runs.log_error**2 + runs.log_error.sel(policy=self.baseline, drop=True) ** 2
            ) ** 0.5
            return Runs(
                (curves - others).rename(curves.name),
                log_error=shared.where(curves["policy"] != self.baseline, 0),
            )
        if not self.ratio:
            return Runs((curves - others).rename(curves.name))
        # By the delta method, these have the ratio of the means for their mean, and its error.
        mean = others.mean(RUN_DIMS, skipna=False)
        mean = mean.where(mean > 0)
        ratio = curves.mean(RUN_DIMS, skipna=False) / mean
        linear = ratio + (curves - ratio * others) / mean
        return Runs(linear.transpose(*curves.dims).rename(curves.name))
