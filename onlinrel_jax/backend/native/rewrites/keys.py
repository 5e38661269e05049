"""`jax.random`, through JAX's own definitions for Threefry keys."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry_prng_impl as threefry
from jaxtyping import Array

from onlinrel_jax.backend.native.registry import rewrite
from onlinrel_jax.core.random import threefry_words

_as_keys = partial(jax.random.wrap_key_data, impl="threefry2x32")


def _for_each(function: Callable[..., Array], axes: int, *operands: Array) -> Array:
    for _ in range(axes):
        function = jax.vmap(function)
    return function(*operands)


@rewrite("threefry2x32")
def _hash(first: Array, second: Array, high: Array, low: Array) -> tuple[Array, Array]:
    return threefry_words(first, second, high, low)


@rewrite("iota_2x32_shape")
def _counters(*, shape: tuple[int, ...]) -> tuple[Array, Array]:
    low = jnp.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    return jnp.zeros_like(low), low


@rewrite("random_seed")
def _seed(seeds: Array, *, impl: Any) -> Array:
    return _as_keys(_for_each(threefry.seed, seeds.ndim, seeds))


@rewrite("random_bits")
def _bits(keys: Array, *, bit_width: int, shape: tuple[int, ...], num_streams: int = 1) -> Any:
    if num_streams > 1:
        return NotImplemented
    draw = lambda words: threefry.random_bits(words, bit_width, shape)  # noqa: E731
    return _for_each(draw, keys.ndim, jax.random.key_data(keys))


@rewrite("random_split")
def _split(keys: Array, *, shape: tuple[int, ...]) -> Array:
    split = lambda words: threefry.split(words, shape)  # noqa: E731
    return _as_keys(_for_each(split, keys.ndim, jax.random.key_data(keys)))


@rewrite("random_fold_in")
def _fold_in(keys: Array, numbers: Array) -> Array:
    shape = jnp.broadcast_shapes(keys.shape, numbers.shape)
    words = jnp.broadcast_to(jax.random.key_data(keys), (*shape, 2))
    return _as_keys(
        _for_each(threefry.fold_in, len(shape), words, jnp.broadcast_to(numbers, shape))
    )


@rewrite("random_clone")
def _clone(keys: Array) -> Array:
    return keys
