"""A study's [pick_best]: each family's best setting, picked in each cell on other instances."""

import dataclasses
import itertools
import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from onlinrel_jax.analysis.statistics.runs import is_better_high
from onlinrel_jax.core.errors import SettingError, at
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.search import picking
from onlinrel_jax.search.descent import FIRST_SEARCH_INDEX
from onlinrel_jax.study.section import as_table, check_key
from onlinrel_jax.study.sweep import Sweep

_DEFAULTS: dict[str, Any] = {"instances": 128, "metric": "regret", "higher_is_better": None}
Winners = list[dict[str, str]]  # For each cell, the label of each family's.


class Picking:
    def __init__(self, table: Any, sweep: Sweep) -> None:
        for key in as_table("pick_best", table):
            with at(f"pick_best.{key}"):
                check_key(key, _DEFAULTS)
        count, self._metric, declared = (_DEFAULTS | dict(table)).values()
        first = sweep.requests[0]
        with at("pick_best"):
            instances = picking.instances_to_pick_on(first.environment, count)
            picking.check_metric(self._metric, first.metrics)
            self._high = is_better_high(self._metric, declared)
            if any(x in first.instances for x in instances):
                raise SettingError(f"the study's instances must lie below {FIRST_SEARCH_INDEX:,}")
        self._sweep, self._families = sweep, picking.Families()
        for label, family in zip(first.policies, sweep.policy_coordinates["family"], strict=True):
            self._families.setdefault(str(family), []).append(label)
        requests = [dataclasses.replace(x, instances=instances) for x in sweep.requests]
        self.trials = sweep._replace(requests=requests)

    def winners(self, trials: xr.Dataset) -> Winners:
        dims = [axis.dimension for axis in self._sweep.axes]
        places = np.ndindex(*(trials.sizes[dim] for dim in dims))
        cells = (trials.isel(dict(zip(dims, place, strict=True))) for place in places)
        return [picking.winners(x, self._families, self._metric, self._high) for x in cells]

    def warn_of_edges(self, winners: Winners) -> None:
        cells = itertools.product(*(axis.labels() for axis in self._sweep.axes))
        for cell, labels in zip(cells, winners, strict=True):
            for edge in picking.edges(labels, self._families):
                warnings.warn(": ".join([*cell, edge]), stacklevel=3)

    def final(self, winners: Winners | None = None) -> Sweep:
        """The winners on the study's own instances. Until they are known, the first stand in."""
        firsts = {family: labels[0] for family, labels in self._families.items()}
        pairs = zip(self._sweep.requests, winners or itertools.repeat(firsts), strict=False)
        families = {"family": np.array(list(self._families))}
        return Sweep(self._sweep.axes, list(itertools.starmap(_of_winners, pairs)), families)

    def coordinate(self, winners: Winners) -> tuple[list[str], np.ndarray]:
        axes = self._sweep.axes
        labels = pd.DataFrame(winners).to_numpy(object).T
        shape = (len(labels), *(len(axis.values) for axis in axes))
        return ["policy", *(axis.dimension for axis in axes)], labels.reshape(shape)


def _of_winners(request: Request, labels: dict[str, str]) -> Request:
    return dataclasses.replace(
        request,
        policies={family: request.policies[label] for family, label in labels.items()},
        described={family: request.described[label] for family, label in labels.items()},
    )
