"""Turns the columns of a table into one vector of features for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import check_choice, check_flag
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data import columns
from onlinrel_jax.data.columns import MOST_FEATURES, Column
from onlinrel_jax.data.levels import as_levels, declared

_STEPS = ("one_hot", "standardize", "intercept", "normalize")


class Encoded(NamedTuple):
    rows: np.ndarray  # [row, feature]
    record: dict[str, Any]  # What was done.


@dataclass(frozen=True)
class Encoding:
    """The steps from columns to features. docs/data.md describes them."""

    one_hot: bool = True
    standardize: bool = True
    intercept: bool = True
    normalize: bool = True
    categorical: Sequence[Column] = ()
    missing: str = "refuse"

    def __post_init__(self) -> None:
        for step in _STEPS:
            check_flag(step, getattr(self, step))
        check_choice("missing", self.missing, ("refuse", "mean"))

    def apply(self, table: pd.DataFrame) -> Encoded:
        """Everything is judged before the matrix is made, so that a refusal is quick."""
        columns.check_width(len(table.columns))
        listed = columns.as_list(self.categorical)
        categorical = [columns.find_column(table, "categorical", x) for x in listed]
        parts = {name: self._judged(table[name], name in categorical) for name in table}
        names = [x for name, (_, levels) in parts.items() for x in _names(name, levels)]
        names += ["intercept"] * self.intercept
        if not 0 < len(names) <= MOST_FEATURES:
            widest = max(parts, key=lambda name: len(parts[name][1] or [0]), default=None)
            raise SettingError(
                f"the table gives {len(names):,} features, and must give 1 to {MOST_FEATURES:,}"
                + (f"; column {widest!r} gives the most" if parts else "")
            )

        rows, start = np.ones((len(table), len(names))), 0
        for values, levels in parts.values():
            if levels is None:
                rows[:, start] = self._scaled(values)
            else:
                rows[:, start : start + len(levels)] = values[:, None] == np.arange(len(levels))
            start += len(levels or [0])
        if self.normalize:
            norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
            rows /= np.where(norms > 0, norms, 1)[:, None]
        rows.flags.writeable = False

        gaps = {str(name): _gaps(*part) for name, part in parts.items()}
        record = {
            "steps": [step for step in _STEPS if getattr(self, step)],
            "text_columns": [str(name) for name, part in parts.items() if part[1] is not None],
            "missing_cells": {name: count for name, count in gaps.items() if count},
            "features": names,
        }
        return Encoded(rows, record)

    def _judged(self, column: pd.Series, categorical: bool) -> tuple[np.ndarray, list | None]:
        """Numbers and None; or codes and their levels, of which "?" stands for missing."""
        column = declared(column) if categorical else column
        numbers = (
            None if isinstance(column.dtype, pd.CategoricalDtype) else columns.as_numbers(column)
        )
        if numbers is not None:
            columns.check_no_identifier(numbers)
            if numbers.isna().all():
                raise SettingError(f"column {column.name!r} is empty: leave it out")
            if self.missing == "refuse" and numbers.isna().any():
                raise SettingError(
                    f"{columns.place(numbers.isna())} lacks its number: "
                    "pass missing='mean' to fill such cells, or leave the column out"
                )
            return numbers.to_numpy(), None
        if not self.one_hot:
            raise SettingError(f"column {column.name!r} holds text, and one_hot is off")
        codes, levels = as_levels(column, "a feature, so leave it out")
        return np.where(codes < 0, len(levels), codes), levels + ["?"] * bool((codes < 0).any())

    def _scaled(self, numbers: np.ndarray) -> np.ndarray:
        numbers = np.where(np.isnan(numbers), np.nanmean(numbers), numbers)
        if not self.standardize:
            return numbers
        # The deviations of a constant column from its computed mean are rounding, and not 0.
        constant = np.ptp(numbers) <= 8 * np.spacing(np.abs(numbers).max())
        return 0 * numbers if constant else (numbers - numbers.mean()) / numbers.std()


def _names(column: Any, levels: list | None) -> list[str]:
    return [str(column)] if levels is None else [f"{column}={level}" for level in levels]


def _gaps(values: np.ndarray, levels: list | None) -> int:
    if levels is None:
        return int(np.isnan(values).sum())
    return int((values == len(levels) - 1).sum()) if levels[-1] == "?" else 0
