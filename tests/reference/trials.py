"""Estimators for one adaptive trial, round by round, as their papers write them."""

import numpy as np


def scores_and_weights(played, paid, chances, method, decay=0.7):
    """Both [round, arm] (Hadad and others, 2021)."""
    horizon, arms = chances.shape
    scores, weights, left = np.zeros((horizon, arms)), np.ones((horizon, arms)), np.ones(arms)
    for row, t in enumerate(range(1, horizon + 1)):
        for arm, e in enumerate(chances[row]):
            earlier = paid[:row][played[:row] == arm]
            m = earlier.mean() if len(earlier) and method != "ipw" else 0
            scores[row, arm] = m + (played[row] == arm) * (paid[row] - m) / e
            if method == "constant":
                weights[row, arm] = e**0.5
            if method == "two-point":
                tail = (1 - decay) / (1 - decay + horizon * (t / horizon) ** decay - t)
                share = e / (horizon - t + 1) + (1 - e) * tail
                weights[row, arm] = (e * share * left[arm]) ** 0.5
                left[arm] *= 1 - share
    return scores, weights


def estimates(scores, weights, versus=None):
    """With their standard errors."""
    estimate = (weights * scores).sum(0) / weights.sum(0)
    errors = weights * (scores - estimate) / weights.sum(0)
    if versus is not None:
        estimate, errors = (np.delete(x - x[..., [versus]], versus, -1) for x in (estimate, errors))
    return estimate, np.sqrt((errors**2).sum(0))


def batched_difference(played, paid, batch):
    """Arm 1 less arm 0, and its standard error (Zhang, Janson and Murphy, 2020)."""
    waves = [
        [rewards[arms == arm] for arm in (0, 1)]
        for arms, rewards in zip(played.reshape(-1, batch), paid.reshape(-1, batch), strict=True)
    ]
    variances = [
        sum(((x - x.mean()) ** 2).sum() for x in own if len(x))
        / sum(max(len(x) - 1, 0) for x in own)
        for own in zip(*waves, strict=True)
    ]
    waves = [(a, b) for a, b in waves if len(a) and len(b)]
    weights = np.array([(variances[0] / len(a) + variances[1] / len(b)) ** -0.5 for a, b in waves])
    differences = [b.mean() - a.mean() for a, b in waves]
    return weights @ differences / weights.sum(), len(waves) ** 0.5 / weights.sum()
