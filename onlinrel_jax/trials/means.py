"""The methods that need no probabilities. They take each arm's rewards to have one distribution."""

import jax
import numpy as np
from scipy.special import betaln, ndtri, stdtrit, xlogy

from onlinrel_jax.core.precision import precision
from onlinrel_jax.policies.learners.bernoulli import divergence_reach
from onlinrel_jax.trials.intervals import Intervals
from onlinrel_jax.trials.records import Tally, Trials, Unsuitable


def sample_mean(trials: Trials, level: float, versus: int | None) -> Intervals:
    """With Wald's interval, which takes no account of adapting."""

    def of(runs: slice) -> Intervals:
        plays, means, squares = (x[:, 0] for x in trials.tally(runs))
        return Intervals.around(means, squares**0.5 / plays, ndtri((1 + level) / 2)).where(
            plays > 0
        )

    return Intervals.joined(map(of, trials.blocks())).minus(versus)


def batched_ols(trials: Trials, level: float, versus: int | None) -> Intervals:
    """Zhang, Janson and Murphy (2020).

    Within a wave the choices do not depend on its rewards, so its error over its own standard error
    has variance 1, however it was allocated. The estimate makes these sum to 0 over the waves.
    """
    if trials.waves is None or trials.waves[-1] + 1 == len(trials.rounds):
        raise Unsuitable(
            "method 'batched' needs waves of several rounds: give their size as batch, or a log's "
            "column as wave"
        )
    _check_without_contexts(trials, "batched")

    def of(runs: slice) -> Intervals:
        plays, means, squares = trials.tally(runs, trials.waves)  # type: ignore[arg-type]
        freedom = (plays - 1).clip(0).sum(1)
        # Half a success and half a failure keep a few rewards that are alike from seeming exact.
        unseen = 0.25 * trials.are_rates(runs)[:, None]
        variances = ((squares.sum(1) + unseen) / (freedom + 4 * unseen)).clip(1e-300)[:, None]
        variances = np.where(plays > 0, variances / plays, np.inf)
        if versus is not None:
            means = means - means[..., versus, None]
            variances = variances + variances[..., versus, None]
            freedom = np.minimum(freedom, freedom[:, versus, None])
        weights = variances**-0.5
        estimate, total = (weights * means).sum(1) / weights.sum(1), weights.sum(1)
        se = np.sqrt((weights > 0).sum(1)) / total
        found = Intervals.around(estimate, se, stdtrit(freedom, (1 + level) / 2))
        return found.where((freedom > 0) & (total > 0))

    return Intervals.joined(map(of, trials.blocks()))


def confidence_sequence(
    trials: Trials, level: float, versus: int | None, looks: np.ndarray | None = None
) -> Intervals:
    """Intervals that hold at all times together, by Ville's inequality on each arm's own rewards.

    `looks` are the rounds to give them for, on an axis before that of the arms.
    """
    _check_without_contexts(trials, "anytime")
    miss = (1 - level) / (1 if versus is None else 2)
    spans = np.searchsorted(trials.rounds[-1:] if looks is None else looks, trials.rounds)

    def of(runs: slice) -> Intervals:
        so_far = _cumulated(trials.tally(runs, spans))
        plays, means, squares = so_far = Tally(*(x[:, : np.size(looks)] for x in so_far))
        are_rates = trials.are_rates(runs)[:, None, None]
        reaches = _of_normal_rewards(so_far, miss)
        if are_rates.any():
            reaches = np.where(are_rates, _of_rates(plays, means.clip(0, 1), miss), reaches)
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
    """The rates whose likelihood is at least `miss` times its mean over all (Robbins, 1970)."""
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


def _check_without_contexts(trials: Trials, method: str) -> None:
    if trials.contextual:
        raise Unsuitable(
            f"method {method!r} compares plain means, which mislead where arms are chosen by a "
            "context or by changing features: use 'weighted'"
        )
