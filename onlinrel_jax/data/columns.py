"""Judges single columns: numbers, text or labels. Errors name the column and the row."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import suggestion
from onlinrel_jax.core.errors import SettingError

Column = str | int  # A name, or a position.

MOST_FEATURES, MOST_LEVELS = 1000, 500
_FEW_LEVELS = 20
_MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null")
_NUMBER_LIKE = r"[-+−($€£\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[%)€£$\s]*"


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def find_column(table: pd.DataFrame, setting: str, column: Any) -> Any:
    """The name of a column that is given by name or by position."""
    count = len(table.columns)
    if isinstance(column, int | np.integer) and not isinstance(column, bool):
        if not -count <= column < count:
            raise SettingError(f"{setting} is {column}, but the columns are 0 to {count - 1}")
        if any(str(name) == str(column) for name in table.columns.delete(column)):
            raise SettingError(
                f"{setting} is {column}, which is one column's position and another's name: "
                "give the name as text, or count from the end with a negative position"
            )
        return table.columns[column]
    if not (isinstance(column, str) and column in table.columns):
        names = [name for name in table.columns if isinstance(name, str)][:40]
        raise SettingError(f"{setting}: there is no column {column!r}: {suggestion(column, names)}")
    return column


def as_text(column: pd.Series) -> pd.Series:
    """Without surrounding space. An empty cell and `?` are missing."""
    text = column.astype("string").str.strip()
    return text.mask(text.isin(["", "?"]))


def as_numbers(column: pd.Series) -> pd.Series | None:
    """The column as floats, or None if it is text. One that is a bit of both is refused."""
    if column.dtype.kind in "mM":
        raise SettingError(f"column {column.name!r} holds times: make them numbers, or drop it")
    if pd.api.types.is_any_real_numeric_dtype(column):
        numbers = column.astype(float)
    else:
        text = as_text(column)
        known = text.dropna().head(10_000)
        telling = known[~known.str.lower().isin([*_MISSING_WORDS, "none", ".", "-"])]
        if len(known) and 2 * telling.str.fullmatch(_NUMBER_LIKE).sum() < max(len(telling), 1):
            return None
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        if (odd := text.notna() & numbers.isna()).any():
            cell = text[odd].iloc[0]
            raise SettingError(f"{place(odd)} holds {cell!r} among numbers: {_remedy(odd, cell)}")
    if (infinite := np.isinf(numbers)).any():
        raise SettingError(f"{place(infinite)} is infinite")
    return numbers


def _remedy(odd: pd.Series, cell: str) -> str:
    if "," in cell and pd.Series([cell]).str.fullmatch(_NUMBER_LIKE).all():
        return "for decimal commas pass decimal=','; remove separators of thousands"
    if odd.iloc[0] and odd.sum() == 1:
        return "if that row is a header, pass header; else mend it, or pass na_values"
    return "mend it, pass it in na_values if it means missing, or list the column in categorical"


def required_numbers(column: pd.Series) -> pd.Series:
    numbers = column.astype(float) if column.dtype.kind == "b" else as_numbers(column)
    if numbers is None:
        raise SettingError(f"column {column.name!r} must hold numbers, and holds text")
    if numbers.isna().any():
        raise SettingError(f"{place(numbers.isna())} is blank")
    return numbers


def as_levels(column: pd.Series, becomes: str) -> tuple[np.ndarray, list[Any]]:
    """Each row's level, and the levels in order: as numbers if they all are. Missing is −1."""
    codes, written = pd.factorize(as_text(column))
    # Values that look the same are the same, whatever their accents and spaces are made of.
    tidied = [" ".join(unicodedata.normalize("NFC", text).split()) for text in written]
    merged, levels = pd.factorize(pd.Index(tidied, "string"), sort=True)
    codes = np.append(merged, -1)[codes]
    if len(levels) > min(MOST_LEVELS, max(_FEW_LEVELS, len(column) // 2)):
        raise SettingError(
            f"column {column.name!r} has {len(levels):,} different values in {len(column):,} rows, "
            f"and each would be {becomes}. The limit is {MOST_LEVELS}, and half the rows"
        )
    numbers = pd.to_numeric(pd.Series(levels), errors="coerce")
    is_code = levels.str.match(r"0\d").any()  # Such as a postcode.
    if is_code or numbers.isna().any() or not np.isfinite(numbers).all():
        return codes, levels.tolist()
    if (numbers.duplicated(keep=False) & (numbers % 1 != 0)).any():
        return codes, levels.tolist()  # Sections or versions, such as 3.1 and 3.10.
    merged, values = pd.factorize(numbers, sort=True)  # 1, +1 and 1.0 are one level.
    whole = [int(x) if x == int(x) else x for x in values.tolist()]
    return np.append(merged, -1)[codes], whole


def as_labels(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's arm, and the label of each arm."""
    codes, labels = as_levels(column, "an arm, so it is no set of classes")
    if (codes < 0).any():
        raise SettingError(
            f"{place(pd.Series(codes < 0, column.index, name=column.name))} is blank"
        )
    spellings = pd.Series(labels, dtype="string")
    plain = spellings.str.normalize("NFKC").str.casefold().str.removesuffix(".")
    if (twins := plain.duplicated(keep=False) & (spellings.str.len() > 1)).any():
        raise SettingError(
            f"column {column.name!r} spells a label in several ways: {spellings[twins].tolist()}"
        )
    if doubtful := spellings[plain.isin(_MISSING_WORDS)].tolist():
        warnings.warn(
            f"column {column.name!r} has the label {doubtful[0]!r}, which is taken for an arm: "
            "if it means missing, remove those rows",
            stacklevel=3,
        )
    return codes.astype(np.int32), labels


def check_no_identifier(column: pd.Series) -> None:
    """In a table that is sorted by its label, a row's number gives the label away."""
    named_so = re.fullmatch(r"(?i:(.*[_ .])?id|index|unnamed: 0)|.*[a-z]I[dD]", str(column.name))
    if named_so and len(column) > _FEW_LEVELS and column.is_unique:
        raise SettingError(f"column {column.name!r} is an ID, and no feature: leave it out")


def check_no_outcome(table: pd.DataFrame, outcome: pd.Series, named: bool) -> None:
    """Keep an outcome from the features. `named` says whether its name is the user's own."""
    if named and isinstance(outcome.name, str) and outcome.name in table:
        raise SettingError(f"column {outcome.name!r} is an outcome, and cannot be a feature")
    if len(table) > _FEW_LEVELS and outcome.nunique() > 1:
        for name, column in table.items():
            if isinstance(name, str) and column.equals(outcome):
                warnings.warn(f"feature {name!r} is a copy of {outcome.name!r}", stacklevel=3)


def place(flags: pd.Series) -> str:
    """Where a column's first flag is."""
    return f"row {flags.idxmax()}, column {flags.name!r},"
