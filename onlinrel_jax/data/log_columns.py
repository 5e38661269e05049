"""Finds the parts of a log among the columns of a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import as_mask
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.columns import Column, as_list, find_column, named_like, required_numbers
from onlinrel_jax.data.frames import feature_table, with_codes
from onlinrel_jax.data.logs import checked_plays
from onlinrel_jax.data.matching import by_label
from onlinrel_jax.data.positions import UNASKED
from onlinrel_jax.data.probabilities import probabilities_in


def log_arguments(
    table: pd.DataFrame,
    *,
    features: Any = (),
    arm_features: Any = None,
    available: Any = None,
    categorical: Any = (),
    **options: Any,
) -> dict[str, Any]:
    """Those of `LoggedBandit`, with the columns in place of their names."""
    for role in ("arm", "reward"):
        if options.get(role) is None:
            raise SettingError(f"{role} is missing: give a column's name or position")
    roles = [role for role in ("arm", "reward", "propensity") if options.get(role) is not None]
    position = options.get("position")
    roles += [] if position is None or position is False else ["position"]
    table = with_codes(table, categorical)
    outcomes = [find_column(table, role, options[role]) for role in roles]
    if len(set(outcomes)) < len(outcomes):
        raise SettingError(f"{', '.join(roles)} must be different columns")
    options |= {role: table[name] for role, name in zip(roles, outcomes, strict=True)}
    options["features"], _ = feature_table(table, features, (), outcomes)
    if position is None:
        options["position"] = _unasked_position(table, [*outcomes, *options["features"]])

    def plays(available: Any) -> Any:
        return checked_plays(options["arm"], options.get("arms"), available)

    if isinstance(available, str) and "{}" in available:
        names = _columns_by_arm(table, "available", available, plays(None).labels, outcomes)
        if len(names[0]) > 1:
            raise SettingError(f"available {available!r} must match one column for each arm")
        available = as_mask("available", _numbers(table, names, None)[..., 0], rows=None, arms=None)
    elif isinstance(available, Column | np.integer):
        available = table[find_column(table, "available", available)]
    if _names_columns(arm_features):
        _, labels, offered = plays(available)
        names = _columns_by_arm(table, "arm_features", arm_features, labels, outcomes)
        arm_features = _numbers(table, names, offered)
    if _names_columns(given := options.get("probabilities")):
        known = plays(available), options.get("arms") is not None or available is not None
        found, options["probabilities"] = probabilities_in(table, given, options["arm"], *known)
        options |= {} if found.labels == known[0].labels else {"arms": found.labels}
    return options | {"available": available, "arm_features": arm_features}


def _unasked_position(table: pd.DataFrame, used: list[Any]) -> pd.Series | None:
    for name in named_like("position", table.columns):
        if name not in used:
            column = table[name].copy()
            column.attrs[UNASKED] = True
            return column
    return None


def _names_columns(arm_features: Any) -> bool:
    """Or else it holds the features themselves."""
    if not isinstance(arm_features, Mapping):
        return arm_features is not None and getattr(arm_features, "ndim", 1) < 2
    values = arm_features.values()
    entries = [x for own in values if not isinstance(own, Mapping) for x in as_list(own)]
    entries = [] if any(isinstance(own, pd.Series | pd.DataFrame) for own in values) else entries
    if entries and all(isinstance(x, int) for x in entries):
        raise SettingError(
            "arm_features holds whole numbers, which may be positions of columns or features: "
            "name the columns, or pass the features as a DataFrame with a row for each arm"
        )
    return any(isinstance(x, str) for x in entries)


def _columns_by_arm(
    table: pd.DataFrame, setting: str, given: Any, labels: list[Any], outcomes: list[Any]
) -> list[list]:
    """`given` is a pattern with {} for the label, a list for each arm, or those lists joined."""
    if isinstance(given, str):
        return _matching(table.columns.drop(outcomes), setting, given, labels)
    if isinstance(given, Mapping | pd.Series):
        keys, lists = zip(*given.items(), strict=True)
        order = by_label(setting, pd.Series(range(len(keys)), [*keys]), arms=labels)
        given = [lists[place] for place in order]
    groups = [as_list(group) for group in as_list(given)]
    names = [find_column(table, setting, column) for group in groups for column in group]
    if leaks := set(names) & set(outcomes):
        raise SettingError(f"column {leaks.pop()!r} is an outcome, and cannot be a feature")
    sizes = {*map(len, groups)}
    width, rest = divmod(len(names), len(labels))
    if rest or not width or sizes not in ({1}, {width}):
        raise SettingError(f"{setting} must give as many columns to each of the {len(labels)} arms")
    return [names[start : start + width] for start in range(0, len(names), width)]


def _numbers(table: pd.DataFrame, names: list[list], offered: np.ndarray | None) -> np.ndarray:
    """An array [rows, arms, columns]. An arm that is not on offer may have blank cells."""
    numbers = np.zeros((len(table), len(names), len(names[0])))
    for arm, own in enumerate(names):
        rows = slice(None) if offered is None else offered[:, arm]
        for index, name in enumerate(own):
            numbers[rows, arm, index] = required_numbers(table[name].iloc[rows])
    return numbers


def _matching(names: pd.Index, setting: str, pattern: str, labels: list[Any]) -> list[list]:
    starts = [pattern.replace("{}", str(label)) for label in labels]
    endings: dict[str, list[str]] = {start: [] for start in starts}
    for name in names:
        # The longest, so that arm 1 does not take the columns of arm 10.
        if own := max((x for x in starts if str(name).startswith(x)), key=len, default=None):
            endings[own].append(str(name).removeprefix(own))
    shared = endings[starts[0]]
    if "{}" not in pattern or not shared or any({*x} != {*shared} for x in endings.values()):
        raise SettingError(f"{setting} {pattern!r} must match the same columns for every arm")
    return [[start + ending for ending in shared] for start in starts]
