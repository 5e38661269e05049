"""What policies and environments have in common: they are immutable bundles of settings."""

import dataclasses
import hashlib
import importlib
import inspect
import json
import math
from typing import Any, ClassVar, TypeVar

import equinox as eqx
import jax
import numpy as np

from onlinrel_jax.core.checks import is_finite, is_number, shown
from onlinrel_jax.core.defaults import Default, defaults_of
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.statics import as_given, hidden, needs_hiding

DEFAULTS = "left at default"  # In a description, the scales that follow the environment.

Module = TypeVar("Module", bound=eqx.Module)


class Component(eqx.Module):
    """A pytree of settings. Its numbers and arrays are traced, so new values need no compilation.

    A number that fixes a shape must be declared `eqx.field(static=True)`. Strings, functions and
    fields of type `bool` are static without being told.
    """

    # True says that it treats each arm by the features on offer alone, and shows its parts those.
    by_features_alone: ClassVar[bool] = False
    # The settings that may be a positive definite matrix, and those that may have either sign.
    matrix_settings: ClassVar[tuple[str, ...]] = ()
    signed_settings: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for name, kind in inspect.get_annotations(cls).items():
            default = vars(cls).get(name, dataclasses.MISSING)
            if kind in (bool, "bool") and not isinstance(default, dataclasses.Field):
                setattr(cls, name, eqx.field(default=default, static=True))

    def __check_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if not field.metadata.get("static") and any(map(needs_hiding, jax.tree.leaves(value))):
                object.__setattr__(self, field.name, jax.tree.map(hidden, value))
            if not is_number(value) or isinstance(value, Default):
                continue
            if isinstance(value, int) and not is_finite(value):
                raise SettingError(f"{field.name} is too large: it is {shown(value)}")
            if math.isnan(value):
                raise SettingError(f"{field.name} must be a number, not nan")
            if "float" in str(field.type):
                # alpha=1 and alpha=1.0 are one setting, and share one compilation.
                object.__setattr__(self, field.name, float(value))

    def __repr__(self) -> str:
        """The call that makes it, without the options that are off and the scales not given."""
        parameters = inspect.signature(type(self)).parameters
        shown = [
            f"{name}={_brief(getattr(self, name))}"
            for name, parameter in parameters.items()
            if hasattr(self, name) and not _is_off(name, getattr(self, name), parameter.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def classes_in(package: str) -> dict[str, type]:
    return {k: x for k, x in vars(importlib.import_module(package)).items() if isinstance(x, type)}


def changed(module: Module, **attributes: Any) -> Module:
    """A copy with other attributes, made past its constructor, which may be a subclass's."""
    copy = object.__new__(type(module))
    vars(copy).update(vars(module), **attributes)
    return copy


def _is_off(name: str, value: Any, default: Any) -> bool:
    if isinstance(value, np.ndarray | jax.Array):
        return value.size == 0
    if isinstance(value, Default):
        return True
    return value is None or (value == default and (not default or name == "batch"))


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return repr(value.tolist()) if value.size <= 12 else f"<array {list(value.shape)}>"
    return getattr(value, "__name__", None) or repr(value)


class Notes:
    """JSON data in a static field, for the result's record. No computation may read it.

    All notes are equal, so that two data sets of one shape share a compilation.
    """

    def __init__(self, content: dict[str, Any]) -> None:
        self.content = content

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Notes)

    def __hash__(self) -> int:
        return 0


def without_defaults(described: dict[str, Any]) -> dict[str, Any]:
    """An `object_hook` for reading a description, which leaves its values alone."""
    return {name: value for name, value in described.items() if name != DEFAULTS}


def are_alike(first: Any, second: Any) -> bool:
    """Of two descriptions. An option that a later release has added is None until it is used."""

    def without_none(settings: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if value is not None}

    texts = (json.dumps(x, default=np.generic.item) for x in (first, second))
    first, second = (json.loads(text, object_hook=without_none) for text in texts)
    return bool(first == second)


def describe(value: Any) -> Any:
    """A component's settings as JSON data. An array is given by its shape and its hash."""
    if isinstance(value, eqx.Module):
        fields = dataclasses.fields(value)
        settings = {field.name: describe(getattr(value, field.name)) for field in fields}
        defaults = {DEFAULTS: names} if (names := defaults_of(value)) else {}
        return {"kind": type(value).__name__} | settings | defaults
    if isinstance(value, Notes):
        return describe(value.content)
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.asarray(value)
        if array.size <= 100:
            return array.tolist()
        digest = hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
        return {"shape": list(array.shape), "dtype": str(array.dtype), "sha256": digest}
    if isinstance(value, dict):
        return {str(name): describe(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    named = value if hasattr(value := as_given(value), "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"
