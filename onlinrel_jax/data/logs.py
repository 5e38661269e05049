"""Checks a log's arms and propensities. If they are wrong, so is all that is found from it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import as_count, as_mask, is_number, shown
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data import frames
from onlinrel_jax.data.columns import as_list, place, required_numbers
from onlinrel_jax.data.label_sets import ANY_SEPARATOR, as_label_sets
from onlinrel_jax.data.levels import MOST_LEVELS, as_labels, declared, places_of
from onlinrel_jax.data.matching import by_label, has_labels, is_counting, labels_along

_STANDARD_ERRORS = 6
_ROUNDING = 0.02  # Of a propensity with two digits, such as 0.029 for 1/34.


class Plays(NamedTuple):
    played: np.ndarray  # Each row's arm.
    labels: list[Any]  # Of all arms.
    offered: np.ndarray | None  # [rows, arms], or None if all always are.

    def of(self, rows: np.ndarray) -> "Plays":
        offered = None if self.offered is None else self.offered[rows]
        return Plays(self.played[rows], self.labels, offered)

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
    column = column if arms is None else declared(column)  # Each must be among them, as written.
    codes, played = as_labels(column, 2 * MOST_LEVELS if is_told else None)
    heads = _heads(available, played)
    mask, listed = (available, None) if heads else _offers(available, column)
    labels = _all_labels(arms, listed or heads, played)
    places = places_of(played, labels)
    for code in (code for code, found in enumerate(places) if found is None):
        where = place(pd.Series(codes == code, column.index, name=column.name))
        raise SettingError(
            f"{where} holds {shown(played[code])}, which is not among the arms {shown(labels)}"
        )
    arm, labels = np.array(places, np.int32)[codes], list(labels)
    if mask is None:
        return Plays(arm, labels, None)
    if listed is None:
        mask = by_label("available", mask, rows=None, arms=labels)
        offered = as_mask("available", mask, rows=len(arm), arms=len(labels))
    else:
        offered = np.zeros((len(arm), len(labels)), bool)
        for label, found, rows in zip(listed, places_of(listed, labels), mask.T, strict=True):
            if found is None:
                raise SettingError(f"available lists {shown(label)}, which is not among the arms")
            offered[:, found] |= rows
    if (
        absent := pd.Series(~offered[np.arange(len(arm)), arm], column.index, name=column.name)
    ).any():
        raise SettingError(f"{place(absent)} plays an arm that is not on offer in that row")
    return Plays(arm, labels, None if offered.all() else offered)


def _offers(available: Any, arm: pd.Series) -> tuple[Any, list[Any] | None]:
    """A mask, and the labels of its columns if the rows list them."""
    if available is None:
        return None, None
    if frames.ndim(available) == 2 or _has_columns(available):
        array = np.asarray(by_label("available", available, rows=None, arms=None))
        typed = isinstance(available, list | tuple) and not has_labels(available)
        if array.dtype == bool or (not typed and np.isin(array, (0, 1)).all()):
            return available, None
        available = array.tolist()
    return as_label_sets(frames.as_column("available", available, arm.to_frame()), ANY_SEPARATOR)


def _has_columns(available: Any) -> bool:
    """A Series has a cell for each row, which lists the arms."""
    return has_labels(available) and getattr(available, "ndim", 2) == 2


def _heads(available: Any, played: list[Any]) -> list[Any] | None:
    """The labels above a mask's columns, if they are those of arms."""
    if not _has_columns(available):
        return None
    heads = labels_along("available", available, "arms", ["rows", "arms"])
    if heads is None or is_counting(heads) or None in places_of(played, heads.tolist()):
        return None
    return as_labels(declared(pd.Series(heads, name="available")), 2 * MOST_LEVELS)[1]


def _all_labels(arms: Any, listed: list[Any] | None, played: list[Any]) -> Any:
    if is_number(arms):
        return range(as_count("arms", arms, most=MOST_LEVELS))
    if arms is not None:
        given = pd.Series(as_list(arms), name="arms", dtype=object)
        order, levels = as_labels(declared(given), 2 * MOST_LEVELS)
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
    return numbers.to_numpy(copy=True)


def implied_probabilities(propensities: np.ndarray, plays: Plays) -> np.ndarray | None:
    """Those of all arms, if there are two, or if all were always equally likely."""
    arms = len(plays.labels)
    if _arms_implied(propensities, plays) == arms:
        return np.full((len(propensities), arms), 1 / arms)
    if arms != 2:
        return None
    return np.where(
        plays.played[:, None] == [0, 1], propensities[:, None], 1 - propensities[:, None]
    )


def bar_to_replay(propensities: np.ndarray, plays: Plays) -> str | None:
    """A proof that some arm on offer had no chance, if there is one."""
    counts = np.bincount(plays.played, minlength=len(plays.labels))
    if (unknown := (counts == 0) & (plays.offers() > 0)).any():
        return f"it never plays arm {plays.labels[unknown.argmax()]!r}, so nothing is known of it"
    if wrong := contradiction(propensities, plays):
        return wrong
    if propensities.min() == 1 and plays.choices().max() > 1:
        return "every propensity is 1, so no other arm had a chance"
    arms = _arms_implied(propensities, plays)
    if arms is not None and arms < len(plays.labels):
        return (
            f"every propensity is {propensities[0]:g}, so not all {len(plays.labels)} arms had a "
            "chance in each row; if they were not all on offer, pass available"
        )
    if certain := int(((propensities == 1) & (plays.choices() > 1)).sum()):
        return (
            f"in {certain:,} row(s) the propensity is 1, so the other arms had no chance; if they "
            "were not on offer, pass available"
        )
    return shortfall(propensities, plays)


def shortfall(propensities: np.ndarray, plays: Plays) -> str | None:
    """A proof that some arm was played too seldom to have had a chance in each row."""
    rare = _miscounted(propensities, plays, -1)
    return rare and (
        f"{rare}: mend the propensities, or if it was not always on offer, pass available"
    )


def contradiction(propensities: np.ndarray, plays: Plays) -> str | None:
    """A proof that the propensities are wrong. An arm that had no chance is played too seldom."""
    often = _miscounted(propensities, plays, +1)
    return often and (
        f"{often}, so the propensities are wrong, or rows were filtered or arms sorted after the "
        "choice: give the rows as they were logged, with the probabilities that were really used"
    )


def _miscounted(propensities: np.ndarray, plays: Plays, sign: int) -> str | None:
    # If an arm had a chance in each row that offers it, its weights 1/p add up to about those rows.
    offers = np.maximum(plays.offers(), 1)
    shares = np.bincount(plays.played, 1 / propensities, len(offers)) / offers
    allowed = _STANDARD_ERRORS * np.sqrt((1 / propensities.min() - 1) / offers)
    excess = (sign * (shares - 1) - np.maximum(allowed, _ROUNDING)) * (plays.offers() > 0)
    if excess[worst := excess.argmax()] <= 0:
        return None
    label, share = plays.labels[worst], shares[worst]
    return f"arm {label!r} was played {share:.3g} times as often as the logging implies"


def _arms_implied(propensities: np.ndarray, plays: Plays) -> int | None:
    """1/p, if all rows have one propensity and the same arms. 0.029 is still right for 34."""
    chance, arms = propensities[0], len(plays.labels)
    if plays.offered is not None or np.ptp(propensities):
        return None
    is_rounded = any(round(1 / arms, digits) == chance for digits in range(2, 8))
    return arms if is_rounded else round(1 / chance)
