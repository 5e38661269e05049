"""Puts names and settings to a request's arrays. docs/results.md describes the layout."""

import json
import platform
from collections.abc import Mapping

import jax
import numpy as np
import xarray as xr

from onlinrel_jax.core.component import describe
from onlinrel_jax.core.identity import identities, over_runs
from onlinrel_jax.core.result import (
    AXES,
    DIMS,
    FORMAT_VERSION,
    OUTLASTS_STOPPING,
    STOPPED_AFTER,
    attributes_of,
)
from onlinrel_jax.core.version import __version__
from onlinrel_jax.engine.symptoms import RAISED, findings
from onlinrel_jax.metrics.history import Features, blank_after_stops
from onlinrel_jax.runtime.columns import sizes_of
from onlinrel_jax.runtime.redraw import Redrawer
from onlinrel_jax.runtime.request import Request


def to_dataset(
    request: Request, arrays: Mapping[str, np.ndarray], arms: int, dim: int
) -> xr.Dataset:
    curves = {name: x for name, x in arrays.items() if name != RAISED}
    axes = {axis: np.arange(size) for axis, size in sizes_of(request.columns).items()}
    coords = list(request.policies), request.instances, request.seeds, request.rounds()
    result = xr.Dataset(
        request.keeper.variables(curves, request.columns),
        coords=dict(zip(DIMS, map(np.array, coords), strict=True)) | axes,
        attrs={
            "format_version": FORMAT_VERSION,
            "policies": json.dumps({label: request.described[label] for label in request.policies}),
            "environment": json.dumps(describe(request.environment)),
            "metrics": json.dumps(describe(request.asked_metrics)),
            "warnings": findings(request.policies, arrays[RAISED]),
            "arms": arms,
            "dim": dim,
            "horizon": request.horizon,
            "root_seed": request.root_seed,
            "dtype": request.dtype,
            "onlinrel_jax_version": __version__,
            "jax_version": jax.__version__,
            "numpy_version": np.__version__,
            "python_version": platform.python_version(),
        },
    )
    result = request.ledger.closed(result)
    result = _with_stops(request, result).assign_coords(identities(result))
    return _with_history(request, result) if request.history else result


def _with_history(request: Request, result: xr.Dataset) -> xr.Dataset:
    blank_after_stops(result)
    if "features" in request.history:
        return result
    redrawer = Redrawer(request.environment, request.root_seed, request.dtype)
    features = redrawer.fixed_features(request.instances, request.seeds)
    features = np.repeat(features[None], len(request.policies), 0)
    dims, about = (*DIMS[:-1], *Features.axes), {AXES: " ".join(Features.axes)}
    result["features"] = dims, features, attributes_of("features") | about
    return result.assign_coords(feature=np.arange(features.shape[-1]))


def _with_stops(request: Request, result: xr.Dataset) -> xr.Dataset:
    """Turn the counter of rounds into a coordinate, which follows selections and joins."""
    for name, column in request.columns.items():
        if (
            column.metric in request.asked_metrics
            and request.metrics[column.metric].outlasts_stopping
        ):
            result[request.keeper.names(name)[0]].attrs[OUTLASTS_STOPPING] = 1
    stops = xr.Variable((), np.inf)
    if STOPPED_AFTER in request.metrics:
        played = request.keeper.finals(result, STOPPED_AFTER)
        stops = xr.Variable(DIMS[:-1], np.where(played < request.until, played, np.inf))
        result = result.drop_vars(request.keeper.names(STOPPED_AFTER))
        for name in request.ledger.sums:  # So that the analysis can tell if the coordinate is lost.
            result[request.keeper.names(name)[0]].attrs["ancillary_variables"] = STOPPED_AFTER
    return result.assign_coords({STOPPED_AFTER: over_runs(stops, result)})
