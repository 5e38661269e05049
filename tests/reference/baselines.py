"""The comparison set, from its formulas. `now` is the round that is being decided."""

import numpy as np
from numpy.linalg import inv, slogdet

from tests.reference.learners import Learner, LinUCB


class GPUCB(LinUCB):
    def __init__(self, dim, arms, delta, ridge, noise_scale):
        super().__init__(dim, None, ridge)
        self.arms, self.delta, self.noise_scale = arms, delta, noise_scale

    def bound(self, z):
        t = len(self.history) + 1
        beta = 2 * np.log(self.arms * t**2 * np.pi**2 / (6 * self.delta))
        self.alpha = self.noise_scale * np.sqrt(beta)
        return super().bound(z)


class OFUL(LinUCB):
    def __init__(self, dim, delta, ridge, noise_scale, theta_bound):
        super().__init__(dim, None, ridge)
        self.delta, self.R, self.S = delta, noise_scale, theta_bound

    def bound(self, z):
        V = self.ridge * np.eye(len(z)) + self.history.T @ self.history
        radicand = slogdet(V)[1] - len(z) * np.log(self.ridge) + 2 * np.log(1 / self.delta)
        self.alpha = self.R * np.sqrt(max(radicand, 0)) + np.sqrt(self.ridge) * self.S
        return super().bound(z)


class Forgetting(Learner):
    """Rows of the history are rounds 1, 2, ... Set `now` if later ones are still on their way."""

    def __init__(self, dim, memory, delta, ridge, noise_scale, theta_bound, feature_bound):
        super().__init__(dim)
        self.memory, self.delta, self.ridge, self.now = memory, delta, ridge, None
        self.R, self.S, self.L = noise_scale, theta_bound, feature_bound

    def played(self):
        return len(self.history) if self.now is None else self.now - 1


class Discounted(Forgetting):
    def bound(self, z):
        d, t, gamma, ridge = len(z), self.played(), self.memory, self.ridge
        V, W, b = ridge * np.eye(d), ridge * np.eye(d), np.zeros(d)
        for s in range(t):
            z_s, r = (self.history[s], self.rewards[s]) if s < len(self.history) else (0 * z, 0)
            V = gamma * V + np.outer(z_s, z_s) + (1 - gamma) * ridge * np.eye(d)
            W = gamma**2 * W + np.outer(z_s, z_s) + (1 - gamma**2) * ridge * np.eye(d)
            b = gamma * b + r * z_s
        growth = self.L**2 * (1 - gamma ** (2 * t)) / (ridge * d * (1 - gamma**2))
        radicand = 2 * np.log(1 / self.delta) + d * np.log(1 + growth)
        alpha = np.sqrt(ridge) * self.S + self.R * np.sqrt(radicand)
        return z @ inv(V) @ b, alpha * np.sqrt(z @ inv(V) @ W @ inv(V) @ z)


class Window(Forgetting):
    def bound(self, z):
        radicand = len(z) * np.log((1 + self.memory * self.L**2 / self.ridge) / self.delta)
        alpha = np.sqrt(self.ridge) * self.S + self.R * np.sqrt(radicand)
        recent, first = LinUCB(len(z), alpha, self.ridge), max(self.played() - self.memory, 0)
        recent.history, recent.rewards = self.history[first:], self.rewards[first:]
        return recent.bound(z)
