"""Several problems, each with its own result: a figure's panels, or a table's columns."""

import itertools
from collections.abc import Mapping

import xarray as xr

from onlinrel_jax.analysis.text import title_of
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import DIMS

Results = xr.Dataset | Mapping[str, xr.Dataset]


def problems_in(results: Results) -> dict[str, xr.Dataset]:
    """By title: one for each result that is given, and for each of its swept values."""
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
        swept = swept_dims(result)
        for place in itertools.product(*(range(result.sizes[dim]) for dim in swept)):
            values = {dim: result[dim].values[i] for dim, i in zip(swept, place, strict=True)}
            title = ", ".join(filter(None, [str(name), title_of(values)]))
            if title in problems:
                raise SettingError(f"two problems have the name {title!r}")
            problems[title] = result.isel(dict(zip(swept, place, strict=True)))
    if not problems:
        raise SettingError("there is no result to show")
    return problems


def swept_dims(result: xr.Dataset) -> list[str]:
    return [str(dim) for dim in next(iter(result.values())).dims if dim not in DIMS]


def usual_columns(results: Results, count: int) -> int:
    """A row for each value of a sweep's last dimension, or else up to four problems to a row."""
    swept = swept_dims(results) if isinstance(results, xr.Dataset) else []
    return results.sizes[swept[-1]] if swept else min(count, 4)  # type: ignore[union-attr]
