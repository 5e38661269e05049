"""Policies as a user would write them, with the public names alone."""

from typing import Any

import jax
import jax.numpy as jnp

import onlinrel_jax as ol


class OwnLinUCB(ol.OptimisticPolicy):
    def init(self, problem: ol.Problem, key: jax.Array) -> Any:
        return jnp.eye(problem.dim), jnp.zeros(problem.dim)

    def bounds(self, state: Any, offer: ol.Offer) -> ol.Bounds:
        (inverse, moment), z = state, offer.features
        return ol.Bounds(z @ (inverse @ moment), jnp.sqrt((z @ inverse * z).sum(1)))

    def update(self, state: Any, feedback: ol.Feedback) -> Any:
        (inverse, moment), z = state, feedback.features
        solved = inverse @ z
        return inverse - jnp.outer(solved, solved) / (1 + z @ solved), moment + feedback.reward * z


class Network(ol.IndexPolicy):
    """Greedy on two hidden layers of 64, with one step of SGD a round."""

    def init(self, problem: ol.Problem, key: jax.Array) -> Any:
        shapes = zip(ol.random.split(key, 3), [(problem.dim, 64), (64, 64), (64,)], strict=True)
        return [ol.random.normal(own, shape) / shape[0] ** 0.5 for own, shape in shapes]

    def scores(self, weights: Any, offer: ol.Offer, key: jax.Array) -> jax.Array:
        return predict(weights, offer.features)

    def update(self, weights: Any, feedback: ol.Feedback) -> Any:
        slopes = jax.grad(lambda x: (predict(x, feedback.features) - feedback.reward) ** 2)(weights)
        return [x - 0.005 * slope for x, slope in zip(weights, slopes, strict=True)]


def predict(weights: Any, z: jax.Array) -> jax.Array:
    return jax.nn.relu(jax.nn.relu(z @ weights[0]) @ weights[1]) @ weights[2]
