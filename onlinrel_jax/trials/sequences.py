"""Confidence sequences: intervals for a trial that may stop at any time."""

from typing import Any

import jax
import numpy as np
from scipy.special import betaln, xlogy

from onlinrel_jax.core.checks import as_array
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.precision import precision
from onlinrel_jax.policies.learners.bernoulli import divergence_reach
from onlinrel_jax.trials.intervals import Intervals
from onlinrel_jax.trials.means import check_without_contexts
from onlinrel_jax.trials.records import Tally, Trials, Unsuitable

_MOST_SKEW = 0.7


def confidence_sequence(
    trials: Trials, level: float, versus: int | None, looks: np.ndarray | None, limits: Any
) -> Intervals:
    """Intervals that hold at all times together, by Ville's inequality on each arm's own rewards.

    `looks` are the rounds to give them for, on an axis before that of the arms.
    """
    check_without_contexts(trials, "anytime")
    miss = (1 - level) / (1 if versus is None else 2)
    ends = trials.rounds[-1:] if looks is None else looks
    spans = np.searchsorted(ends, trials.rounds)

    least, most = (0, 1) if limits is None else _checked_limits(limits, trials)
    if limits is None:
        _check_not_skewed(trials)

    def of(runs: slice) -> Intervals:
        so_far = _cumulated(Tally._make(x[:, : len(ends)] for x in trials.tally(runs, spans)))
        plays, means, squares = so_far
        is_bounded = trials.are_rates(runs)[:, None, None] | (limits is not None)
        reaches = _of_normal_rewards(so_far, miss)
        if is_bounded.any():
            rates = ((means - least) / (most - least)).clip(0, 1)
            reaches = np.where(is_bounded, (most - least) * _of_rates(plays, rates, miss), reaches)
        return Intervals(means, squares**0.5 / plays, means, *reaches).where(plays > 0)

    found = Intervals.joined(map(of, trials.blocks())).minus(versus, np.add)
    return Intervals(*(x[:, 0] for x in found)) if looks is None else found


def _cumulated(spans: Tally) -> Tally:
    plays = spans.plays.cumsum(1)
    means = (spans.plays * spans.means).cumsum(1) / plays.clip(1)
    earlier = plays - spans.plays
    between = np.where(earlier > 0, spans.plays * plays / earlier, 0) * (spans.means - means) ** 2
    return Tally(plays, means, (spans.squares + between).cumsum(1))


def _of_rates(plays: np.ndarray, rates: np.ndarray, miss: float) -> np.ndarray:
    """The rates whose likelihood is at least `miss` times its mean over all (Robbins, 1970).

    It holds for any rewards from 0 to 1, since coins vary the most among those.
    """
    hits, misses = plays * rates, plays * (1 - rates)
    surplus = xlogy(hits, rates) + xlogy(misses, 1 - rates) - betaln(hits + 1, misses + 1)
    with precision("float64"):
        budgets = (surplus - np.log(miss)) / plays.clip(1)
        return np.asarray(_reach(np.stack([1 - rates, rates]), budgets[None]))


_reach = jax.jit(divergence_reach)


def _of_normal_rewards(tally: Tally, miss: float) -> np.ndarray:
    """Lai's (1976) mixture of t-tests, over effects of about one standard deviation."""
    plays, _, squares = tally
    least = (miss**2 / (plays + 1)) ** (1 / plays.clip(1))
    room = least * (plays + 1) - 1
    reach = np.sqrt((plays + 1) * (1 - least) / room * squares / plays)
    is_known = (room > 0) & (squares > 1e-24 * plays * tally.means**2)
    return np.stack([np.where(is_known, reach, np.inf)] * 2)


def _checked_limits(limits: Any, trials: Trials) -> tuple[float, float]:
    least, most = as_array("reward_range", limits, ends=2).tolist()
    low, high = np.nanmin(trials.paid), np.nanmax(trials.paid)
    if low < least or high > most or least == most:
        raise SettingError(f"reward_range must hold all rewards, from {low:g} to {high:g}")
    return least, most


def _check_not_skewed(trials: Trials) -> None:
    """A few rewards with a long tail seem sure of too low a mean."""
    for runs in trials.blocks():
        played = np.where(trials.are_rates(runs)[:, None], -1, trials.played[runs])
        means = np.take_along_axis(trials.tally(runs).means[:, 0], played, 1)
        errors = (trials.paid[runs] - means)[played >= 0]
        skew = (errors**3).mean() / errors.std() ** 3 if errors.any() else 0
        if abs(skew) > _MOST_SKEW + 2 * (6 / max(len(errors), 1)) ** 0.5:
            raise Unsuitable(
                f"the rewards have a skewness of {skew:.1f}, so they are not normal: method "
                "'anytime' then needs reward_range, the least and the most that one can be"
            )
