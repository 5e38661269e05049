"""Checks a log's arms and propensities. If they are wrong, so is every replay, and silently."""

from typing import Any

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import as_count, is_number
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.columns import MOST_LEVELS, as_labels, as_list, place, required_numbers

_STANDARD_ERRORS = 6


def checked_arms(column: pd.Series, arms: Any) -> tuple[np.ndarray, list[Any]]:
    """Each row's arm, and the labels of all arms."""
    codes, played = as_labels(column)
    if is_number(arms):
        labels: Any = range(as_count("arms", arms, most=MOST_LEVELS))
    elif arms is not None:
        order, levels = as_labels(pd.Series(as_list(arms), name="arms", dtype=object))
        labels = [levels[code] for code in order]
    elif all(isinstance(label, int) for label in played):
        labels = range(played[0], played[-1] + 1)
    else:
        labels = played
    for code, label in enumerate(played):
        if label not in labels:
            where = place(pd.Series(codes == code, column.index, name=column.name))
            raise SettingError(f"{where} holds {label!r}, which is not among the arms {labels}")
    for label in labels:
        if label not in played:
            raise SettingError(
                f"column {column.name!r} never plays arm {label!r}, so nothing is known of it; "
                "if there is no such arm, list the labels in arms"
            )
    if len(labels) > len(played):
        raise SettingError("arms repeats a label")
    return np.array([labels.index(label) for label in played], np.int32)[codes], list(labels)


def checked_propensities(column: pd.Series | None, played: np.ndarray, labels: list) -> np.ndarray:
    """Each row's propensity. None stands for uniform logging."""
    if column is None:
        propensities = np.full(len(played), 1 / len(labels))
    else:
        numbers = required_numbers(column)
        if (impossible := ~((numbers > 0) & (numbers <= 1))).any():
            raise SettingError(
                f"{place(impossible)} holds {numbers[impossible].iloc[0]:g}, and a propensity "
                "must be above 0 and at most 1"
            )
        propensities = numbers.to_numpy()
    least = propensities.min()
    if (
        least == propensities.max()
        and round(1 / least) > len(labels)
        and not _rounded(least, labels)
    ):
        raise SettingError(
            f"every propensity is 1/{1 / least:.0f}, but the log plays only {len(labels)} arms: "
            "some arm is never played"
        )
    if least == 1 and len(labels) > 1:
        raise SettingError("every propensity is 1: no other arm had a chance, so none can be tried")
    return propensities


def signs_of_bias(propensities: np.ndarray, played: np.ndarray, labels: list) -> list[str]:
    if len(labels) > 1 and (certain := int((propensities == 1).sum())):
        return [f"in {certain:,} row(s) the propensity is 1, so the other arms had no chance"]
    # If every arm had a chance in every row, each arm's weights 1/p add up to about the rows.
    shares = np.bincount(played, 1 / propensities, len(labels)) / len(played)
    worst = np.abs(shares - 1).argmax()
    error = np.sqrt((1 / propensities.min() - 1) / len(played))
    if abs(shares[worst] - 1) <= _STANDARD_ERRORS * error + 1e-9:
        return []
    return [
        f"arm {labels[worst]!r} was played {shares[worst]:.2g} times as often as the logging "
        "implies: that is declared wrongly, or some arms had no chance in some rows"
    ]


def _rounded(propensity: float, labels: list) -> bool:
    """Whether it is 1/K with its last digits left off, as 0.029 is for 34 arms."""
    return any(round(1 / len(labels), digits) == propensity for digits in range(2, 8))
