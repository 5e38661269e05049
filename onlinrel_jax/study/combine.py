"""Joins the results of a sweep's cells into one Dataset, with a dimension for each axis."""

import itertools
from collections.abc import Iterable

import numpy as np
import xarray as xr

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
    variables: dict[str, xr.Variable] = {}
    attrs = []
    for place, cell in zip(np.ndindex(shape), cells, strict=True):
        if len(cell["round"]) < len(rounds):
            cell = cell.reindex(round=rounds, fill_value={"arm": _NO_ARM})
        for name, own in cell.reset_coords().items():
            if name not in variables:
                data = np.empty((len(own), *shape, *own.shape[1:]), own.dtype)
                variables[str(name)] = xr.Variable(
                    ("policy", *axes, *own.dims[1:]), data, own.attrs
                )
            variables[str(name)].values[:, *place] = own.values
        attrs.append(cell.attrs)

    result = xr.Dataset(variables, cell.reset_coords().coords).assign_coords(axes)
    result = result.set_coords(list(cell.coords))
    # A setting that differs between cells is a coordinate, so that it follows a selection.
    for name, first in attrs[0].items():
        values = [each[name] for each in attrs]
        if all(value == first for value in values):
            result.attrs[name] = first
        elif name not in axes:
            kind = object if isinstance(first, str) else None
            result.coords[name] = list(axes), np.array(values, kind).reshape(shape)
    return result
