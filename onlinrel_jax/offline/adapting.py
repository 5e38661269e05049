"""Logs whose policy learnt as it went, so that later choices depend on earlier rewards."""

import warnings

import numpy as np

from onlinrel_jax.core.checks import check_flag
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.logs import Plays, contradiction
from onlinrel_jax.environments.logged import LoggedBandit

_BLOCKS, _STANDARD_ERRORS = 6, 5


def is_adaptive(log: LoggedBandit, said: bool | None) -> bool:
    """Unless it is `said`: whether the choices alone drift, in an order that may be time's."""
    plays = Plays(log.played, log.record["arms"], log.offered)
    cuts = np.unique((np.linspace(0, 1, _BLOCKS + 1) ** 2 * len(log.played)).astype(int))
    blocks = np.split(np.arange(len(log.played)), cuts[1:-1])
    if said is None:
        is_uniform = np.allclose(log.propensities * plays.choices(), 1, rtol=0.02)
        if is_uniform or not _choices_drift(log, blocks) or _is_sorted(log, plays, blocks):
            return False
        if not _rounds_drift(log, blocks):
            return True
        warnings.warn(
            "the log's choices drift, but so do its features or rewards, so its rows are taken to "
            "be independent: say whether its policy learnt as it went, with adaptive",
            stacklevel=4,
        )
        return False
    check_flag("adaptive", said)
    if said and _is_sorted(log, plays, blocks):
        raise SettingError("an adaptive log must be in order of time, and these rows are sorted")
    return said


def _choices_drift(log: LoggedBandit, blocks: list[np.ndarray]) -> bool:
    shares, chances = (
        np.bincount(log.played, minlength=log.arms) / len(log.played),
        log.propensities,
    )
    for rows in blocks:
        expected, counts = len(rows) * shares, np.bincount(log.played[rows], minlength=log.arms)
        of_arms = abs(counts - expected) / (np.sqrt(expected * (1 - shares)) + 1)
        error = chances.std() * len(rows) ** 0.5 + np.ptp(chances) + 1e-9
        if max(*of_arms, abs((chances[rows] - chances.mean()).sum()) / error) > _STANDARD_ERRORS:
            return True
    return False


def _rounds_drift(log: LoggedBandit, blocks: list[np.ndarray]) -> bool:
    """Later rows would then be of another kind than those that a policy learns from."""
    weights = 1 / log.propensities
    surprises = weights * (log.rewards - np.average(log.rewards, weights=weights))
    for values in (log.rows, log.arm_rows, surprises):
        if values is None or len(values) < len(weights):
            continue
        mean, sd, span = values.mean(0, float), values.std(0), np.ptp(values, axis=0)
        for rows in blocks:
            own = values[rows[0] : rows[-1] + 1]
            error = np.maximum(sd, own.std(0)) * len(rows) ** 0.5 + span / 2 + 1e-6 * len(rows)
            if (len(rows) * abs(own.mean(0, float) - mean) > _STANDARD_ERRORS * error).any():
                return True
    return False


def _is_sorted(log: LoggedBandit, plays: Plays, blocks: list[np.ndarray]) -> bool:
    """By something that the choice or its reward decided."""
    columns = log.played, log.rewards, log.propensities, log.positions.places
    steps = (np.diff(x.astype(float)) for x in columns)
    if any(x.any() and (x.min() >= 0 or x.max() <= 0) for x in steps):
        return True
    return any(contradiction(log.propensities[rows], plays.of(rows)) for rows in blocks)
