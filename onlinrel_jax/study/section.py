"""Builds a policy or an environment from its table in a study. Errors name the key at fault."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from onlinrel_jax.core.checks import as_count, check_flag, is_number, suggestion
from onlinrel_jax.core.component import Component
from onlinrel_jax.core.errors import SettingError, at
from onlinrel_jax.environments.tables import TableBandit
from onlinrel_jax.study.catalog import find_kind, find_object, settings_of

RUN_SETTINGS = (
    "horizon",
    "instances",
    "seeds",
    "root_seed",
    "record",
    "traces",
    "summary",
    "dtype",
    "metrics",
    "history",
)


def check_key(key: str, known: Collection[str]) -> None:
    if key not in known:
        raise SettingError(f"no such setting: {suggestion(key, known)}")


def as_table(key: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise SettingError(f"{key} must be a table, headed [{key}], not {value!r}")
    return value


@dataclass
class Section:
    """A table such as [policies.LinUCB]. Files and modules are looked for in `folder`."""

    key: str
    table: Mapping[str, Any]
    base: type
    default_kind: str
    folder: Path
    _arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def build(self, swept: Mapping[str, Any]) -> Any:
        def key_of(name: str) -> str:
            return f'sweep."{self.key}.{name}"' if name in swept else f"{self.key}.{name}"

        given = {**self.table, **{name: x for name, x in swept.items() if "." not in name}}
        for name in swept:
            if "." in name and not _is_part(given.get(name.split(".")[0])):
                raise SettingError(
                    f"{key_of(name)}: {name.split('.')[0]} is not a table with a kind"
                )
        with at(key_of("kind")):
            kind = find_kind(given.pop("kind", self.default_kind), self.base, self.folder)
        from_file = issubclass(kind, TableBandit) and not _holds_arrays(given)
        parameters = settings_of(kind, from_file)
        settings = {}
        for name, value in given.items():
            if name in parameters and _is_part(value):
                own = {k.partition(".")[2]: x for k, x in swept.items() if k.startswith(f"{name}.")}
                settings[name] = Section(
                    f"{self.key}.{name}", value, Component, "", self.folder
                ).build(own)
                continue
            if name in parameters and isinstance(value, list) and any(map(_is_part, value)):
                settings[name] = [self._member(name, *each) for each in enumerate(value)]
                continue
            with at(key_of(name)):
                if name in RUN_SETTINGS and name not in parameters and name not in swept:
                    raise SettingError("this belongs at the top of the file, above every table")
                check_key(name, ["kind", *parameters])
                settings[name] = _typed(name, self._resolved(value), parameters[name].annotation)
        for name, parameter in parameters.items():
            if parameter.default is parameter.empty and name not in settings:
                raise SettingError(f"{key_of(name)} is missing")
        try:
            if from_file:
                settings["path"] = self.folder / Path(str(settings["path"])).expanduser()
            return kind.from_file(**settings) if from_file else kind(**settings)  # type: ignore[attr-defined]
        except SettingError as error:
            # A constructor's message begins with the name of the setting.
            name = str(error).split()[0]
            place = key_of(name) if name in given else self.key
            raise SettingError(f"{place}: {error}{_sweep_hint(given.get(name))}") from error

    def _member(self, name: str, index: int, table: Any) -> Any:
        key = f"{self.key}.{name}[{index}]"
        if not _is_part(table):
            raise SettingError(f"{key} must be a table with a kind, like the others")
        return Section(key, table, Component, "", self.folder).build({})

    def _resolved(self, value: Any) -> Any:
        match value:
            case {"file": str(name), **others} if not others:
                if name not in self._arrays:
                    self._arrays[name] = _load_array(self.folder / Path(name).expanduser())
                return self._arrays[name]
            case {"function": str(reference), **others} if not others:
                return find_object(reference, self.folder)
        return value


def _is_part(value: Any) -> bool:
    """Whether a setting is itself a policy, a rule or the like."""
    return isinstance(value, Mapping) and "kind" in value


def _holds_arrays(settings: Mapping[str, Any]) -> bool:
    """Whether a table's environment is given its data, and not the path of a file."""
    arm = settings.get("arm", 0)
    return "path" not in settings and ("X" in settings or not isinstance(arm, str | int))


def _load_array(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError) as error:
        raise SettingError(f"cannot read {path} as a .npy array: {error}") from error


def _typed(name: str, value: Any, annotation: Any) -> Any:
    """Hold a value to a plain annotation, since a user's class may check nothing itself."""
    wanted = getattr(annotation, "__name__", annotation)
    if wanted == "int":
        return as_count(name, value, least=-(2**31))
    if wanted == "bool":
        check_flag(name, value)
    if wanted == "float" and not is_number(value):
        raise SettingError(f"{name} must be a number, not {value!r}{_sweep_hint(value)}")
    if wanted == "str" and not isinstance(value, str):
        raise SettingError(f"{name} must be text, not {value!r}{_sweep_hint(value)}")
    return value


def _sweep_hint(value: Any) -> str:
    return "; values to try one by one go under [sweep]" if isinstance(value, list) else ""
