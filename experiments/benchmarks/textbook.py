"""The policies as one would first write them in JAX: jit(vmap(scan)), a key and an eigh a step."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

# The first state, and a function from (state, features, rewards) to (state, arm).
Player = tuple[Any, Callable[[Any, Array, Array], tuple[Any, Array]]]
DELTA, NOISE_SD = 0.1, math.sqrt(0.1)


def onlinrel(dim: int, arms: int, horizon: int) -> Player:
    beta = math.sqrt(math.log(2 * horizon * arms / DELTA))

    def play(state: Any, features: Array, rewards: Array) -> tuple[Any, Array]:
        M, G, g = state
        arm = jnp.argmax(features @ g + beta * jnp.sqrt((features @ G * features).sum(-1)))
        z = features[arm]
        w = z @ M / (z @ z)
        return (jnp.eye(dim) + M - jnp.outer(z, w), G + jnp.outer(w, w), g + rewards[arm] * w), arm

    return (jnp.eye(dim), jnp.zeros((dim, dim)), jnp.zeros(dim)), play


def _linrel_bounds(
    values: Array, vectors: Array, moment: Array, features: Array, beta: float
) -> tuple[Array, Array]:
    known = values >= 1 - 1e-5
    inverse = jnp.where(known, 1 / jnp.maximum(values, 0.5), 0)
    rotated = features @ vectors
    width = beta * jnp.sqrt(rotated**2 @ inverse) + jnp.sqrt(rotated**2 @ ~known)
    return rotated @ (inverse * (moment @ vectors)), width


def linrel(dim: int, arms: int, horizon: int) -> Player:
    beta = math.sqrt(math.log(2 * horizon * arms / DELTA))

    def play(state: Any, features: Array, rewards: Array) -> tuple[Any, Array]:
        gram, moment = state
        estimate, width = _linrel_bounds(*jnp.linalg.eigh(gram), moment, features, beta)
        arm = jnp.argmax(estimate + width)
        z = features[arm]
        return (gram + jnp.outer(z, z), moment + rewards[arm] * z), arm

    return (jnp.zeros((dim, dim)), jnp.zeros(dim)), play


def suplinrel(dim: int, arms: int, horizon: int) -> Player:
    """Each stage keeps its eigenvectors, so a round decomposes only the stage that learns."""
    stages = math.ceil(math.log(horizon))
    beta = math.sqrt(math.log(2 * horizon * arms * (1 + math.log(horizon)) / DELTA))
    bounds = jax.vmap(_linrel_bounds, (0, 0, 0, None, None))

    def play(state: Any, features: Array, rewards: Array) -> tuple[Any, Array]:
        gram, values, vectors, moment = state
        left, done, arm, learner = jnp.ones(arms, bool), jnp.bool(False), 0, stages
        for stage, (estimate, width) in enumerate(
            zip(*bounds(values, vectors, moment, features, beta), strict=True)
        ):
            width, ucb = jnp.where(left, width, 0), jnp.where(left, estimate + width, -jnp.inf)
            explores = width.max() > 2.0 ** -(stage + 1)
            arm = jnp.where(done, arm, jnp.where(explores, width, ucb).argmax())
            learner = jnp.where(~done & explores, stage, learner)
            done |= explores | (width.max() <= horizon**-0.5)
            left &= ucb >= ucb.max() - 2.0**-stage
        # With `learner` out of range, JAX drops these updates.
        z = features[arm]
        gram = gram.at[learner].add(jnp.outer(z, z))
        new_values, new_vectors = jnp.linalg.eigh(gram[learner])
        values, vectors = values.at[learner].set(new_values), vectors.at[learner].set(new_vectors)
        return (gram, values, vectors, moment.at[learner].add(rewards[arm] * z)), arm

    zeros, eyes = jnp.zeros((stages, dim)), jnp.tile(jnp.eye(dim), (stages, 1, 1))
    return (0 * eyes, zeros, eyes, zeros), play


PLAYERS = {"LinRel": linrel, "OnLinRel": onlinrel, "SupLinRel": suplinrel}


def _sphere(key: Array, shape: tuple[int, ...]) -> Array:
    vectors = jax.random.normal(key, shape)
    return vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True)


@partial(jax.jit, static_argnums=range(5))
def final_regret(policy: str, dim: int, arms: int, horizon: int, runs: int) -> Array:
    first_state, play = PLAYERS[policy](dim, arms, horizon)

    def run(key: Array) -> Array:
        theta_key, key = jax.random.split(key)
        theta = _sphere(theta_key, (dim,))

        def step(carry: Any, _: None) -> tuple[Any, None]:
            state, key, regret = carry
            key, arms_key, noise_key = jax.random.split(key, 3)
            features = _sphere(arms_key, (arms, dim))
            means = features @ theta
            rewards = means + NOISE_SD * jax.random.normal(noise_key)
            state, arm = play(state, features, rewards)
            return (state, key, regret + means.max() - means[arm]), None

        return lax.scan(step, (first_state, key, 0.0), length=horizon)[0][2]

    return jax.vmap(run)(jax.random.split(jax.random.key(0), runs))
