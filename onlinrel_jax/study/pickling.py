"""Pickles a cell together with its user's code, which a worker may have no way to import."""

import contextlib
import dataclasses
import io
import pickle
import site
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import equinox as eqx
import jax

from onlinrel_jax.study.tasks import Cell
from onlinrel_jax.vetting.mistakes import LIBRARIES

_SMALLEST_TABLE = 2**16


def pickled(cell: Cell) -> tuple[bytes, list[memoryview]]:
    """A pickle, and the large arrays that it leaves out.

    Installed packages go by name, and the modules of other classes and functions by value.
    """
    tables = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes >= _SMALLEST_TABLE:
            tables.append(buffer.raw())
        return buffer.raw().nbytes < _SMALLEST_TABLE

    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    names = _modules_of([cell.request.environment, cell.request.policies, cell.request.metrics])
    with contextlib.ExitStack() as stack:
        for module in map(sys.modules.get, names - cloudpickle.list_registry_pickle_by_value()):
            file = getattr(module, "__file__", None)
            if file and not any(map(Path(file).is_relative_to, installed)):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        _Pickler(payload := io.BytesIO(), buffer_callback=stays_inside).dump(cell)
    return payload.getvalue(), tables


def _modules_of(tree: Any) -> set[str]:
    """Where the classes and functions in some components were defined, if not in our libraries."""
    names = set()
    for node in jax.tree.leaves(tree, is_leaf=lambda x: isinstance(x, eqx.Module)):
        if isinstance(node, eqx.Module):
            names |= {kind.__module__ for kind in type(node).__mro__} | _modules_of(vars(node))
        elif callable(node):
            names.add(getattr(node, "__module__", None) or "")
    return {name for name in names if name.partition(".")[0] not in LIBRARIES}


class _Pickler(cloudpickle.Pickler):
    """cloudpickle makes an empty class and then fills it. Equinox would see no fields in that."""

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or not isinstance(value, type(eqx.Module)):
            return reduced
        make, arguments, *filling = reduced
        static = {x.name: x.metadata.get("static", False) for x in dataclasses.fields(value)}
        return _class_with_fields, (make, arguments, static), *filling


def _class_with_fields(
    make: Callable[..., type], arguments: tuple, static: dict[str, bool]
) -> type:
    metaclass, name, bases, namespace, *tracking = arguments
    fields = {x: eqx.field(static=flag, default=None, kw_only=True) for x, flag in static.items()}
    annotations = {"__annotations__": dict.fromkeys(static, Any)}
    return make(metaclass, name, bases, namespace | fields | annotations, *tracking)
