"""Expands a study's settings into a request for each cell of its sweep."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onlinrel_jax.analysis.statistics.grids import coordinates_of
from onlinrel_jax.core.checks import check_choice, is_number, suggestion
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError, at
from onlinrel_jax.core.log_error import LOG_COORDINATES
from onlinrel_jax.core.metric import Metric
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.core.result import DIMS, METRICS, POLICY_AXIS, TRACES
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.search.grid import by_label
from onlinrel_jax.study.section import RUN_SETTINGS, Section, as_table, check_key

MOST_COMBINATIONS, MOST_POLICIES, MOST_POINTS = 10_000, 1000, 10**7
_TABLES = ("environment", "policies", "sweep", "pick_best")
_SWEPT_RUN_SETTINGS = ("horizon", "root_seed", "dtype")
# Attributes that become coordinates where a sweep changes them.
_SWEPT_ATTRIBUTES = ("policies", "environment", "warnings", "arms", "dim")
# Names that results and tables already use.
_TAKEN = {*DIMS, *METRICS, *TRACES, *RUN_SETTINGS, *LOG_COORDINATES} | set(
    """accepted band censored correction difference environment family high level log_error low mean
    median metric runs se series tile unit versus warnings x""".split()  # noqa: SIM905
)


class Axis(NamedTuple):
    owner: str  # "environment", "policies.LABEL", or "" for a setting of the run.
    setting: str
    values: list[Any]

    @property
    def dimension(self) -> str:
        clashes = self.owner and (self.setting in _TAKEN or self.setting.startswith(POLICY_AXIS))
        return f"environment_{self.setting}" if clashes else self.setting

    def labels(self) -> list[str]:
        return list(by_label(self.setting, [_shown(value) for value in self.values]))

    def coordinate(self) -> np.ndarray:
        if all(map(is_number, self.values)) or all(isinstance(x, bool) for x in self.values):
            return np.array(self.values, int if self.dimension == "horizon" else None)
        return np.array([label.partition("=")[2] for label in self.labels()])


class Sweep(NamedTuple):
    axes: list[Axis]  # The dimensions of the result. A policy's axes only add policies.
    requests: list[Request]  # One for each cell, in row-major order.
    policy_coordinates: dict[str, np.ndarray]


def expand(settings: Mapping[str, Any], folder: Path) -> Sweep:
    for key in settings:
        with at(key):
            check_key(key, [*RUN_SETTINGS, "piece_runs", *_TABLES])
    table = as_table("environment", settings.get("environment", {}))
    environment = Section("environment", table, Environment, "LinearBandit", folder)
    policies = {
        label: Section(key := f"policies.{label}", as_table(key, table), Policy, label, folder)
        for label, table in as_table("policies", settings.get("policies", {})).items()
    }
    if not policies:
        raise SettingError("policies is missing: add a table such as [policies.OnLinRel]")
    axes: list[Axis] = []
    for key, values in _flattened(as_table("sweep", settings.get("sweep", {}))):
        with at(f'sweep."{key}"'):
            axes.append(_axis(key, values, list(policies), axes))
    cell_axes = [axis for axis in axes if axis.owner in ("", "environment")]
    own_axes = {label: [x for x in axes if x.owner == policies[label].key] for label in policies}
    _check_size(_size(cell_axes), sum(map(_size, own_axes.values())))

    labelled, coordinates = _policies(policies, own_axes)
    shared = {name: settings[name] for name in RUN_SETTINGS if name in settings}
    if isinstance(metrics := shared.get("metrics"), Mapping):
        shared["metrics"] = {label: _metric(label, x, folder) for label, x in metrics.items()}
    requests, built = [], {}
    for values in itertools.product(*(axis.values for axis in cell_axes)):
        swept: dict[str, dict] = {"": {}, "environment": {}}
        for axis, value in zip(cell_axes, values, strict=True):
            swept[axis.owner][axis.setting] = value
        if "horizon" not in (run := shared | swept[""]):
            raise SettingError("horizon is missing: add a line such as horizon = 5000 at the top")
        # Once for all horizons, since it may read a large file.
        if (known_as := tuple(map(id, swept["environment"].values()))) not in built:
            built[known_as] = environment.build(swept["environment"])
        requests.append(Request.checked(labelled, built[known_as], **run))
        _check_kept(requests[-1], cell_axes, coordinates)
    if len({tuple(x.history) for x in requests}) > 1:
        raise SettingError(
            "history cannot be kept in a sweep in which arms are fixed, or always on offer, in "
            "only some cells: split the study"
        )
    if any(x.dtype == "float64" and not x.dtype_is_given for x in requests):  # One for all cells.
        requests = [dataclasses.replace(x, dtype="float64") for x in requests]
    return Sweep(cell_axes, requests, coordinates)


def _metric(label: str, value: Any, folder: Path) -> Any:
    """A table gives a kind, or is empty under a built-in name."""
    if not isinstance(value, Mapping):
        return value
    return Section(f"metrics.{label}", value, Metric, label, folder).build({}) if value else label


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads environment.dim, without quotes, as a table within a table."""
    for key, value in table.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _axis(key: str, values: Any, labels: list[str], earlier: list[Axis]) -> Axis:
    owner, _, setting = key.rpartition(".")
    if owner:
        tables = ["environment", *(f"policies.{x}" for x in labels)]
        # A setting of a part has dots of its own, as in "policies.LABEL.rule.alpha".
        owner = max((x for x in tables if key.startswith(f"{x}.")), key=len, default=owner)
        setting = key.removeprefix(f"{owner}.")
        check_choice("its table", owner, tables)
    elif key in RUN_SETTINGS and key not in _SWEPT_RUN_SETTINGS:
        raise SettingError(f"{key} says what is kept, and cannot be swept: set it at the top")
    elif key not in _SWEPT_RUN_SETTINGS:
        raise SettingError(
            f"no such setting: {suggestion(key, _SWEPT_RUN_SETTINGS)}; "
            f'others need their table, as "environment.{key}" or "policies.LABEL.{key}"'
        )
    if not (isinstance(values, list | tuple | range) or np.ndim(values) > 0):
        raise SettingError(f"must be a list of values, not {values!r}")
    if any((axis.owner, axis.setting) == (owner, setting) for axis in earlier):
        raise SettingError("is given twice")
    _check_size(len(values), 1)
    axis = Axis(owner, setting, list(values))
    axis.labels()  # Refuses an empty list, and repeats.
    return axis


def _check_kept(request: Request, axes: list[Axis], coordinates: Mapping[str, Any]) -> None:
    if request.points > MOST_POINTS:
        raise SettingError(f"record must be at most {MOST_POINTS:,}, not {request.points:,}")
    taken = {*coordinates, *(axis.dimension for axis in axes), *(_SWEPT_ATTRIBUTES if axes else ())}
    if clashes := taken.intersection(request.metrics):
        kind = "trace" if min(clashes) in request.traces else "metric"
        raise SettingError(f"the {kind} {min(clashes)!r} has the name of a coordinate: rename it")


def _size(axes: list[Axis]) -> int:
    return math.prod(len(axis.values) for axis in axes)


def _check_size(cells: int, policies: int) -> None:
    if cells * policies > MOST_COMBINATIONS or policies > MOST_POLICIES:
        raise SettingError(
            f"the sweep has {cells:,} environment(s) × {policies:,} policies, and the limits are "
            f"{MOST_COMBINATIONS:,} combinations and {MOST_POLICIES:,} policies: split the study"
        )


def _policies(
    sections: dict[str, Section], own_axes: dict[str, list[Axis]]
) -> tuple[dict[str, Policy], dict[str, np.ndarray]]:
    """Every policy by its label, and the coordinates that say how each came about."""
    policies, rows = {}, []
    for family, axes in own_axes.items():
        choices = (zip(x.values, x.labels(), x.coordinate().tolist(), strict=True) for x in axes)
        for chosen in itertools.product(*choices):
            label = f"{family}({', '.join(text for _, text, _ in chosen)})" if axes else family
            if label in policies:
                raise SettingError(f"two policies would have the label {label!r}")
            named = {axis.setting: choice for axis, choice in zip(axes, chosen, strict=True)}
            policies[label] = sections[family].build({name: x[0] for name, x in named.items()})
            rows.append((family, {name: x[2] for name, x in named.items()}))
    return policies, coordinates_of(rows)


def _shown(value: Any) -> Any:
    """{file = "x.npy"} is known by the name of its file."""
    if isinstance(value, Mapping) and "kind" in value and len(value) > 1:
        settings = ", ".join(f"{k}={_shown(x)}" for k, x in value.items() if k != "kind")
        return f"{value['kind']}({settings})"
    return next(iter(value.values())) if isinstance(value, Mapping) and len(value) == 1 else value
