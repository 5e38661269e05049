"""Several problems, each with its own result: a figure's panels, or a table's columns."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from onlinrel_jax.analysis.statistics.runs import variable_of
from onlinrel_jax.analysis.text import title_of
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import AXES, DIMS

Results = xr.Dataset | Mapping[str, xr.Dataset]


def problems_in(results: Results, metric: str) -> dict[str, xr.Dataset]:
    """By title: one for each result that is given, each swept value, and each element."""
    named = (
        results
        if isinstance(results, Mapping) and not isinstance(results, xr.Dataset)
        else {"": results}
    )
    problems = {}
    for name, result in named.items():
        if not isinstance(result, xr.Dataset):
            raise SettingError(
                f"result must be an xarray Dataset, or a dict of them, not {type(result).__name__}"
            )
        swept = swept_dims(result, metric)
        for place in np.argwhere(existing(result, metric).values):
            values = {dim: result[dim].values[i] for dim, i in zip(swept, place, strict=True)}
            title = ", ".join(filter(None, [str(name), title_of(values)]))
            if title in problems:
                raise SettingError(f"two problems have the name {title!r}")
            problems[title] = result.isel(dict(zip(swept, place, strict=True)))
    if not problems:
        raise SettingError("there is no result to show")
    return problems


def swept_dims(result: xr.Dataset, metric: str) -> list[str]:
    """The metric's own further axes are among them, and no other metric's."""
    return [str(dim) for dim in variable_of(result, metric).dims if dim not in DIMS]


def existing(result: xr.Dataset, metric: str) -> xr.Variable:
    """Over the `swept_dims`: false where an axis was padded to the length of another problem's."""
    runs = variable_of(result, metric).variable
    known = runs.notnull().any([dim for dim in DIMS if dim in runs.dims])
    return known if AXES in runs.attrs and known.any() else xr.ones_like(known)


def usual_columns(results: Results, metric: str, count: int) -> int:
    """A row for each value of a sweep's last dimension, or else up to four problems to a row."""
    swept = swept_dims(results, metric) if isinstance(results, xr.Dataset) else []
    return results.sizes[swept[-1]] if swept else min(count, 4)  # type: ignore[union-attr]
