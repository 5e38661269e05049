"""Checks a log's arms and propensities. If they are wrong, so is all that is found from it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import as_count, as_mask, is_number, shown
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data import frames
from onlinrel_jax.data.columns import as_list, place, required_numbers
from onlinrel_jax.data.label_sets import ANY_SEPARATOR, as_label_sets
from onlinrel_jax.data.levels import MOST_LEVELS, as_labels

_STANDARD_ERRORS = 6


class Plays(NamedTuple):
    played: np.ndarray  # Each row's arm.
    labels: list[Any]  # Of all arms.
    offered: np.ndarray | None  # [rows, arms], or None if all always are.

    def offers(self) -> np.ndarray:
        """For each arm, the rows that offer it."""
        every = np.full(len(self.labels), len(self.played))
        return every if self.offered is None else self.offered.sum(0)

    def choices(self) -> np.ndarray:
        """For each row, the arms that it offers."""
        every = np.full(len(self.played), len(self.labels))
        return every if self.offered is None else self.offered.sum(1)


def checked_plays(column: pd.Series, arms: Any, available: Any) -> Plays:
    """`available` is None, a mask [rows, arms], or for each row a list of labels."""
    is_told = arms is not None or available is not None
    codes, played = as_labels(column, 2 * MOST_LEVELS if is_told else None)
    mask, listed = _offers(available, column)
    labels = _all_labels(arms, listed, played)
    for code, label in enumerate(played):
        if label not in labels:
            where = place(pd.Series(codes == code, column.index, name=column.name))
            raise SettingError(
                f"{where} holds {shown(label)}, which is not among the arms {shown(labels)}"
            )
    arm, labels = np.array([labels.index(x) for x in played], np.int32)[codes], list(labels)
    if mask is None:
        return Plays(arm, labels, None)
    if listed is None:
        offered = as_mask("available", mask, rows=len(arm), arms=len(labels))
    elif unknown := [label for label in listed if label not in labels]:
        raise SettingError(f"available lists {shown(unknown[0])}, which is not among the arms")
    else:
        offered = np.zeros((len(arm), len(labels)), bool)
        offered[:, [labels.index(label) for label in listed]] = mask
    if (
        absent := pd.Series(~offered[np.arange(len(arm)), arm], column.index, name=column.name)
    ).any():
        raise SettingError(f"{place(absent)} plays an arm that is not on offer in that row")
    return Plays(arm, labels, None if offered.all() else offered)


def _offers(available: Any, arm: pd.Series) -> tuple[np.ndarray | None, list[Any] | None]:
    """A mask, and the labels of its columns if the rows list them."""
    if available is None:
        return None, None
    if frames.ndim(available) == 2:
        array, typed = np.asarray(available), isinstance(available, list | tuple)
        if array.dtype == bool or (not typed and np.isin(array, (0, 1)).all()):
            return array, None
        available = array.tolist()
    return as_label_sets(frames.as_column("available", available, arm.to_frame()), ANY_SEPARATOR)


def _all_labels(arms: Any, listed: list[Any] | None, played: list[Any]) -> Any:
    if is_number(arms):
        return range(as_count("arms", arms, most=MOST_LEVELS))
    if arms is not None:
        given = pd.Series(as_list(arms), name="arms", dtype=object)
        order, levels = as_labels(given, 2 * MOST_LEVELS)
        if len(levels) < len(order):
            raise SettingError("arms repeats a label")
        return [levels[code] for code in order]
    if listed is not None:
        return listed
    if all(isinstance(label, int) for label in played):
        for gap in (label + 1 for label in played[:-1] if label + 1 not in played):
            raise SettingError(
                f"the log never plays arm {gap}: list the labels in arms, to say whether there is "
                "such an arm"
            )
    return played


def checked_propensities(column: pd.Series | None, plays: Plays) -> np.ndarray:
    """Each row's propensity. None stands for uniform logging."""
    if column is None:
        return 1 / plays.choices()
    numbers = required_numbers(column)
    if (impossible := ~((numbers > 0) & (numbers <= 1))).any():
        raise SettingError(
            f"{place(impossible)} holds {numbers[impossible].iloc[0]:g}, and a propensity "
            "must be above 0 and at most 1"
        )
    arms = _arms_implied(numbers.to_numpy(), plays)
    if arms is not None and arms > len(plays.labels):
        raise SettingError(
            f"every propensity is 1/{arms}, but the log plays only {len(plays.labels)} arms: "
            "some arm is never played, so list them all in arms"
        )
    return numbers.to_numpy()


def bar_to_replay(propensities: np.ndarray, plays: Plays) -> str | None:
    """A proof that some arm on offer had no chance, if there is one."""
    counts = np.bincount(plays.played, minlength=len(plays.labels))
    if (unknown := (counts == 0) & (plays.offers() > 0)).any():
        return f"it never plays arm {plays.labels[unknown.argmax()]!r}, so nothing is known of it"
    if propensities.min() == 1 and plays.choices().max() > 1:
        return "every propensity is 1, so no other arm had a chance"
    arms = _arms_implied(propensities, plays)
    if arms is not None and arms < len(plays.labels):
        return (
            f"every propensity is {propensities[0]:g}, so not all {len(plays.labels)} arms had a "
            "chance in each row; if they were not all on offer, pass available"
        )
    return None


def signs_of_bias(propensities: np.ndarray, plays: Plays) -> list[str]:
    if certain := int(((propensities == 1) & (plays.choices() > 1)).sum()):
        return [f"in {certain:,} row(s) the propensity is 1, so the other arms had no chance"]
    # If an arm had a chance in each row that offers it, its weights 1/p add up to about those rows.
    offers = np.maximum(plays.offers(), 1)
    shares = np.bincount(plays.played, 1 / propensities, len(offers)) / offers
    errors = np.sqrt((1 / propensities.min() - 1) / offers)
    excess = (np.abs(shares - 1) - _STANDARD_ERRORS * errors) * (plays.offers() > 0)
    if excess[worst := excess.argmax()] <= 1e-9:
        return []
    return [
        f"arm {plays.labels[worst]!r} was played {shares[worst]:.2g} times as often as the logging "
        "implies: that is declared wrongly, or some arms had no chance in some rows"
    ]


def _arms_implied(propensities: np.ndarray, plays: Plays) -> int | None:
    """1/p, if all rows have one propensity and the same arms. 0.029 is still right for 34."""
    chance, arms = propensities[0], len(plays.labels)
    if plays.offered is not None or np.ptp(propensities):
        return None
    is_rounded = any(round(1 / arms, digits) == chance for digits in range(2, 8))
    return arms if is_rounded else round(1 / chance)
