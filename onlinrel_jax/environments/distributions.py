"""The named distributions of features, of θ and of noise."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import computed_once
from onlinrel_jax.core.random import Shape


def _gaussian(key: PRNGKeyArray, shape: Shape) -> Array:
    return random.normal(key, shape).astype(float)


def _sphere(key: PRNGKeyArray, shape: Shape) -> Array:
    vectors = _gaussian(key, shape)
    lengths = computed_once(jnp.linalg.norm(vectors, axis=-1, keepdims=True))
    return vectors * (1 / lengths)


def _signed_uniform(key: PRNGKeyArray, shape: Shape) -> Array:
    return 2 * random.uniform(key, shape).astype(float) - 1


# Each draws vectors along the last axis of `shape`.
VECTORS: dict[str, Callable[[PRNGKeyArray, Shape], Array]] = {
    "sphere": _sphere,
    "positive": lambda key, shape: jnp.abs(_sphere(key, shape)),
    "gaussian": _gaussian,
    "cube": lambda key, shape: _signed_uniform(key, shape) / math.sqrt(shape[-1]),
}

# Each has mean 0 and variance 1. Only Student's t reads the degrees of freedom.
NOISES: dict[str, Callable[[PRNGKeyArray, Shape, float], Array]] = {
    "gaussian": lambda key, shape, df: _gaussian(key, shape),
    "uniform": lambda key, shape, df: math.sqrt(3) * _signed_uniform(key, shape),
    "student": lambda key, shape, df: (
        jnp.sqrt((df - 2) / df) * random.student(key, df, shape).astype(float)
    ),
}
