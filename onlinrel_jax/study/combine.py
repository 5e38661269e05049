"""Joins the results of a sweep's cells into one Dataset, with a dimension for each axis."""

import itertools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import xarray as xr

from onlinrel_jax.analysis.statistics.runs import members_of
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.identity import axes_in
from onlinrel_jax.core.result import ACCEPTED, DIMS
from onlinrel_jax.study.sweep import Sweep

_NO_ARM = -1


def all_rounds(sweep: Sweep) -> np.ndarray:
    """Each horizon records its own rounds, so that adding one leaves the others' pieces valid."""
    by_horizon = {request.horizon: request for request in sweep.requests}
    rounds = np.sort(np.concatenate([request.rounds() for request in by_horizon.values()]))
    return rounds[np.diff(rounds, prepend=0) > 0]  # np.unique hashes, and is far slower here.


def combine(sweep: Sweep, cells: Iterable[xr.Dataset]) -> xr.Dataset:
    """Cells are taken one at a time, so that each can be freed once it is copied."""
    if not sweep.axes:
        (result,) = cells
    else:
        result = _stacked(
            {x.dimension: x.coordinate() for x in sweep.axes}, all_rounds(sweep), cells
        )
    return result.assign_coords({k: ("policy", x) for k, x in sweep.policy_coordinates.items()})


def findings_by_cell(sweep: Sweep, result: xr.Dataset) -> dict[str, str]:
    places = [", ".join(x) for x in itertools.product(*(axis.labels() for axis in sweep.axes))]
    if "warnings" in result.attrs:
        return dict.fromkeys(places, result.attrs["warnings"])
    return dict(zip(places, result["warnings"].values.flat, strict=True))


def _stacked(
    axes: dict[str, np.ndarray], rounds: np.ndarray, cells: Iterable[xr.Dataset]
) -> xr.Dataset:
    shape = tuple(map(len, axes.values()))
    variables: dict[Hashable, xr.Variable] = {}
    attrs = []
    lengths: dict[str, int] = {}  # Of the metrics' further axes: the longest so far.
    for place, cell in zip(np.ndindex(shape), cells, strict=True):
        for axis in axes_in(cell):
            if axis in axes:
                raise SettingError(f"{axis!r} is swept, and is a metric's axis: rename that axis")
            lengths[axis] = max(lengths.get(axis, 0), cell.sizes[axis])
        if len(cell["round"]) < len(rounds):
            gaps = {name: _gap(name, x.dtype) for name, x in cell.items()}
            cell = cell.reindex(round=rounds, fill_value=gaps)
        for name, own in cell.reset_coords().items():
            if name not in variables:
                gap = _gap(name, own.dtype)
                data = np.full((len(own), *shape, *own.shape[1:]), gap)
                variables[name] = xr.Variable(("policy", *axes, *own.dims[1:]), data, own.attrs)
            variables[name] = _padded(name, variables[name], lengths)
            variables[name].values[:, *place, *map(slice, own.shape[1:])] = own.values
        attrs.append(cell.attrs)

    elements = {axis: np.arange(length) for axis, length in lengths.items()}
    result = xr.Dataset(variables, {dim: cell[dim].variable for dim in DIMS} | axes | elements)
    result = result.set_coords(list(cell.coords))
    # A setting that differs between cells is a coordinate, so that it follows a selection.
    for name, first in attrs[0].items():
        values = [each[name] for each in attrs]
        if all(value == first for value in values):
            result.attrs[name] = first
        elif name not in result.dims:
            kind = object if isinstance(first, str) else None
            result.coords[name] = list(axes), np.array(values, kind).reshape(shape)
    return result


def _padded(name: Hashable, values: xr.Variable, lengths: dict[str, int]) -> xr.Variable:
    more = {k: (0, n - values.sizes[k]) for k, n in lengths.items() if values.sizes.get(k, n) < n}
    return values.pad(more, constant_values=_gap(name, values.dtype)) if more else values


def _gap(name: Hashable, dtype: np.dtype) -> Any:
    """What stands for a round or an element that a cell lacks, in a type that holds its values."""
    if dtype.kind == "f":
        return dtype.type(np.nan)
    if name == ACCEPTED or members_of("arm", [name]):
        return np.promote_types(dtype, np.int8).type(_NO_ARM)
    return np.float64(np.nan)
