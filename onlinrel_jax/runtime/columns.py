"""The variables of a result: one for each array that a metric reads."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.metric import Compensated, Metric
from onlinrel_jax.core.result import AXES, DIMS, attributes_of

_OF_TABLES = "unit versus quantile family mean se low high median level band runs horizon metric"


class Column(NamedTuple):
    metric: str
    dtype: np.dtype
    shape: tuple[int, ...] = ()
    axes: tuple[str, ...] = ()

    @property
    def bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    @property
    def blank(self) -> float:
        """For a policy that has no such thing."""
        return np.nan if self.dtype.kind == "f" else -1

    def attributes(self, name: str) -> dict[str, str]:
        return attributes_of(name) | ({AXES: " ".join(self.axes)} if self.axes else {})


def columns_of(metrics: Mapping[str, Metric], readings: Iterable[Any]) -> dict[str, Column]:
    """From the shapes of what each policy's metrics read."""
    columns: dict[str, Column] = {}
    readings = list(readings)
    for label, metric in metrics.items():
        if not (read := [entry for own in readings for entry in own[label].items()]):
            raise SettingError(f"the metric {label!r} reads nothing")
        for name, x in read:
            is_sum = isinstance(x, Compensated)
            shape, dtype = (x.parts.shape[:-1], np.float64) if is_sum else (x.shape, x.dtype)
            axes = (metric.axes,) if isinstance(metric.axes, str) else tuple(metric.axes)
            if len(axes) != len(shape):
                axes = tuple(f"{name}_dim_{axis}" for axis in range(len(shape)))
            new = Column(label, np.dtype(metric.stored_as or dtype), shape, axes)
            if (old := columns.get(name, new)).shape != shape:
                raise SettingError(
                    f"{name!r} has shape {list(old.shape)} for one policy and {list(shape)} for "
                    "another: simulate them apart"
                )
            columns[name] = new._replace(dtype=np.result_type(old.dtype, new.dtype))
    _check_axes(columns)
    return columns


def sizes_of(columns: Mapping[str, Column]) -> dict[str, int]:
    return {axis: n for x in columns.values() for axis, n in zip(x.axes, x.shape, strict=True)}


def _check_axes(columns: Mapping[str, Column]) -> None:
    sizes, taken = sizes_of(columns), {*DIMS, *columns, *_OF_TABLES.split()}
    for name, column in columns.items():
        if "/" in name:
            raise SettingError(f"a file cannot hold the name {name!r}: leave out the slash")
        for axis, size in zip(column.axes, column.shape, strict=True):
            if axis in taken or " " in axis or "/" in axis or column.axes.count(axis) > 1:
                raise SettingError(f"{name!r} cannot have an axis {axis!r} here: rename it in axes")
            if size != sizes[axis]:
                raise SettingError(
                    f"the axis {axis!r} has sizes {size} and {sizes[axis]}: rename one"
                )
