"""SupLinRel and SupLinUCB with their explicit sets of rounds Ψ(s)."""

from typing import NamedTuple

import numpy as np

from tests.reference.learners import LinRel, LinUCB, beta


class Decision(NamedTuple):
    best: list  # The arms that tie for the choice.
    stage: int
    learns: bool
    survivors: list
    bounds: np.ndarray


class SupLinRel:
    def __init__(self, dim, arms, horizon, delta, width_scale, explore):
        self.dim, self.horizon, self.explore = dim, horizon, explore
        self.beta = width_scale * beta(horizon, arms, delta / (1 + np.log(horizon)))
        self.psi = {s: [] for s in range(1, max(1, int(np.ceil(np.log(horizon)))) + 1)}
        self.history, self.rewards = [], []

    def base(self):
        return LinRel(self.dim, self.beta)

    def learner(self, stage):
        learner = self.base()
        learner.history = np.array(self.history).reshape(-1, self.dim)[self.psi[stage]]
        learner.rewards = np.array(self.rewards)[self.psi[stage]]
        return learner

    def decide(self, features):
        arms = list(range(len(features)))
        for s in self.psi:
            estimate, width = bounds = self.learner(s).bounds(features)
            ucb = estimate + width
            if wide := [k for k in arms if width[k] > 2.0**-s]:
                scores = width if self.explore == "widest" else ucb
                return Decision(_best(scores, wide), s, True, arms, bounds)
            if all(width[k] <= 1 / np.sqrt(self.horizon) for k in arms):
                return Decision(_best(ucb, arms), s, False, arms, bounds)
            arms = [k for k in arms if ucb[k] >= max(ucb[arms]) - 2.0 ** (1 - s)]
        raise AssertionError("a round went past the last stage")

    def update(self, decision, z, reward):
        if decision.learns:
            self.psi[decision.stage].append(len(self.history))
        self.history.append(z)
        self.rewards.append(reward)


class SupLinUCB(SupLinRel):
    def __init__(self, dim, arms, horizon, delta, width_scale, explore):
        super().__init__(dim, arms, horizon, delta, width_scale, explore)
        self.alpha = width_scale * np.sqrt(0.5 * np.log(2 * horizon * arms / delta))

    def base(self):
        return LinUCB(self.dim, self.alpha, ridge=1)


def _best(scores, arms):
    return [k for k in arms if scores[k] >= max(scores[arms]) - 1e-12]
