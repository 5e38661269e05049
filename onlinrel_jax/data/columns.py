"""Judges single columns: numbers or text. Errors name the column and the row."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from onlinrel_jax.core.checks import shown, suggestion
from onlinrel_jax.core.errors import SettingError

Column = str | int  # A name, or a position.

MOST_FEATURES = 1000
_MOST_NUMBERS = 2**28
FEW_ROWS = 20  # Up to so many, a pattern in a column may be chance.
NUMBERED = "numbered"  # In a table's `attrs`: columns go by the file's numbers, not by position.
ID_NAME = r"(?i:(.*[_ .])?id|index|unnamed: 0)|.*[a-z]I[dD]"
MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null")
_LONGEST_NUMBER = 60
_NUMBER_LIKE = r"[-+−($€£\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-%)€£$\s]*"
_DATE = r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)([T ]+\d\d?:\d\d.*)?"


def as_list(value: Any) -> list[Any]:
    value = value.to_numpy() if isinstance(value, xr.DataArray) else value
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def check_width(features: int, remedy: str = "") -> None:
    if features > MOST_FEATURES:
        raise SettingError(
            f"it has {features:,} features or more, and the limit is {MOST_FEATURES:,}"
            + (remedy and f": {remedy}")
        )


def check_numbers(numbers: int) -> None:
    """Of the array that sparse features would fill."""
    if numbers > _MOST_NUMBERS:
        raise SettingError(
            f"it has {numbers:,} numbers or more, and the limit is {_MOST_NUMBERS:,}: use fewer "
            "rows, or hash the features into fewer columns"
        )


def named_like(name: Any, names: Iterable[Any]) -> list[str]:
    """The name itself if it is among them, or else those that differ from it only in case."""
    alike = [x for x in names if isinstance(x, str) and x.casefold() == str(name).casefold()]
    return [name] if name in alike else alike


def find_column(table: pd.DataFrame, setting: str, column: Any) -> Any:
    """The name of a column that is given by name or by position."""
    count = len(table.columns)
    if isinstance(column, int | np.integer) and not isinstance(column, bool):
        if table.attrs.get(NUMBERED) and (column > 0 or column in table.columns):
            if column not in table.columns:
                raise SettingError(f"{setting} is {column}, but no feature has that number")
            return column
        if not -count <= column < count:
            raise SettingError(f"{setting} is {column}, but the columns are 0 to {count - 1}")
        if any(str(name) == str(column) for name in table.columns.delete(column)):
            raise SettingError(
                f"{setting} is {column}, which is one column's position and another's name: "
                "give the name as text, or count from the end with a negative position"
            )
        return table.columns[column]
    if isinstance(column, str) and column in table.columns:
        return column
    if not isinstance(column, str) or len(found := named_like(column, table.columns)) != 1:
        names = [name for name in table.columns if isinstance(name, str)][:40]
        raise SettingError(f"{setting}: there is no column {column!r}: {suggestion(column, names)}")
    return found[0]


def as_text(column: pd.Series) -> pd.Series:
    """Without surrounding space. An empty cell and `?` are missing."""
    text = column.astype("string").str.strip()
    return text.mask(text.isin(["", "?"]))


def as_numbers(column: pd.Series) -> pd.Series | None:
    """The column as floats, or None if it is text. One that is a bit of both is refused."""
    times = f"column {column.name!r} holds times: make them numbers, or drop it"
    if column.dtype.kind in "mM":
        raise SettingError(times)
    if pd.api.types.is_any_real_numeric_dtype(column):
        numbers = column.astype(float)
    else:
        text = as_text(column)
        known = text.dropna().head(10_000).str[:_LONGEST_NUMBER]
        telling = known[~known.str.lower().isin([*MISSING_WORDS, "none", ".", "-"])]
        if 2 * telling.str.fullmatch(_DATE).sum() > len(telling):
            raise SettingError(times)
        if len(known) and 2 * telling.str.fullmatch(_NUMBER_LIKE).sum() < max(len(telling), 1):
            return None
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        if (odd := text.notna() & numbers.isna() & ~text.str.lower().isin(MISSING_WORDS)).any():
            cell = text[odd].iloc[0]
            raise SettingError(
                f"{place(odd)} holds {shown(cell)} among numbers: {_remedy(odd, cell)}"
            )
    if (infinite := np.isinf(numbers)).any():
        raise SettingError(f"{place(infinite)} is infinite")
    return numbers


def _remedy(odd: pd.Series, cell: str) -> str:
    if "," in cell and re.fullmatch(_NUMBER_LIKE, cell[:_LONGEST_NUMBER]):
        return "for decimal commas pass decimal=','; remove separators of thousands"
    if odd.iloc[0] and odd.sum() == 1:
        return "if that row is a header, pass header; else mend it, or pass na_values"
    return "mend it, pass it in na_values if it means missing, or list the column in categorical"


def required_numbers(column: pd.Series) -> pd.Series:
    numbers = column.astype(float) if column.dtype.kind == "b" else as_numbers(column)
    if numbers is None:
        raise SettingError(
            f"column {column.name!r} must hold numbers, and holds text: write answers such as yes "
            "and no as 1 and 0"
        )
    if numbers.isna().any():
        raise SettingError(f"{place(numbers.isna())} is blank")
    return numbers


def check_no_identifier(column: pd.Series) -> None:
    """In a table that is sorted by its label, a row's number gives the label away."""
    if re.fullmatch(ID_NAME, str(column.name)) and len(column) > FEW_ROWS and column.is_unique:
        raise SettingError(f"column {column.name!r} is an ID, and no feature: leave it out")


def check_no_outcome(table: pd.DataFrame, outcome: pd.Series, named: bool) -> None:
    """Keep an outcome from the features. `named` says whether its name is the user's own."""
    if named and isinstance(outcome.name, str) and outcome.name in table:
        raise SettingError(f"column {outcome.name!r} is an outcome, and cannot be a feature")
    for name, column in table.items() if len(table) > FEW_ROWS else ():
        if isinstance(name, str) and column.equals(outcome) and as_text(column).nunique() > 1:
            warnings.warn(f"feature {name!r} is a copy of {outcome.name!r}", stacklevel=3)


def place(flags: pd.Series) -> str:
    """Where a column's first flag is."""
    return f"row {flags.idxmax()}, column {flags.name!r},"
