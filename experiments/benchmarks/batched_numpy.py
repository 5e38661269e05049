"""The best NumPy scripts that we can write: float32, batched over runs, with rank-one updates.

Each returns the final regret of each run.
"""

import math
from functools import partial

import numpy as np

NOISE_SD = math.sqrt(0.1)


def sphere(generator: np.random.Generator, *shape: int) -> np.ndarray:
    vectors = generator.standard_normal(shape, np.float32)
    vectors /= np.sqrt(np.einsum("...d,...d", vectors, vectors))[..., None]
    return vectors


def identities(*shape: int) -> np.ndarray:
    return np.tile(np.eye(shape[-1], dtype=np.float32), (*shape[:-1], 1, 1))


def final_regret(dim: int, arms: int, horizon: int, runs: int) -> np.ndarray:
    """LinUCB on fresh arms."""
    draw = partial(sphere, generator := np.random.default_rng(0))
    theta, each, inverse = draw(runs, dim)[..., None], np.arange(runs), identities(runs, dim)
    fit, regret = np.zeros((runs, dim), np.float32), np.zeros(runs)
    for _ in range(horizon):
        features = draw(runs, arms, dim)
        means, solved = (features @ theta)[..., 0], features @ inverse
        estimate = (features @ fit[..., None])[..., 0]
        variance = np.einsum("rkd,rkd->rk", solved, features)
        played = each, (estimate + np.sqrt(variance)).argmax(1)
        reward = means[played] + NOISE_SD * generator.standard_normal(runs, np.float32)
        gain = solved[played] / (1 + variance[played])[:, None]
        inverse -= np.einsum("ri,rj->rij", gain, solved[played])
        fit += gain * (reward - estimate[played])[:, None]
        regret += means.max(1) - means[played]
    return regret


def on_fixed_arms(dim: int, arms: int, horizon: int, runs: int) -> np.ndarray:
    """LinUCB, with each arm's estimate and variance updated at O(Kd)."""
    draw = partial(sphere, generator := np.random.default_rng(0))
    features, each, inverse = draw(runs, arms, dim), np.arange(runs), identities(runs, dim)
    means = (features @ draw(runs, dim)[..., None])[..., 0]
    gaps, columns = means.max(1, keepdims=True) - means, features.transpose(0, 2, 1).copy()
    estimate, variance, regret = np.zeros_like(means), np.ones_like(means), np.zeros(runs)
    for _ in range(horizon):
        scores = np.sqrt(np.abs(variance))
        scores += estimate
        played = each, scores.argmax(1)
        reward = means[played] + NOISE_SD * generator.standard_normal(runs, np.float32)
        scale = 1 / np.sqrt(1 + variance[played])
        solved = features[played][:, None] @ inverse * scale[:, None, None]
        overlaps = (solved @ columns)[:, 0]
        inverse -= np.einsum("ri,rj->rij", solved[:, 0], solved[:, 0])
        estimate += overlaps * ((reward - estimate[played]) * scale)[:, None]
        overlaps *= overlaps
        variance -= overlaps
        regret += gaps[played]
    return regret


def table(dim: int, arms: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of norm 1, and labels that a linear rule gives them."""
    draw = partial(sphere, np.random.default_rng(1))
    rows = draw(20_000, dim)
    return rows, (rows @ draw(arms, dim).T).argmax(1)


def on_a_table(dim: int, arms: int, horizon: int, runs: int) -> np.ndarray:
    """LinUCB with a model for each arm, of which only the played one is updated."""
    (rows, labels), generator, each = table(dim, arms), np.random.default_rng(0), np.arange(runs)
    inverse, fit = identities(runs, arms, dim), np.zeros((runs, arms, dim), np.float32)
    regret = np.zeros(runs)
    for drawn in generator.integers(len(rows), size=(horizon, runs)):
        x = rows[drawn][..., None]
        solved = (inverse.reshape(runs, -1, dim) @ x).reshape(runs, arms, dim)
        estimate, variance = (fit @ x)[..., 0], (solved @ x)[..., 0]
        played = each, (estimate + np.sqrt(variance)).argmax(1)
        reward = played[1] == labels[drawn]
        gain = solved[played] / (1 + variance[played])[:, None]
        inverse[played] -= np.einsum("ri,rj->rij", gain, solved[played])
        fit[played] += gain * (reward - estimate[played])[:, None]
        regret += ~reward
    return regret


def with_a_network(dim: int, arms: int, horizon: int, runs: int, width: int = 64) -> np.ndarray:
    """Greedy on a network with two hidden layers, and one step of SGD a round."""
    draw = partial(sphere, generator := np.random.default_rng(0))
    theta, each, regret = draw(runs, dim)[..., None], np.arange(runs), np.zeros(runs)
    first, second = (draw(runs, width, n).transpose(0, 2, 1).copy() for n in (dim, width))
    last = draw(runs, width)
    for _ in range(horizon):
        features = draw(runs, arms, dim)
        means = (features @ theta)[..., 0]
        inner = np.maximum(features @ first, 0)
        outer = np.maximum(inner @ second, 0)
        scores = (outer @ last[..., None])[..., 0]
        played = each, scores.argmax(1)
        reward = means[played] + NOISE_SD * generator.standard_normal(runs, np.float32)
        error = 0.01 * (reward - scores[played])[:, None]
        to_outer = error * last * (outer[played] > 0)
        to_inner = (second @ to_outer[..., None])[..., 0] * (inner[played] > 0)
        last += error * outer[played]
        second += np.einsum("ri,rj->rij", inner[played], to_outer)
        first += np.einsum("ri,rj->rij", features[played], to_inner)
        regret += means.max(1) - means[played]
    return regret
