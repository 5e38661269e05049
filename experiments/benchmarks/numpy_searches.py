"""The baselines that look for the best arm, in the manner of numpy_baselines.py."""

import math

import numpy as np
from numpy_baselines import F, Script, squares, times


class LinGapE(Script):
    def leads(self, features, inverse):
        estimates = times(features, self.theta)
        leader = self.each, estimates.argmax(1)
        differences = features - features[leader][:, None]
        alpha = 1 + np.sqrt(self.log_det + 2 * math.log(20))[:, None]
        leads = estimates - estimates[leader][:, None]
        leads += alpha * np.sqrt(squares(differences, inverse))
        leads[leader] = -np.inf
        rival = self.each, leads.argmax(1)
        self.playing &= leads[rival] > 0
        return differences[rival]

    def select(self, features, t):
        if t <= self.arms:
            return np.full(self.runs, t - 1)
        y, solved = self.leads(features, self.inverse), features @ self.inverse
        return (times(solved, y) ** 2 / (1 + np.einsum("rkd,rkd->rk", solved, features))).argmax(1)

    def update(self, z, arm, reward):
        super().update(z, arm, reward)
        self.log_det += np.log(self.growth)


class RoundRobin(LinGapE):
    def select(self, features, t):
        self.leads(features, self.inverse)
        return np.full(self.runs, (t - 1) % self.arms)


def design(arms):
    """Frank and Wolfe's method with away steps, for one run."""
    left, values, _ = np.linalg.svd(arms.astype(float), full_matrices=False)
    z = left[:, values > 1e-5]
    (count, rank), weights = z.shape, np.full(len(z), 1 / len(z))
    while True:
        spread = (z @ np.linalg.inv(z.T * weights @ z) * z).sum(1)
        high, low = spread.argmax(), np.where(weights > 0, spread, np.inf).argmin()
        if spread[high] <= 1.01 * rank:
            return weights
        if rank == 1:
            return np.eye(count)[high]
        arm = high if spread[high] - rank >= rank - spread[low] else low
        floor = -weights[arm] / (1 - weights[arm])
        move = (
            max((spread[arm] / rank - 1) / (spread[arm] - 1), floor) if spread[arm] > 1 else floor
        )
        weights *= 1 - move
        weights[arm] = 0 if move == floor else weights[arm] + move


class PhasedElimination(Script):
    """Round by round, so that it gives a curve. A run that ends a phase is dealt with alone."""

    def start(self):
        self.active, self.phase = np.ones((self.runs, self.arms), bool), 0 * self.each
        self.plays = np.zeros((self.runs, self.arms), F)

    def survivors(self, estimates, phase):
        return estimates.max() - estimates <= 2 * 0.5**phase

    def length(self, phase):
        return 2 * self.dim * math.log(self.arms * phase * (phase + 1) / 0.1) * 4.0**phase

    def select(self, features, t):
        for run in np.flatnonzero((self.counts >= self.plays).all(1)):
            z, active = features[run], self.active[run]
            if self.phase[run]:
                theta = np.linalg.lstsq(z.T * self.counts[run] @ z, self.sums[run] @ z, 1e-6)[0]
                active &= self.survivors(np.where(active, z @ theta, -np.inf), self.phase[run])
            self.phase[run] += 1
            self.counts[run] = self.sums[run] = self.plays[run] = 0
            self.plays[run, active] = np.ceil(design(z[active]) * self.length(self.phase[run]))
        return ((self.counts + 1e-9) / (self.plays + 1e-30)).argmin(1)

    def update(self, z, arm, reward):
        self.tally(arm, reward)


class ODLinBAI(PhasedElimination):
    def survivors(self, estimates, phase):
        return estimates >= np.sort(estimates)[-math.ceil(self.dim / 2**phase)]

    def length(self, phase):
        d, phases = self.dim, math.ceil(math.log2(self.dim))
        kept = sum(math.ceil(d / 2**r) for r in range(1, phases))
        return (self.horizon - min(self.arms, d * (d + 1) / 2) - kept) / phases
