"""Slow, literal NumPy versions. They keep the whole history, and share no code with the package."""

import numpy as np


def section2_coefficients(history, z):
    """The paper's recursion: discount the old coefficients, then project what is left."""
    a = np.zeros(0)
    for s, z_s in enumerate(history, start=1):
        a = (1 - 1 / s) * a
        left = z - a @ history[: s - 1]
        a = np.append(a, z_s @ left / (z_s @ z_s))
    return a


def figure1_coefficients(history, z, *, as_printed=False):
    """Figure 1. As printed, b₁ = z and the denominator is s‖z_s‖; both lack a power of the norm."""
    t, norm = len(history) + 1, np.linalg.norm
    b = z if as_printed else z / norm(history[0]) ** 2
    a = [1 / (t - 1) * history[0] @ b]
    for s in range(2, t):
        previous, z_s = history[s - 2], history[s - 1]
        projection = np.eye(len(z)) - np.outer(previous, previous) / norm(previous) ** 2
        denominator = s * norm(z_s) ** (1 if as_printed else 2)
        b = ((s - 1) * norm(previous) ** 2 * projection @ b + z) / denominator
        a.append(s / (t - 1) * z_s @ b)
    return np.array(a)


class Learner:
    def __init__(self, dim):
        self.history, self.rewards = np.zeros((0, dim)), np.zeros(0)

    def update(self, z, reward):
        self.history, self.rewards = np.vstack([self.history, z]), np.append(self.rewards, reward)

    def bounds(self, features):
        return np.array([self.bound(z) for z in features]).T


class OnLinRel(Learner):
    def __init__(self, dim, beta, residual=False, coefficients=section2_coefficients):
        super().__init__(dim)
        self.beta, self.residual, self.coefficients = beta, residual, coefficients

    def bound(self, z):
        if not len(self.history):
            return 0.0, np.inf
        a = self.coefficients(self.history, z)
        bias = np.linalg.norm(z - a @ self.history) if self.residual else 0
        return a @ self.rewards, self.beta * np.linalg.norm(a) + bias


class LinRel(Learner):
    def __init__(self, dim, beta):
        super().__init__(dim)
        self.beta = beta

    def bound(self, z):
        values, vectors = np.linalg.eigh(self.history.T @ self.history)
        large = values >= 1 - 1e-12
        rotated = vectors.T @ z
        a = self.history @ vectors[:, large] @ (rotated[large] / values[large])
        return a @ self.rewards, self.beta * np.linalg.norm(a) + np.linalg.norm(rotated[~large])


class LinUCB(Learner):
    def __init__(self, dim, alpha, ridge):
        super().__init__(dim)
        self.alpha, self.ridge = alpha, ridge

    def bound(self, z):
        inverse = np.linalg.inv(self.ridge * np.eye(len(z)) + self.history.T @ self.history)
        return z @ inverse @ self.history.T @ self.rewards, self.alpha * np.sqrt(z @ inverse @ z)


def beta(horizon, arms, delta):
    return np.sqrt(np.log(2 * horizon * arms / delta))
