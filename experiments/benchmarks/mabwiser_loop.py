"""One run of LinUCB in mabwiser. A model of one arm, asked about K contexts, is a shared model."""

import numpy as np
from batched_numpy import NOISE_SD
from mabwiser.mab import MAB, LearningPolicy


def final_regret(dim: int, arms: int, horizon: int) -> np.ndarray:
    generator = np.random.default_rng(0)

    def sphere(*shape: int) -> np.ndarray:
        vectors = generator.standard_normal(shape)
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    bandit = MAB([0], LearningPolicy.LinUCB(alpha=1.0, l2_lambda=1.0))
    bandit.fit([0], [0.0], np.zeros((1, dim)))
    theta, regret = sphere(dim), 0.0
    for _ in range(horizon):
        features = sphere(arms, dim)
        means = features @ theta
        arm = np.argmax([scores[0] for scores in bandit.predict_expectations(features)])
        reward = means[arm] + NOISE_SD * generator.standard_normal()
        bandit.partial_fit([0], [reward], features[[arm]])
        regret += means.max() - means[arm]
    return np.array([[regret]])
