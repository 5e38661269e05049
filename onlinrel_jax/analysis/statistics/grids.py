"""The settings of a result's policies, as coordinates along `policy`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from onlinrel_jax.analysis.statistics.tables import summarize
from onlinrel_jax.core.checks import is_number
from onlinrel_jax.core.identity import axes_in
from onlinrel_jax.core.labels import Label, varied
from onlinrel_jax.core.result import POLICY_AXIS


def with_settings(result: xr.Dataset) -> xr.Dataset:
    """A study's result has them. Any other gets those that `grid` has written in its labels."""
    if (
        not isinstance(result, xr.Dataset)
        or "family" in result.coords
        or "policy" not in result.dims
    ):
        return result
    labels = [Label.parsed(str(text)) for text in result["policy"].values]
    names = varied(labels)
    rows = [
        (family, {k: x for k, x in settings.items() if k in names}) for family, settings in labels
    ]
    return result.assign_coords({k: ("policy", x) for k, x in coordinates_of(rows).items()})


def policy_axes(result: xr.Dataset) -> list[str]:
    names = [str(name) for name in result.coords if str(name).startswith(POLICY_AXIS)]
    return [name for name in names if name not in axes_in(result)]  # As "policy_state_dim_0".


def summary_table(result: xr.Dataset, level: float = 0.95, **options: Any) -> pd.DataFrame:
    """`summarize` as a flat table, with a column for each swept setting, the policies' too."""
    table = summarize(result, level, **options).reset_index()
    for place, axis in enumerate(policy_axes(result), start=1):
        labels, values = (np.atleast_1d(result[x]).tolist() for x in ("policy", axis))
        known = {label: x for label, x in zip(labels, values, strict=True) if x != ""}
        table.insert(place, axis, table["policy"].map(known))
    return table


def coordinates_of(policies: Sequence[tuple[str, Mapping[str, Any]]]) -> dict[str, np.ndarray]:
    """From each policy's family and swept settings."""
    rows = [{"family": x} | {POLICY_AXIS + k: v for k, v in own.items()} for x, own in policies]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: _column([row.get(name) for row in rows]) for name in names}


def _column(values: list[Any]) -> np.ndarray:
    if all(value is None or is_number(value) for value in values):
        return np.array(values, float)
    return np.array(["" if value is None else str(value) for value in values])
