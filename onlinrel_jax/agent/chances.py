"""Each arm's probability, from sampled choices and from what the policy declares."""

from typing import Any

import numpy as np

_STANDARD_ERRORS = 6


def chances(chosen: Any, declared: Any, arms: int) -> np.ndarray:
    """[rounds, arms], from choices [rounds, samples] and any declared probabilities."""
    rounds, samples = chosen.shape
    cells = np.asarray(chosen) + arms * np.arange(rounds)[:, None]
    shares = np.bincount(cells.ravel(), minlength=rounds * arms).reshape(rounds, arms) / samples
    if declared is None:
        return shares
    # A subclass may have changed the arm, and left its parent's probabilities beside it.
    exact = np.asarray(declared, float)[:, :arms]
    excess, squares = samples * (shares - exact), (exact**2).sum(1)
    of_arms = excess.sum(0), samples * (exact * (1 - exact)).sum(0)
    of_likelihood = (excess * exact).sum(), samples * ((exact**3).sum(1) - squares**2).sum()
    agree = (
        (abs(total) <= _STANDARD_ERRORS * (np.sqrt(abs(variance)) + 1)).all()
        for total, variance in (of_arms, of_likelihood)
    )
    return exact if all(agree) else shares
