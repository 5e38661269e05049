"""Columns whose cells list several labels: the right classes, or the arms on offer."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import shown
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.columns import as_labels, as_list, as_text, place
from onlinrel_jax.data.frames import is_lists

ANY_SEPARATOR = r"[,;|]|(?<=\d)\s+(?=\d+\b)"


def as_label_sets(column: pd.Series, separator: str) -> tuple[np.ndarray, list[Any]]:
    """A mask [rows, labels], and the labels. `separator` is a pattern, for cells of text."""
    holds_lists = is_lists(column)
    cells = column.map(_hashable, na_action="ignore") if holds_lists else as_text(column)
    if cells.isna().any():
        raise SettingError(f"{place(cells.isna())} is blank")
    kinds, distinct = pd.factorize(cells.to_numpy(object))
    listed = [x if holds_lists else _parts(x, separator) for x in distinct]
    owners = np.repeat(np.arange(len(listed)), [*map(len, listed)])
    first_rows = column.index[np.unique(kinds, return_index=True)[1]]
    parts = pd.Series([x for own in listed for x in own], first_rows[owners], object, column.name)
    codes, labels = as_labels(parts, rows=2 * len(column))
    mask = np.zeros((len(listed), len(labels)), bool)
    mask[owners, codes] = True
    if (
        repeats := pd.Series(mask.sum(1) < [*map(len, listed)], first_rows, name=column.name)
    ).any():
        raise SettingError(
            f"{place(repeats)} lists a label twice; a 0 or 1 for each arm belongs in rewards, "
            "or for a log in an array"
        )
    return mask[kinds], labels


def separator_in(column: pd.Series) -> str:
    """A comma if the cells are plainly lists of classes, and otherwise "", for whole labels."""
    cells = as_text(column).dropna().unique()
    lists = [_parts(cell, ",") for cell in cells if "," in cell]
    alone = {part for cell in cells if "," not in cell for part in _parts(cell, ",")}
    parts = [part for own in lists for part in own]
    are_whole = all(re.fullmatch(r"-?\d+", part) for part in parts)
    if are_whole:
        halves = {own[-1] for own in lists} <= {"5", "25", "50", "75"}
        are_lists = not (halves or any(re.fullmatch(r"0\d+", part) for part in parts))
    else:
        are_lists = any(set(own) <= alone for own in lists) or all(x[0] == "[" for x in cells)
    doubtful = [] if are_lists else [own for own in lists if are_whole or alone & set(own)]
    if doubtful:
        warnings.warn(
            f"{shown(','.join(doubtful[0]))} is taken for one label: pass label_separator=',' for "
            "lists of labels, or '' for whole labels",
            stacklevel=4,
        )
    return "," * are_lists


def _parts(cell: str, separator: str) -> list[str]:
    """Also of a list that Python has printed, as pandas writes one."""
    if printed := re.fullmatch(r"(?s)[\[{(](.*)[\]})]", cell):
        parts = (part.strip().strip("'\"") for part in re.split(separator, printed[1]))
        return [part for part in parts if part]
    return [part.strip() for part in re.split(separator, cell)]


def _hashable(cell: Any) -> tuple[Any, ...]:
    return tuple(as_list(cell))
