"""An agent's file: netCDF with arrays and text alone, so that opening it runs no code."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np
import xarray as xr

from onlinrel_jax.analysis.files import PathLike, read_netcdf, write_netcdf
from onlinrel_jax.core.component import describe
from onlinrel_jax.core.defaults import Default, defaults_of
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.history import History
from onlinrel_jax.core.migration import upgraded_settings
from onlinrel_jax.core.result import LEAF
from onlinrel_jax.policies.catalog import PARTS, POLICIES
from onlinrel_jax.runtime.states import axes_of

AGENT_FORMAT = 1
Arrays = dict[str, np.ndarray]
_PASS_IT = "pass it, as Agent.load(path, policy)"


def write(path: PathLike, policy: Any, facts: dict[str, Any], arrays: Arrays) -> None:
    arrays = dict(arrays)
    text = json.dumps(facts | {"policy": _plain(policy, arrays), "described": describe(policy)})
    variables = {
        f"array{number}": (axes_of(array.shape), array, {LEAF: name})
        for number, (name, array) in enumerate(arrays.items())
    }
    write_netcdf(xr.Dataset(variables, attrs={"agent_format": AGENT_FORMAT, "agent": text}), path)


def read(path: PathLike) -> tuple[dict[str, Any], Arrays]:
    stored = read_netcdf(path, "a saved agent")
    if "agent_format" not in stored.attrs:
        raise SettingError(f"{path} is not a saved agent; a result is opened by ol.load")
    if stored.attrs["agent_format"] != AGENT_FORMAT:
        raise SettingError(f"{path} was saved by a later version: upgrade onlinrel-jax")
    return json.loads(stored.attrs["agent"]), {x.attrs[LEAF]: x.values for x in stored.values()}


def rebuilt(plain: Any, arrays: Arrays, own_classes: list[type]) -> Any:
    """The policy of a file. Its classes must be built in, or among those given."""
    classes = POLICIES | PARTS | {x.__name__: x for x in (History, *own_classes)}

    def build(node: Any) -> Any:
        match node:
            case {"array": name}:
                return arrays[name]
            case {"tuple": items}:
                return tuple(build(items))
            case {"dict": items}:
                return {key: build(item) for key, item in items.items()}
            case {"code": name}:
                raise SettingError(f"the policy holds {name}, which no file keeps: {_PASS_IT}")
            case {"kind": name, "built_in": built_in, "fields": fields}:
                if name not in (classes if built_in else [x.__name__ for x in own_classes]):
                    raise SettingError(f"the policy needs your class {name}: {_PASS_IT}")
                settings = upgraded_settings(name, {key: build(x) for key, x in fields.items()})
                defaults = {key: Default(settings[key]) for key in node.get("defaults", ())}
                return _with_fields(classes[name], settings | defaults)
        return [build(item) for item in node] if isinstance(node, list) else node

    return build(plain)


def _plain(value: Any, arrays: Arrays) -> Any:
    """As JSON data. Arrays are moved to `arrays`."""
    if isinstance(value, eqx.Module):
        kind, names = type(value), (field.name for field in dataclasses.fields(value))
        built_in = kind in (*POLICIES.values(), *PARTS.values(), History)
        fields = {name: _plain(getattr(value, name), arrays) for name in names}
        plain = {"kind": kind.__name__, "built_in": built_in, "fields": fields}
        return plain | {"defaults": defaults_of(value)}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        arrays[name := f"setting:{len(arrays)}"] = np.asarray(value)
        return {"array": name}
    if type(value) in (list, tuple):
        items = [_plain(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {"dict": {key: _plain(item, arrays) for key, item in value.items()}}
    is_json = value is None or isinstance(value, str | int | float)
    return value if is_json else {"code": str(describe(value))}


def _with_fields(kind: type, fields: Mapping[str, Any]) -> Any:
    """Past its constructor, whose arguments need not be its fields."""
    declared = {field.name: field.default for field in dataclasses.fields(kind)}
    values = declared | dict(fields)
    if len(values) > len(declared) or any(x is dataclasses.MISSING for x in values.values()):
        raise SettingError(f"{kind.__name__} had other settings when it was saved: {_PASS_IT}")
    component: Any = object.__new__(kind)
    for name, value in values.items():
        object.__setattr__(component, name, value)
    return component
