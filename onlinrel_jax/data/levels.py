"""Finds the different values of a column: a category's levels, or the labels of arms.

An ordered categorical has declared its values, as a nominal attribute of ARFF has. They stay
distinct, however alike they look.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import shown
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.columns import MISSING_WORDS, as_text, place

MOST_LEVELS = 500
_FEW_LEVELS, _LONGEST_LEVEL = 20, 100_000
_PLAIN_NUMBER = r"[-+]?([0-9]{1,99}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?"
_SPACES = re.compile(r"[\s\u200b\ufeff]")
_TO_DECLARE = "list the column in categorical, or make it an ordered pandas Categorical"


def is_declared(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def declared(column: pd.Series) -> pd.Series:
    """The column, with the values that it holds as its declared ones."""
    codes, levels = _found(column)
    values = pd.Categorical.from_codes(codes, [*map(str, levels)], ordered=True)
    return pd.Series(values, column.index, name=column.name)


def as_levels(
    column: pd.Series, becomes: str, rows: int | None = None
) -> tuple[np.ndarray, list[Any]]:
    """Each row's level, and the levels in order: as numbers if they all are. Missing is −1.

    `rows` is the length of the table, if the column is not the whole of it.
    """
    rows = len(column) if rows is None else rows
    codes, levels = _found(column)
    if len(levels) > min(MOST_LEVELS, max(_FEW_LEVELS, rows // 2)):
        raise SettingError(
            f"column {column.name!r} has {len(levels):,} different values in {rows:,} rows, "
            f"and each would be {becomes}. The limit is {MOST_LEVELS}, and half the rows"
        )
    if not is_declared(column) and (twins := spelt_alike(map(str, levels))):
        raise SettingError(
            f"column {column.name!r} spells a value in several ways: {shown(twins)}. Keep one "
            f"spelling; or if they do differ, {_TO_DECLARE}"
        )
    return codes, levels


def as_labels(column: pd.Series, rows: int | None = None) -> tuple[np.ndarray, list[Any]]:
    """Each row's arm, and the label of each arm."""
    codes, labels = as_levels(column, "an arm, so it is no set of classes", rows)

    def place_of(code: int) -> str:
        return place(pd.Series(codes == code, column.index, name=column.name))

    if (codes < 0).any():
        raise SettingError(f"{place_of(-1)} is blank")
    for code, label in enumerate(labels):
        if str(label).lower() in MISSING_WORDS and not is_declared(column):
            raise SettingError(
                f"{place_of(code)} holds {label!r}: if that means missing, remove those rows; "
                f"if it is a label, {_TO_DECLARE}"
            )
    return codes.astype(np.int32), labels


def spelt_alike(values: Iterable[str]) -> list[str]:
    """Some values that differ only in case, spaces, the width of letters or a full stop."""
    spellings = defaultdict(list)
    for value in values:
        plain = _SPACES.sub("", unicodedata.normalize("NFKC", value).casefold())
        spellings[plain.removesuffix(".")].append(value)
    # In an alphabet, a and A are two letters. Among a few codes, y and Y are one answer.
    is_alphabet = sum(len(own) for key, own in spellings.items() if len(key) == 1) > _FEW_LEVELS
    twins = (own for key, own in spellings.items() if len(key) > 1 or not is_alphabet)
    return next((own for own in twins if len(own) > 1), [])


def places_of(labels: Iterable[Any], among: Sequence[Any]) -> list[int | None]:
    """Where each label stands among others, if it does. 1, 1.0 and "1" are the same label."""
    exact = {str(label): index for index, label in enumerate(among)}
    alike = {_meaning(label): index for index, label in enumerate(among)}
    return [exact.get(str(label), alike.get(_meaning(label))) for label in labels]


def _found(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    keep = is_declared(column)
    codes, written = pd.factorize(column.astype("string") if keep else as_text(column))
    if (longest := max(map(len, written), default=0)) > _LONGEST_LEVEL:
        raise SettingError(
            f"column {column.name!r} has a cell of {longest:,} characters, and the limit is "
            f"{_LONGEST_LEVEL:,}"
        )
    tidy = pd.Index([*map(tidied, written)], "string")
    merged, levels = pd.factorize(written if keep and tidy.has_duplicates else tidy, sort=True)
    codes = np.append(merged, -1)[codes]
    is_code = levels.str.match(r"0\d").any()  # Such as a postcode.
    if is_code or not levels.str.fullmatch(_PLAIN_NUMBER).all():
        return codes, levels.tolist()
    numbers = pd.Series([_exact(text) for text in levels], dtype=object)
    if any(keep or isinstance(x, float) for x in numbers[numbers.duplicated(keep=False)]):
        return codes, levels.tolist()  # Sections or versions, such as 3.1 and 3.10.
    merged, values = pd.factorize(numbers, sort=True)  # 1, +1 and 1.0 are one level.
    return np.append(merged, -1)[codes], values.tolist()


def tidied(text: str) -> str:
    """Values that look the same are the same, whatever their accents and spaces are made of."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _meaning(label: Any) -> str | int:
    text = tidied(str(label))
    is_number = re.fullmatch(_PLAIN_NUMBER, text) and not re.match(r"0\d", text)
    return number if is_number and isinstance(number := _exact(text), int) else text


def _exact(text: str) -> int | float:
    """A float would merge long codes."""
    number = Decimal(text)
    return int(number) if number == int(number) else float(number)
