"""The methods that compare plain means: over a whole trial, or within each of its waves."""

import numpy as np
from scipy.special import ndtri, stdtrit

from onlinrel_jax.trials.intervals import Intervals
from onlinrel_jax.trials.records import Trials, Unsuitable

_FEWEST_PLAYS_A_WAVE = 0.49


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
    trials.check_whole()
    check_without_contexts(trials, "batched")
    _check_every_wave_may_play(trials, float(np.median(np.bincount(trials.waves))))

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
        total = weights.sum(1)
        estimate = (weights * means).sum(1) / total
        se = np.sqrt((weights > 0).sum(1)) / total
        found = Intervals.around(estimate, se, stdtrit(freedom, (1 + level) / 2))
        return found.where((freedom > 0) & (total > 0))

    return Intervals.joined(map(of, trials.blocks()))


def check_without_contexts(trials: Trials, method: str) -> None:
    if trials.contextual:
        raise Unsuitable(
            f"method {method!r} compares plain means, which mislead where arms are chosen by a "
            "context or by changing features, as they may have been here: use 'weighted', or if "
            "they were not, say contextual=False"
        )


def _check_every_wave_may_play(trials: Trials, size: float) -> None:
    """Or the rewards would decide how many waves count."""
    if trials.probabilities is None:
        return
    if (least := trials.probabilities.min((1, 2))).min() * size < _FEWEST_PLAYS_A_WAVE:
        raise Unsuitable(
            f"{trials.name_of(least.argmin())}an arm's probability fell to {least.min():.2g}, and "
            f"method 'batched' needs a floor of {_FEWEST_PLAYS_A_WAVE / size:.2g} or more in waves "
            f"of {size:g}: use 'weighted'"
        )
