"""Learners beyond plain ridge regression, from their papers' formulas."""

import numpy as np
from numpy.linalg import inv, slogdet, solve
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import beta, norm

from tests.reference.baselines import OFUL
from tests.reference.learners import Learner, LinUCB


class BayesUCB(LinUCB):
    def __init__(self, dim, ridge, noise_scale):
        super().__init__(dim, None, ridge)
        self.noise_scale = noise_scale

    def bound(self, z):
        t = len(self.history) + 1
        self.alpha = 0 if t == 1 else self.noise_scale * norm.ppf(1 - 1 / t)
        return super().bound(z)


class RarelySwitchingOFUL(Learner):
    def __init__(self, dim, growth, *settings):
        super().__init__(dim)
        self.growth, self.frozen = growth, OFUL(dim, *settings)

    def update(self, z, reward):
        super().update(z, reward)
        now, then = (
            slogdet(self.frozen.ridge * np.eye(len(z)) + x.T @ x)[1]
            for x in (self.history, self.frozen.history)
        )
        if now > np.log(self.growth) + then:
            self.frozen.history, self.frozen.rewards = self.history, self.rewards

    def bound(self, z):
        return self.frozen.bound(z)


class Kernel(Learner):
    """Valko's formulas. Past the budget, the kernel is Nyström's on the first points."""

    def __init__(self, dim, alpha, kernel, ridge, budget):
        super().__init__(dim)
        self.alpha, self.kernel, self.ridge, self.budget = alpha, kernel, ridge, budget

    def bound(self, z):
        def gram(xs, ys):
            return np.array([self.kernel(x, y) for x in xs for y in ys]).reshape(len(xs), len(ys))

        points = self.history[: self.budget]
        projection = gram(self.history, points) @ inv(gram(points, points))
        G, k = projection @ gram(points, self.history), projection @ gram(points, [z])[:, 0]
        weights = solve(G + self.ridge * np.eye(len(G)), k)
        square = (self.kernel(z, z) - k @ weights) / self.ridge
        return weights @ self.rewards, self.alpha * np.sqrt(square)


def most_likely(rows, rewards, centre, precision):
    """The logistic fit under a Gaussian prior, and the Hessian there."""

    def loss(theta):
        logits, gap = rows @ theta, theta - centre
        value = (np.logaddexp(0, logits) - rewards * logits).sum() + gap @ precision @ gap / 2
        return value, (expit(logits) - rewards) @ rows + precision @ gap

    def hessian(theta):
        p = expit(rows @ theta)
        return precision + rows.T * (p * (1 - p)) @ rows

    options = {"jac": True, "hess": hessian, "method": "trust-exact", "tol": 1e-10}
    theta = minimize(loss, centre, **options).x
    return theta, hessian(theta)


class LogisticFit(Learner):
    def __init__(self, dim, ridge, scale):
        super().__init__(dim)
        self.scale, self.prior = scale, (np.zeros(dim), ridge * np.eye(dim))
        self.theta, self.H = self.prior

    def update(self, z, reward):
        super().update(z, reward)
        self.theta, self.H = most_likely(self.history, self.rewards, *self.prior)

    def bound(self, z):
        p = expit(z @ self.theta)
        return p, self.scale * p * (1 - p) * np.sqrt(z @ inv(self.H) @ z)


class Laplace(LogisticFit):
    def update(self, z, reward):
        self.theta, self.H = most_likely(z[None], np.array([reward]), self.theta, self.H)


class UCBGLM(LogisticFit):
    def bound(self, z):
        V = self.prior[1] + self.history.T @ self.history
        p = expit(z @ self.theta)
        return p, expit(z @ self.theta + self.scale * np.sqrt(z @ inv(V) @ z)) - p


class Hybrid:
    """Algorithm 2 of Li and others, line by line."""

    def __init__(self, arms, shared, own, alpha, ridge):
        self.k, self.alpha = shared, alpha
        self.A0, self.b0 = ridge * np.eye(shared), np.zeros(shared)
        self.A, self.b = np.stack([ridge * np.eye(own)] * arms), np.zeros((arms, own))
        self.B = np.zeros((arms, own, shared))

    def bounds(self, features):
        rows, A0_inv = [], inv(self.A0)
        for each, A, B, b in zip(features, self.A, self.B, self.b, strict=True):
            z, x, A_inv, beta = each[: self.k], each[self.k :], inv(A), A0_inv @ self.b0
            s = z @ A0_inv @ z - 2 * z @ A0_inv @ B.T @ A_inv @ x + x @ A_inv @ x
            s += x @ A_inv @ B @ A0_inv @ B.T @ A_inv @ x
            rows.append((z @ beta + x @ A_inv @ (b - B @ beta), self.alpha * np.sqrt(s)))
        return np.array(rows).T

    def learn(self, arm, features, r):
        z, x = features[: self.k], features[self.k :]
        A, B, b = self.A[arm], self.B[arm], self.b[arm]
        self.A0 += B.T @ inv(A) @ B
        self.b0 += B.T @ inv(A) @ b
        A += np.outer(x, x)
        B += np.outer(x, z)
        b += r * x
        self.A0 += np.outer(z, z) - B.T @ inv(A) @ B
        self.b0 += r * z - B.T @ inv(A) @ b


class UCB1:
    def __init__(self, arms, scale):
        self.rewards, self.scale = [[] for _ in range(arms)], scale

    def bounds(self, features):
        log = np.log(1 + sum(map(len, self.rewards)))
        return np.transpose(
            [
                (np.mean(own), self.scale * np.sqrt(2 * log / len(own))) if own else (0, np.inf)
                for own in self.rewards
            ]
        )

    def learn(self, arm, features, r):
        self.rewards[arm].append(r)


class BetaTS:
    def __init__(self, arms, *prior):
        self.shapes = np.repeat(np.array(prior, float)[:, None], arms, 1)

    def bounds(self, features):
        return beta.mean(*self.shapes), beta.std(*self.shapes)

    def learn(self, arm, features, r):
        self.shapes[:, arm] += r, 1 - r


class NeuralLinear(Learner):
    """One hidden layer, and plain gradient descent. `chances(n)` picks the rows of training n."""

    def __init__(self, layers, chances, every, rate, scale, ridge):
        (self.W, self.b), (self.v, self.c) = ([np.array(x) for x in own] for own in layers)
        super().__init__(len(self.W))
        self.chances, self.every, self.rate = chances, every, rate
        self.scale, self.ridge = scale, ridge

    def update(self, z, reward):
        super().update(z, reward)
        if (t := len(self.history)) % self.every:
            return
        for rows in (self.chances(t // self.every) * t).astype(int):
            x, hidden = self.history[rows], self.phi(self.history[rows])[:, :-1]
            errors = 2 * (hidden @ self.v + self.c - self.rewards[rows, None]) / len(rows)
            back = errors @ self.v.T * (hidden > 0)
            self.W, self.b = self.W - self.rate * x.T @ back, self.b - self.rate * back.sum(0)
            self.v, self.c = (
                self.v - self.rate * hidden.T @ errors,
                self.c - self.rate * errors.sum(),
            )

    def phi(self, rows):
        return np.c_[np.maximum(rows @ self.W + self.b, 0), np.ones(len(rows))]

    def bound(self, z):
        linear = LinUCB(len(self.b) + 1, self.scale, self.ridge)
        linear.history, linear.rewards = self.phi(self.history), self.rewards
        return linear.bound(self.phi(z[None])[0])
