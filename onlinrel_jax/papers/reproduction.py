"""What a reproduction is, and when it agrees with its paper."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from onlinrel_jax.analysis.plots.curves import plot_regret
from onlinrel_jax.analysis.plots.distributions import plot_distribution
from onlinrel_jax.analysis.plots.layout import NewFigure
from onlinrel_jax.analysis.statistics.tables import summarize
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.runtime.simulate import simulate

_MOST_ERRORS, _MOST_SHARE = 3, 0.05
RULE = (
    f"A value agrees if it is within {_MOST_ERRORS} standard errors of its difference from the "
    f"published one. If no error is published, {_MOST_SHARE:.0%} is also close enough."
)


class Value(NamedTuple):
    mean: float = math.nan
    se: float = math.nan


class Entry(NamedTuple):
    policy: Policy
    published: Value
    independent: Value  # From another program, written from the same description.


class Case(NamedTuple):
    """One problem of a paper."""

    environment: Environment
    horizon: int
    instances: int
    entries: dict[str, Entry]
    name: str = ""  # Where a paper has several.
    metric: str = "regret"
    dtype: str = "float32"

    def run(self, **options: Any) -> xr.Dataset:
        policies = {label: entry.policy for label, entry in self.entries.items()}
        metrics = [self.metric, "stopped"] if self.metric == "stopping_time" else []
        own: dict[str, Any] = {"instances": self.instances, "dtype": self.dtype, "metrics": metrics}
        return simulate(policies, self.environment, self.horizon, **own | options)

    @property
    def quantity(self) -> str:
        is_regret = self.metric == "regret"
        return f"Mean regret at round {self.horizon:,}" if is_regret else "Mean stopping time"

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        values = {label: (x.published, x.independent) for label, x in self.entries.items()}
        return compared(values, summarize(result, metric=self.metric))

    @staticmethod
    def drawn(cases: Any, results: list[xr.Dataset], figure: NewFigure) -> Any:
        """One figure for all of a paper's cases."""
        problems = {case.name: result for case, result in zip(cases, results, strict=True)}
        if cases[0].metric == "stopping_time":
            return plot_distribution(problems, metric="stopping_time", figure=figure)
        return plot_regret(problems, figure=figure)[0].figure


class Reproduction(NamedTuple):
    source: str
    cases: list[Any]  # Each has the `name`, the `quantity` and the methods of a `Case`.
    remark: str


def compared(values: dict[str, tuple[Value, Value]], own: pd.DataFrame) -> pd.DataFrame:
    """`z` is the distance from the independent value, in standard errors of the difference."""
    rows = {label: (*published, *other) for label, (published, other) in values.items()}
    columns = ["published", "published_se", "independent", "independent_se"]
    table = pd.DataFrame.from_dict(rows, "index", float, columns).rename_axis("policy")
    z = (own["mean"] - table["independent"]) / np.hypot(own["se"], table["independent_se"])
    table = table.assign(measured=own["mean"], se=own["se"], z=z, runs=own["runs"])
    return table.assign(agrees=_agrees(table))


def _agrees(table: pd.DataFrame) -> pd.Series:
    """There is no verdict without a published value, or without an error of our own."""
    distance, error = (table["measured"] - table["published"]).abs(), table["published_se"]
    near = distance <= _MOST_ERRORS * np.hypot(table["se"], error.fillna(0))
    near |= error.isna() & (distance <= _MOST_SHARE * table["published"])
    return near.map({True: "yes", False: "no"}).mask(
        distance.isna() | table["se"].isna(), "unknown"
    )
