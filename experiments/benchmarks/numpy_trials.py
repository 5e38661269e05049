"""Adaptive trials and their intervals in NumPy, batched over trials, in float32.

Each function gives the histories [round, arm, trial], and `intervals` the two-point estimate of
Hadad and others with its standard error.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

F = np.float32
History = tuple[np.ndarray, np.ndarray, np.ndarray]
THREE, TWO, DRAWS, NOISE_SD = F([0.9, 1, 1.1]), F([0.45, 0.55]), 20, 3**-0.5


def play(
    horizon: int, trials: int, means: np.ndarray, chances: Callable, pay: Callable, floor: Callable
) -> History:
    """`chances` is a generator function, which is sent each round's arms and rewards."""
    generator, arms = np.random.Generator(np.random.SFC64(0)), len(means)
    played, paid = np.empty((horizon, trials), np.int8), np.empty((horizon, trials), F)
    probabilities, posterior = np.empty((horizon, arms, trials), F), chances(generator, trials)
    own, places = next(posterior), np.arange(arms, dtype=np.int8)[:, None]
    for t in range(horizon):
        least = F(floor(t + 1))
        above = np.maximum(own - least, 0)
        e = np.multiply(above, (1 - arms * least) / (above.sum(0) + F(1e-30)), probabilities[t])
        e += least
        lot, arm = generator.random(trials, F), played[t]
        arm[:] = lot > e[0]
        for k in range(1, arms - 1):
            lot -= e[k - 1]
            arm += lot > e[k]
        paid[t] = pay(generator, means.take(arm))
        own = posterior.send((arm == places, paid[t]))
    return played, paid, probabilities


def normal_posterior(arms: int, sd: float, chances_of: Callable) -> Callable:
    def posterior(generator: np.random.Generator, trials: int):
        precisions, sums = np.full((arms, trials), sd**2, F), np.zeros((arms, trials), F)
        while True:
            is_played, reward = yield chances_of(generator, sums / precisions, sd**2 / precisions)
            precisions += is_played
            sums += is_played * reward

    return posterior


def shares_of_wins(generator: np.random.Generator, means: np.ndarray, variances: np.ndarray):
    draws = generator.standard_normal((DRAWS, *means.shape), F)
    draws *= np.sqrt(variances)
    draws += means
    wins = draws == draws.max(1, keepdims=True)
    return wins.view(np.uint8).sum(0, np.uint8) * F(1 / DRAWS)


def of_two_normals(generator: np.random.Generator, means: np.ndarray, variances: np.ndarray):
    second = ndtr((means[1] - means[0]) / np.sqrt(variances.sum(0)))
    return np.stack([1 - second, second])


def two_coins(generator: np.random.Generator, trials: int):
    """Cook's recurrence keeps the exact chance up to date, at O(1) a round."""
    shapes, first, h = (
        np.ones((2, 2, trials), F),
        np.full(trials, F(0.5)),
        np.full(trials, F(1 / 6)),
    )
    while True:
        is_played, reward = yield np.stack([first, 1 - first])
        cell = np.stack([is_played * reward, is_played * (1 - reward)])
        rise = h / (shapes * cell).sum((0, 1))
        first += rise * (cell[0, 0] + cell[1, 1] - cell[0, 1] - cell[1, 0])
        rows, columns = shapes.sum(1), shapes.sum(0)
        h = rise * (rows * cell.sum(1)).sum(0) * (columns * is_played).sum(0) / rows.sum(0)
        shapes += cell


def uniform_noise(generator: np.random.Generator, means: np.ndarray) -> np.ndarray:
    return means + 2 * generator.random(len(means), F) - 1


def tosses(generator: np.random.Generator, means: np.ndarray) -> np.ndarray:
    return generator.random(len(means), F) < means


def three_arms(horizon: int, trials: int) -> History:
    chances = normal_posterior(3, NOISE_SD, shares_of_wins)
    return play(horizon, trials, THREE, chances, uniform_noise, lambda t: t**-0.7 / 3)


def two_normal_arms(horizon: int, trials: int) -> History:
    chances = normal_posterior(2, NOISE_SD, of_two_normals)
    return play(horizon, trials, TWO, chances, uniform_noise, lambda t: 0.05)


def two_beta_arms(horizon: int, trials: int) -> History:
    return play(horizon, trials, TWO, two_coins, tosses, lambda t: 0.05)


def intervals(played: np.ndarray, paid: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """[estimate or error, arm, trial]. A loop over the rounds keeps all in the cache."""
    horizon, arms, trials = probabilities.shape
    plays, sums, h, scores, hh, hh_scores, squares = np.zeros((7, arms, trials), F)
    left, places = np.ones((arms, trials), F), np.arange(arms, dtype=np.int8)[:, None]
    for t, (arm, reward, e) in enumerate(zip(played, paid, probabilities, strict=True), start=1):
        is_played, mean = (arm == places).astype(F), sums / np.maximum(plays, 1)
        early = 0.3 / (0.3 + horizon * (t / horizon) ** 0.7 - t)
        share = (early + e * (1 / (horizon - t + 1) - early)) * left
        weight = np.sqrt(e * np.abs(share))
        term = weight * (mean + is_played * (reward - mean) / e)
        left -= share
        plays += is_played
        sums += is_played * reward
        h += weight
        scores += term
        hh += weight * weight
        hh_scores += weight * term
        squares += term * term
    estimate = scores / h
    return np.stack([estimate, np.sqrt(squares - 2 * estimate * hh_scores + estimate**2 * hh) / h])
