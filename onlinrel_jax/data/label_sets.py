"""Columns whose cells list several labels: the right classes, or the arms on offer."""

import re
from typing import Any

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import shown
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.columns import as_list, as_text, place
from onlinrel_jax.data.frames import is_lists
from onlinrel_jax.data.levels import as_labels, declared, is_declared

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
    codes, labels = as_labels(
        declared(parts) if is_declared(column) else parts, rows=2 * len(column)
    )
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
    """A comma if the cells are plainly lists of classes, and "" if they are plainly not."""
    cells = as_text(column).dropna().unique().tolist()
    for mark in ",;|":
        lists = {cell: _parts(cell, re.escape(mark)) for cell in cells if mark in cell}
        alone = {part for cell in cells if mark not in cell for part in _parts(cell, ",")}
        if mark == "," and _are_lists(lists, alone):
            return mark
        # In "Salem, OR" and "Bend, OR", a part that closes a cell is never a label or opens one.
        openings = alone | {own[0] for own in lists.values() if own}
        for cell, own in lists.items():
            if _are_whole(own) or alone & set(own) or openings & set(own[1:]):
                raise SettingError(
                    f"{place(as_text(column).isin([cell]))} holds {shown(cell)}, which may be one "
                    f"label or several: pass label_separator={mark!r} for lists of labels, or '' "
                    "for whole labels"
                )
    return ""


def _are_lists(lists: dict[str, list[str]], alone: set[str]) -> bool:
    if lists and all(cell[0] == "[" and cell[-1] == "]" for cell in lists):
        return True
    if not (lists and all(map(_are_whole, lists.values()))):
        return any(set(own) <= alone for own in lists.values())
    endings = {part for own in lists.values() for part in own[1:]}
    if any(re.fullmatch(r"0\d+", part) for own in lists.values() for part in own):
        return False
    if any(", " in cell for cell in lists):
        return True
    are_thousands = {*map(len, endings)} == {3} and not endings & alone
    are_pairs = {*map(len, lists.values())} == {2}
    are_decimals = are_pairs and (not alone or endings <= {"0", "5", "25", "50", "75"})
    return not (are_thousands or are_decimals)


def _are_whole(parts: list[str]) -> bool:
    return all(re.fullmatch(r"-?\d+", part) for part in parts)


def _parts(cell: str, separator: str) -> list[str]:
    """Also of a list that Python has printed, as pandas writes one."""
    if printed := re.fullmatch(r"(?s)[\[{(](.*)[\]})]", cell):
        parts = (part.strip().strip("'\"") for part in re.split(separator, printed[1]))
        return [part for part in parts if part]
    return [part.strip() for part in re.split(separator, cell)]


def _hashable(cell: Any) -> tuple[Any, ...]:
    return tuple(as_list(cell))
