"""The least squares of the greedy policy in Bastani, Bayati and Khosravi's code."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from onlinrel_jax.core.batching import when
from onlinrel_jax.core.policy import Bounds, Feedback, Learner, Offer, Problem
from onlinrel_jax.policies.learners.least_squares import LeastSquares


class Sums(NamedTuple):
    gram: Float[Array, "dim dim"]
    moment: Float[Array, " dim"]
    rows: Float[Array, ""]
    theta: Float[Array, " dim"]


class VanishingRidge(Learner):
    """While its n rows X are fewer than d, the ridge is λ_max(XᵀX)/n². Then there is none."""

    def init(self, problem: Problem, key: PRNGKeyArray) -> Sums:
        zeros = jnp.zeros(problem.dim)
        return Sums(jnp.outer(zeros, zeros), zeros, jnp.zeros(()), zeros)

    def bounds(self, state: Sums, offer: Offer) -> Bounds:
        return Bounds(offer.features @ state.theta, jnp.zeros(len(offer.features)))

    def update(self, state: Sums, feedback: Feedback) -> Sums:
        z, rows = feedback.features, state.rows + 1
        gram, moment = state.gram + jnp.outer(z, z), state.moment + feedback.reward * z
        ridge = when(rows < len(z), lambda: jnp.linalg.eigvalsh(gram)[-1] / rows**2, 0 * rows)
        # Clipped contexts can coincide, so a trace of a ridge always stays.
        fit = LeastSquares.from_gram(gram + (ridge + 1e-10) * jnp.eye(len(z)), moment)
        return Sums(gram, moment, rows, fit.theta)
