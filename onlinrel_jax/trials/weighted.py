"""The methods that weigh each reward by one over its probability. docs/trials.md derives them."""

import numpy as np
from scipy.special import ndtri, stdtrit

from onlinrel_jax.analysis.statistics.intervals import reach
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.trials.intervals import Intervals
from onlinrel_jax.trials.records import Trials, Unsuitable
from onlinrel_jax.trials.sums import Scoring, Summed, Sums, summed

_STANDARD_ERRORS, _ROUNDING = 6, 0.02


def inverse_propensity(
    trials: Trials, level: float, versus: int | None, *, augmented: bool
) -> Intervals:
    """IPW or AIPW, with the normal interval."""
    found = _checked_sums(trials, Scoring(augmented, False, False, versus is not None), 0, versus)
    estimate, se = _estimate_and_se(found, versus)
    plays = found.sums.plays
    plays = plays if versus is None else np.minimum(plays, plays[:, versus, None])
    return Intervals.around(estimate, se, ndtri((1 + level) / 2)).where(plays > 0)


def adaptively_weighted(
    trials: Trials, level: float, versus: int | None, *, decay: float
) -> Intervals:
    """The estimate and the standard error of Hadad and others, with an interval for few plays."""
    if trials.probabilities is None and trials.propensities is not None:
        raise Unsuitable(
            "method 'weighted' needs every arm's probability in every round, and the log has only "
            "that of the played arm: give probabilities, or use 'anytime' or 'aipw'"
        )
    scoring = Scoring(True, True, bool(trials.contextual), versus is not None)
    found = _checked_sums(trials, scoring, decay, versus)
    corrected = _by_scores if trials.contextual else _by_rewards
    intervals = corrected(found, (1 + level) / 2).where(found.sums.plays > 0).minus(versus)
    estimate, se = np.where(np.isnan(intervals.estimate), np.nan, _estimate_and_se(found, versus))
    return intervals._replace(estimate=estimate, se=se)


def _estimate_and_se(found: Summed, versus: int | None) -> np.ndarray:
    sums = found.sums
    q = sums.h_score / sums.h
    variance = (sums.hh_squares - 2 * q * sums.hh_score + q**2 * sums.hh) / sums.h**2
    if versus is None:
        return np.stack([q + found.centre, variance.clip(0) ** 0.5])
    (both, own, other, products), base = sums.pair, q[:, versus, None]
    covariance = (products - base * own - q * other + q * base * both) / sums.h
    variance += variance[:, versus, None] - 2 * covariance / sums.h[:, versus, None]
    return np.stack([q - base, variance.clip(0) ** 0.5])


def _by_rewards(found: Summed, quantile: float) -> Intervals:
    """Given the choices, the estimate is a weighted mean of the arm's rewards."""
    sums, (estimate, se) = found.sums, _estimate_and_se(found, None)
    plays, means = sums.plays, sums.rewards / sums.plays.clip(1)
    # The rest of the weight lies on the first guess, whose error is known.
    centre = estimate + (1 - sums.w / sums.h) * (means - found.guess)
    scarcity = sums.ww / sums.h**2  # One over the effective number of plays.

    squares = (sums.squares - plays * means**2).clip(0)
    cubes = sums.cubes - 3 * means * sums.squares + 2 * plays * means**3
    pooled = squares.sum(1, keepdims=True) / (plays - 1).clip(0).sum(1, keepdims=True)
    error = np.sqrt((squares + pooled) / plays * scarcity)
    slope = np.nan_to_num(cubes.sum(1) / squares.sum(1))[:, None] * scarcity
    t = stdtrit(plays - 1 + (plays < plays.sum(1, keepdims=True)), quantile)
    reaches = np.nan_to_num([reach(error, side * slope, t) for side in (-1, 1)], nan=np.inf)

    rate = centre.round(12).clip(0, 1)
    reaches = np.where(found.are_rates, _wilson(rate, ndtri(quantile) ** 2 * scarcity), reaches)
    return Intervals(estimate, se, np.where(found.are_rates, rate, centre), *reaches)


def _by_scores(found: Summed, quantile: float) -> Intervals:
    """With contexts, the choices tell of the rewards. So only the scores' spread can be used."""
    sums, (estimate, se) = found.sums, _estimate_and_se(found, None)
    _, c2, c4 = sums.of_contexts  # type: ignore[misc]
    plain = Intervals.around(estimate, se, stdtrit((c2**2 / c4 - 1).clip(1), quantile))
    rate = estimate.clip(0, 1)
    of_rate = _wilson(rate, ndtri(quantile) ** 2 * c2 / sums.h**2)
    # Few rewards that are all alike have no spread.
    is_bare = found.are_rates & (sums.squares * sums.plays - sums.rewards**2 < 5 * sums.plays)
    below, above = np.where(is_bare, np.maximum(of_rate, plain.below), plain.below)
    return plain._replace(below=below, above=above)


def _wilson(rate: np.ndarray, k: np.ndarray) -> np.ndarray:
    """The distances to the two p with (p − rate)² = k·p·(1 − p)."""
    shift, half = k * (0.5 - rate) / (1 + k), np.sqrt(k * rate * (1 - rate) + k**2 / 4) / (1 + k)
    return np.array([np.minimum(half - shift, rate), np.minimum(half + shift, 1 - rate)]).clip(0)


def _checked_sums(trials: Trials, scoring: Scoring, decay: float, versus: int | None) -> Summed:
    if trials.probabilities is None and trials.propensities is None:
        raise Unsuitable(
            "the probabilities with which the arms were chosen are missing, and without them no "
            "reward can be weighted: give them, or use method 'anytime', which needs none"
        )
    if trials.doubt:
        raise Unsuitable(f"the rewards cannot be weighted by these propensities: {trials.doubt}")
    trials.check_whole()
    found = summed(trials, scoring, decay, versus)
    if trials.probabilities is not None:
        _check_probabilities(trials, trials.probabilities, found.sums)
    return found


def _check_probabilities(trials: Trials, probabilities: np.ndarray, sums: Sums) -> None:
    for run, arm in np.argwhere(sums.least_probability <= 0)[:1]:
        round = trials.rounds[probabilities[run, :, arm].argmin()]
        raise Unsuitable(
            f"{trials.name_of(run)}round {round}: arm {trials.labels[arm]!r} had a probability of "
            "zero, so no weight can stand for what it would have paid. Each arm must always be "
            "on offer, and above a floor such as ol.Floor's. Method 'anytime' needs neither"
        )
    expected = sums.expected_plays
    variance = expected * (1 - expected / len(trials.rounds)).clip(0)
    allowed = _STANDARD_ERRORS * (variance**0.5 + 1) + _ROUNDING * variance
    for run, arm in np.argwhere(abs(sums.plays - expected) > allowed)[:1]:
        raise SettingError(
            f"{trials.name_of(run)}arm {trials.labels[arm]!r} was played "
            f"{sums.plays[run, arm]:,.0f} times, and its probabilities add up to "
            f"{expected[run, arm]:,.0f}. So they are wrong, or belong to another arm, or rows were "
            "left out after the choice"
        )
