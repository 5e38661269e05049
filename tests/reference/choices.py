"""What some policies play after a history of arms, their features `rows`, and rewards."""

import itertools

import numpy as np
from numpy.linalg import inv, slogdet
from scipy.stats import norm


def ridge_fit(rows, rewards, ridge):
    inverse = inv(ridge * np.eye(rows.shape[1]) + rows.T @ rows)
    return inverse @ rows.T @ rewards, inverse


def spread(features, inverse):
    return np.sqrt(np.einsum("ki,ij,kj->k", features, inverse, features))


def shares(scores):
    """Of each arm, among the winners of scores [draws, arms]."""
    return np.bincount(scores.argmax(1), minlength=scores.shape[1]) / len(scores)


def ids(features, theta, covariance, generator):
    """Each arm's probability, by a search over a grid of mixes."""
    draws = generator.multivariate_normal(theta, covariance, 2_000_000)
    best, mu = (draws @ features.T).argmax(1), draws.mean(0)
    won = [(np.mean(best == a), draws[best == a].mean(0), features[a]) for a in np.unique(best)]
    L = sum(p * np.outer(mu_a - mu, mu_a - mu) for p, mu_a, _ in won)
    gain, regret = spread(features, L) ** 2, sum(p * z @ mu_a for p, mu_a, z in won) - features @ mu
    axes, pairs = np.eye(len(features)), itertools.combinations(range(len(features)), 2)
    mixes = [q * axes[i] + (1 - q) * axes[j] for i, j in pairs for q in np.linspace(0, 1, 1001)]
    return min(mixes, key=lambda mix: (mix @ regret) ** 2 / (mix @ gain))


def randucb(features, theta, inverse, alpha, sd, points):
    grid = np.linspace(0, 1, points)
    chances = norm.pdf(grid[:-1], scale=sd)
    chances = np.append((1 - 1e-7) * chances / chances.sum(), 1e-7)
    scores = features @ theta + alpha * np.outer(grid, spread(features, inverse))
    return np.bincount(scores.argmax(1), chances, len(features))


def linphe(features, rows, rewards, tosses, ridge, generator):
    coins = generator.integers(2, size=(200_000, len(rows), tosses)).sum(2) - tosses / 2
    thetas, _ = ridge_fit(rows, (rewards + coins).T, ridge)
    return shares(thetas.T @ features.T)


def forced_arm(t, arms, dim, q):
    if t <= arms * dim:
        return (t - 1) % arms
    for n, i in itertools.product(range(20), range(1, arms + 1)):
        if q * (i - 1) < t - (2**n - 1) * arms * q <= q * i:
            return i - 1
    return None


def ols_bandit(x, played, rows, rewards, arms, q, h):
    if (arm := forced_arm(len(rows) + 1, arms, len(x), q)) is not None:
        return arm
    forced = np.array([forced_arm(t + 1, arms, len(x), q) is not None for t in range(len(rows))])

    def estimates(among):
        masks = (among & (played == a) for a in range(arms))
        return np.array([x @ np.linalg.lstsq(rows[own], rewards[own])[0] for own in masks])

    rough = estimates(forced)
    return np.where(rough >= rough.max() - h / 2, estimates(True), -np.inf).argmax()


def gap_search(features, rows, rewards, policy, ridged):
    """Whether it stops, what it recommends, and LinGapE's score for each arm."""
    (arms, dim), (theta, inverse) = features.shape, ridge_fit(rows, rewards, policy.ridge)
    kappa = arms**2 if policy.threshold == "union" else 1
    radicand = -slogdet(inverse)[1] - dim * np.log(policy.ridge) + 2 * np.log(kappa / policy.delta)
    C = policy.noise_scale * np.sqrt(radicand) + np.sqrt(policy.ridge) * policy.theta_bound
    if policy.threshold == "heuristic":
        C = policy.noise_scale * np.sqrt(2 * np.log((1 + np.log(len(rows))) / policy.delta))
    gaps = features - features[i := (features @ theta).argmax()]
    B = gaps @ theta + C * spread(gaps, inverse if ridged else inv(rows.T @ rows))
    B[i] = -np.inf
    scores = (features @ inverse @ gaps[B.argmax()]) ** 2 / (1 + spread(features, inverse) ** 2)
    return B.max() <= policy.tolerance, i, scores
