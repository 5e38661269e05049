"""Other ways to look at a curve: a round, over √t, and beside a baseline."""

from dataclasses import replace
from typing import NamedTuple

import xarray as xr

from onlinrel_jax.analysis.statistics.bands import band_of
from onlinrel_jax.analysis.statistics.experiments import check_paired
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
        if self.baseline is None:
            bands = band_of(runs, level, kind)
        else:
            check_paired(result, self.metric)
            bands = band_of(self._relative(runs, self.baseline), level, kind)
            bands = bands.where(bands["policy"] != self.baseline, bands["mean"])  # It is exact.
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

    def _relative(self, runs: Runs, baseline: str) -> Runs:
        """Run by run, since all policies meet the same draws."""
        curves = runs.all_curves("a curve against a baseline")
        labels = [str(x) for x in curves["policy"].values]
        check_choice("baseline", baseline, labels)
        if not self.ratio:
            paired = runs.differences(labels, [baseline] * len(labels))
            return replace(paired, recorded=paired.recorded.assign_coords(policy=curves["policy"]))
        if runs.log_error is not None:
            raise SettingError("ratio cannot be used on the replay of a log")
        others = curves.sel(policy=baseline, drop=True)
        # By the delta method, these have the ratio of the means for their mean, and its error.
        mean = others.mean(RUN_DIMS, skipna=False)
        mean = mean.where(mean != 0)
        ratio = curves.mean(RUN_DIMS, skipna=False) / mean
        linear = ratio + (curves - ratio * others) / mean
        linear = linear.transpose(*curves.dims).rename(curves.name)
        return Runs(linear, stopped_after=runs.stopped_after)
