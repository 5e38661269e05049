"""Finds every arm's probability among the columns of a log."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import as_array, shown
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.columns import as_list, find_column, place, required_numbers
from onlinrel_jax.data.levels import places_of
from onlinrel_jax.data.logs import Plays, checked_plays

PATTERN = "probability_{}"
_ROUNDING = 0.0051  # Of each probability, if it is written with two decimals.


def probabilities_in(
    table: pd.DataFrame, given: Any, arm: pd.Series, plays: Plays, knows_arms: bool
) -> tuple[Plays, np.ndarray | None]:
    """An array [rows, arms]. Its columns may name arms that were never played.

    `given` is a pattern, {arm: column}, or a list in the order of the arms. One arm may be left
    out, and has the rest.
    """
    columns = _by_arm(table, PATTERN if given is None else given, plays.labels, knows_arms)
    if not columns and given is None:
        return plays, None
    places = places_of(columns, plays.labels)
    unplayed = [label for label, found in zip(columns, places, strict=True) if found is None]
    if len(columns) - len(unplayed) < max(len(plays.labels) - 1, 1) or (unplayed and knows_arms):
        if given is None and len(unplayed) == len(columns):
            return plays, None
        raise SettingError(
            f"probabilities must give a column for each of the arms {shown(plays.labels)}, or for "
            f"all but one, and it gives {shown(columns) if columns else 'none'}"
        )
    if unplayed:
        plays = checked_plays(arm, [*plays.labels, *unplayed], None)
    chances = np.full((len(table), len(plays.labels)), np.nan)
    for found, name in zip(places_of(columns, plays.labels), columns.values(), strict=True):
        chances[:, found] = numbers = required_numbers(table[name])
        if (impossible := ~numbers.between(0, 1)).any():
            raise SettingError(
                f"{place(impossible)} holds {numbers[impossible].iloc[0]:g}, and a probability "
                "must lie between 0 and 1"
            )
    if len(columns) < len(plays.labels) and np.nansum(chances, 1).min() > 1 - _ROUNDING:
        label = plays.labels[np.isnan(chances[0]).argmax()]
        raise SettingError(
            f"arm {shown(label)} has no column of probabilities, and the others' leave nothing for "
            "it: is it misspelt?"
        )
    rest = (1 - np.nansum(chances, 1, keepdims=True)).round(12).clip(0)
    return plays, _checked(np.where(np.isnan(chances), rest, chances), plays, table.index)


def with_propensities(
    given: Any, propensity: pd.Series | None, plays: Plays, rows: pd.Index
) -> tuple[np.ndarray, pd.Series]:
    """All arms' probabilities, and those of the played arms, which must agree with any given."""
    chances = as_array("probabilities", given, rows=len(rows), arms=len(plays.labels))
    own = pd.Series(chances[np.arange(len(rows)), plays.played], rows, float, "propensity")
    if propensity is not None:
        if (differs := abs(required_numbers(propensity) - own.to_numpy()) > 2 * _ROUNDING).any():
            raise SettingError(f"{place(differs)} is not the played arm's among the probabilities")
        own = propensity
    return _checked(chances.astype(float), plays, rows), own


def _checked(chances: np.ndarray, plays: Plays, rows: pd.Index) -> np.ndarray:
    totals = chances.sum(1)
    wrong = (abs(totals - 1) > min(_ROUNDING * chances.shape[1], 0.05)) | (chances.min(1) < 0)
    if wrong.any():
        raise SettingError(
            f"the probabilities in row {rows[wrong.argmax()]} add up to {totals[wrong][0]:.4g}: "
            "they must be those of all arms, be at least 0, and add up to 1"
        )
    if (wrong := chances[np.arange(len(chances)), plays.played] == 0).any():
        raise SettingError(
            f"row {rows[wrong.argmax()]} plays arm {plays.labels[plays.played[wrong][0]]!r}, whose "
            "probability is zero there: are the probabilities rounded, or those of other arms?"
        )
    return chances / totals[:, None]


def _by_arm(table: pd.DataFrame, given: Any, labels: list[Any], knows_arms: bool) -> dict[Any, Any]:
    if isinstance(given, str) and "{}" in given:
        start, _, end = given.partition("{}")
        spellings = {str(label).casefold(): label for label in labels}
        spellings = spellings if len(spellings) == len(labels) else {}
        return {
            spellings.get((own := name[len(start) : len(name) - len(end)]).casefold(), own): name
            for name in table.columns
            if isinstance(name, str)
            and name.casefold().startswith(start.casefold())
            and name.casefold().endswith(end.casefold())
            and len(name) > len(start + end)
        }
    if not isinstance(given, Mapping):
        names = as_list(given)
        if len(names) != len(labels) or not (knows_arms or all(type(x) is int for x in labels)):
            raise SettingError(
                "probabilities must say which column is whose: give a pattern such as 'p_{}', or "
                "{arm: column}, or a column for each arm in the order of arms"
            )
        given = dict(zip(labels, names, strict=True))
    return {label: find_column(table, "probabilities", name) for label, name in given.items()}
