"""Whether a trial chose its arms by a context, such as a participant's age.

If it did, an arm's probability in a round tells of that round's reward, and neither plain means nor
weights that go by that probability can be trusted.
"""

import warnings

import numpy as np

from onlinrel_jax.trials.records import Trials

_SURE, _MOST_ROUNDS_TO_TEST = 5, 200_000
_HARMLESS_JUMPS = 2  # They could move an estimate by a third of its standard error at most.


def is_contextual(trials: Trials) -> bool:
    """Where nothing says what the arms were chosen by, it is yes unless that cannot matter."""
    if trials.contextual or trials.probabilities is None:
        return bool(trials.contextual)
    runs = slice(None, None, -(-trials.played.size // _MOST_ROUNDS_TO_TEST))
    chances, played = trials.probabilities[runs], trials.played[runs, 1:, None]
    jumps = np.where(played < 0, 0, np.diff(chances, axis=1))
    if trials.contextual is None:
        variances = np.nanmean(chances * (1 - chances), 1)
        return bool(((jumps**2).sum(1) > _HARMLESS_JUMPS * variances).any())
    # The features stay the same, but an environment may show a context beside them.
    surprises = trials.paid[runs, 1:, None] - trials.tally(runs).means
    terms = np.where(played == np.arange(trials.arms), jumps * surprises, 0)
    if is_shown := bool((terms.sum((0, 1)) ** 2 > _SURE**2 * (terms**2).sum((0, 1))).any()):
        warnings.warn(
            "an arm pays more or less when its probability jumps, so the arms seem to have been "
            "chosen by a context, and are analysed so: pass contextual to say whether they were",
            stacklevel=3,
        )
    return is_shown
