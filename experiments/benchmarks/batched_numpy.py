"""LinUCB in NumPy, batched over runs: float32, with Sherman and Morrison's update."""

import math

import numpy as np

NOISE_SD = math.sqrt(0.1)


def final_regret(dim: int, arms: int, horizon: int, runs: int) -> np.ndarray:
    generator = np.random.default_rng(0)

    def sphere(*shape: int) -> np.ndarray:
        vectors = generator.standard_normal(shape, np.float32)
        return vectors / np.sqrt(np.einsum("...d,...d", vectors, vectors))[..., None]

    theta, each = sphere(runs, dim)[..., None], np.arange(runs)
    inverse = np.tile(np.eye(dim, dtype=np.float32), (runs, 1, 1))
    fit, regret = np.zeros((runs, dim), np.float32), np.zeros(runs)
    for _ in range(horizon):
        features = sphere(runs, arms, dim)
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
