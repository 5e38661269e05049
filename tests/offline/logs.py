"""Simulated logs, on which every target's true value is known."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

import onlinrel_jax as ol

ARMS = 4
RAW = {"standardize": False, "normalize": False}
SLOPES = np.array([1.0, -1.0, 0.5, 0.0])


class World(NamedTuple):
    """A context x is uniform on [−1, 1]. The log favours the arms that the target avoids."""

    skew: float = 0.0
    rate: float = 0.5  # About the mean reward.
    curved: bool = False  # Then no linear or logistic model is right.
    noise: float | None = None  # None for clicks.

    def means(self, x):
        shape = np.cos(5 * x * SLOPES) if self.curved else x * SLOPES
        return self.rate * (1 + 0.8 * shape)

    def target(self, x):
        return softmax(3 * x * SLOPES, axis=1)

    def value(self, chances=None):
        x = np.linspace(-1, 1, 2001)[:, None]
        return ((chances or self.target)(x) * self.means(x)).sum(1).mean()

    def log(self, rows, seed):
        generator = np.random.default_rng(seed)
        x = generator.uniform(-1, 1, (rows, 1))
        logging = softmax(-self.skew * x * SLOPES, axis=1)
        arm = (generator.random((rows, 1)) > logging.cumsum(1)[:, :-1]).sum(1)
        mean, propensity = (y[np.arange(rows), arm] for y in (self.means(x), logging))
        if self.noise is None:
            reward = generator.random(rows) < mean
        else:
            reward = generator.normal(mean, self.noise)
        return ol.LoggedBandit(arm, reward, propensity, x, arms=ARMS, **RAW), x
