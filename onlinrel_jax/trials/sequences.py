"""Confidence sequences: intervals for a trial that may stop at any time."""

from typing import Any

import numpy as np
from scipy.special import betaln, rel_entr, xlogy

from onlinrel_jax.core.checks import as_reward_range
from onlinrel_jax.trials.intervals import Intervals
from onlinrel_jax.trials.means import check_without_contexts
from onlinrel_jax.trials.records import Tally, Trials, Unsuitable

_MOST_SKEW, _HALVINGS = 0.7, 16


def confidence_sequence(
    trials: Trials, level: float, versus: int | None, looks: np.ndarray | None, limits: Any
) -> Intervals:
    """Intervals that hold at all times together, by Ville's inequality on each arm's own rewards.

    `looks` are the rounds to give them for, on an axis before that of the arms.
    """
    check_without_contexts(trials, "anytime")
    miss = 1 - level
    ends = trials.rounds[-1:] if looks is None else looks
    spans = np.searchsorted(ends, trials.rounds)

    if limits is None:
        _check_not_skewed(trials)
        least, most = 0.0, 1.0
    else:
        least, most = as_reward_range(limits, np.nanmin(trials.paid), np.nanmax(trials.paid))

    def of(runs: slice) -> Intervals:
        so_far = _cumulated(Tally._make(x[:, : len(ends)] for x in trials.tally(runs, spans)))
        plays, means, squares = so_far
        reach = _of_normal_rewards(so_far, miss / (1 if versus is None else 2))
        found = Intervals(means, squares**0.5 / plays, means, reach, reach).where(plays > 0)
        found = found.minus(versus, np.add)
        is_bounded = trials.are_rates(runs)[:, None, None] | (limits is not None)
        if not is_bounded.any():
            return found
        rates = ((means - least) / (most - least)).clip(0, 1)
        reaches = (most - least) * _of_rates(plays, rates, miss, versus)
        below, above = np.where(is_bounded & np.isfinite(found.estimate), reaches, found[3:])
        return found._replace(below=below, above=above)

    found = Intervals.joined(map(of, trials.blocks()))
    return Intervals(*(x[:, 0] for x in found)) if looks is None else found


def _cumulated(spans: Tally) -> Tally:
    plays = spans.plays.cumsum(1)
    means = (spans.plays * spans.means).cumsum(1) / plays.clip(1)
    earlier = plays - spans.plays
    between = np.where(earlier > 0, spans.plays * plays / earlier, 0) * (spans.means - means) ** 2
    return Tally(plays, means, (spans.squares + between).cumsum(1))


def _of_rates(plays: np.ndarray, rates: np.ndarray, miss: float, versus: int | None) -> np.ndarray:
    """How far the rates reach whose likelihood is at least `miss` times its mean over all rates.

    This is Robbins's (1970) mixture. It holds for any rewards from 0 to 1, since coins vary the
    most among those. For a difference, the two arms' likelihoods are multiplied.
    """
    hits, misses = plays * rates, plays * (1 - rates)
    surplus = xlogy(hits, rates) + xlogy(misses, 1 - rates) - betaln(hits + 1, misses + 1)
    budget, arms = surplus - np.log(miss), [(plays, np.stack([1 - rates, rates]))]
    if versus is not None:
        budget = budget + surplus[..., versus, None]
        arms.append((plays[..., versus, None], 1 - arms[0][1][..., versus, None]))
    return _greatest_rise(arms, budget)


def _greatest_rise(arms: list[tuple[np.ndarray, np.ndarray]], budget: np.ndarray) -> np.ndarray:
    """The most that Σ (q − p) can be while Σ n·KL(p ‖ q) is within the budget, for some (n, p).

    Any price for the budget gives an upper bound, by Lagrange's duality. Halving finds the best.
    """
    log_price, step = np.full(arms[0][1].shape, -9.0), 6.0
    for _ in range(_HALVINGS):
        price, rise, spent = np.exp(log_price), 0, 0
        for n, p in arms:
            c = price * n
            q = ((1 - c) / 2 + np.sqrt((1 - c) ** 2 / 4 + c * p)).clip(0, 1 - 1e-16)
            rise, spent = rise + q - p, spent + n * (rel_entr(p, q) + rel_entr(1 - p, 1 - q))
        log_price, step = log_price + np.where(spent > budget, step, -step), step / 2
    return np.minimum(rise + price * (budget - spent), sum(1 - p for _, p in arms))


def _of_normal_rewards(tally: Tally, miss: float) -> np.ndarray:
    """Lai's (1976) mixture of t-tests, over effects of about one standard deviation."""
    plays, _, squares = tally
    least = (miss**2 / (plays + 1)) ** (1 / plays.clip(1))
    room = least * (plays + 1) - 1
    reach = np.sqrt((plays + 1) * (1 - least) / room * squares / plays)
    is_known = (room > 0) & (squares > 1e-24 * plays * tally.means**2)
    return np.where(is_known, reach, np.inf)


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
