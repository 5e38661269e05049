"""Tables of final values, and of paired differences between policies."""

import itertools

import numpy as np
import pandas as pd
import xarray as xr

from onlinrel_jax.analysis.statistics.bands import band_of
from onlinrel_jax.analysis.statistics.experiments import check_paired
from onlinrel_jax.analysis.statistics.intervals import interval, p_value, student_multiple
from onlinrel_jax.analysis.statistics.problems import existing
from onlinrel_jax.analysis.statistics.runs import Runs
from onlinrel_jax.core.checks import check_choice, check_number
from onlinrel_jax.core.errors import SettingError

CORRECTIONS = ("holm", "bonferroni", "none")


def summarize(
    result: xr.Dataset,
    level: float = 0.95,
    *,
    kind: str = "pointwise",
    metric: str = "regret",
    round: int | None = None,
) -> pd.DataFrame:
    """A row for each policy, swept value and element, at the last or another recorded `round`.

    The columns are `mean`, its standard error `se`, the band's `low` and `high`, the `median` of
    the runs, and what they describe. The other arguments are those of `band`. For
    "stopping_time", `censored` counts the runs that have not stopped, and if there are any the
    mean is NaN. `stopped` counts any runs that stopped before the round. Among several policies,
    one with such runs has no regret or reward there: its row is NaN.
    """
    runs = Runs.of(result, metric)
    final = runs.at(round)
    when = final.curves["round"]
    if kind == "simultaneous":  # It depends on the whole curve.
        bands = band_of(runs, level, kind).sel(round=when)
    else:
        bands = band_of(final, level, kind)
    columns = {
        "mean": bands["mean"],
        "se": final.mean_and_error()[1],
        "low": bands["low"],
        "high": bands["high"],
        "median": final.median(),
    }
    columns |= final.censored() | final.stopped()
    name = kind if runs.unit_count > 1 else "none"
    table = _frame(columns, when, existing(result, metric))
    return table.assign(
        metric=metric, round=table.pop("round"), band=name, level=level, **runs.counts()
    )


def compare(
    result: xr.Dataset,
    level: float = 0.95,
    *,
    baseline: str | None = None,
    correction: str = "holm",
    metric: str = "regret",
    round: int | None = None,
) -> pd.DataFrame:
    """Paired differences, `policy` minus `versus`, at the last round or another recorded one.

    Policies see the same draws, so differences are taken run by run, which cancels much noise.
    The columns are `difference`, `se`, `low`, `high`, `p_value` and `p_adjusted`. They are NaN
    where `stopped` counts runs in which either policy did not play that round.

    Args:
        result: from `simulate` or `load`.
        level: the probability that all the intervals hold together.
        baseline: compare each other policy with this one, instead of all pairs.
        correction: for the number of rows: "holm" or "bonferroni" for the p-values, both with
            Bonferroni's intervals, or "none".
        metric: "regret", "realized_regret", "reward", or any other that was recorded.
        round: a recorded round.
    """
    check_number("level", level, above=0, below=1)
    check_choice("correction", correction, CORRECTIONS)
    runs = Runs.of(result, metric).at(round)
    check_paired(result, metric)
    finals = runs.all_curves("a comparison before the horizon")
    pairs = pairs_of([str(label) for label in finals["policy"].values], baseline)
    paired = runs.differences(*map(list, zip(*pairs, strict=True)))
    difference, error = paired.mean_and_error()
    exists = existing(result, metric)
    tests = 1 if correction == "none" else len(pairs) * int(exists.sum())
    low, high = interval(paired, student_multiple(level, runs.unit_count, tests))
    columns = {"difference": difference, "se": error} | paired.censored() | paired.stopped()
    columns |= {"low": low, "high": high, "p_value": p_value(paired)}
    table = _frame(columns, finals["round"], exists).reset_index()
    when = table.pop("round")
    labels = np.array(pairs)[table.pop("policy")]
    table.insert(0, "policy", labels[:, 0])
    table.insert(1, "versus", labels[:, 1])
    return table.assign(
        p_adjusted=adjusted(table["p_value"].to_numpy(), correction),
        metric=metric,
        round=when,
        band="paired" if runs.unit_count > 1 else "none",
        level=level,
        correction=correction,
        **runs.counts(),
    )


def pairs_of(labels: list[str], baseline: str | None) -> list[tuple[str, str]]:
    if len(labels) < 2:
        raise SettingError("a comparison needs at least two policies")
    if baseline is None:
        return list(itertools.combinations(labels, 2))
    check_choice("baseline", baseline, labels)
    return [(label, baseline) for label in labels if label != baseline]


def adjusted(p_values: np.ndarray, correction: str) -> np.ndarray:
    if correction != "holm":
        return np.minimum(p_values * (1 if correction == "none" else len(p_values)), 1)
    order = np.argsort(p_values)
    ascending = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(ascending[np.argsort(order)], 1)


def _frame(
    columns: dict[str, xr.DataArray], rounds: xr.DataArray, exists: xr.Variable
) -> pd.DataFrame:
    table = xr.Dataset({name: x.reset_coords(drop=True) for name, x in columns.items()})
    table = table.assign(round=rounds.variable, _exists=exists)
    rows = table.to_dataframe(dim_order=table[next(iter(columns))].dims)
    return rows.loc[rows.pop("_exists")]
