"""`jax.random.gamma`, on which its beta, Dirichlet, chi-square and Student's t are built.

The method is Marsaglia and Tsang's. Each key is used as JAX uses it, so that the draws are JAX's.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax, random
from jaxtyping import Array

from onlinrel_jax.backend.native.registry import rewrite

_SQUEEZE = 0.0331


@rewrite("random_gamma")
def _gammas(keys: Array, alphas: Array, *, log_space: bool) -> Array:
    if keys.shape != alphas.shape[: keys.ndim]:
        return NotImplemented
    split = partial(random.split, num=math.prod(alphas.shape[keys.ndim :]))
    each = jax.vmap(split)(keys.ravel()).ravel(), alphas.ravel()
    return lax.map(lambda x: _gamma(*x, log_space=log_space), each).reshape(alphas.shape)


def _gamma(key: Array, alpha: Array, *, log_space: bool) -> Array:
    """Below 1, it is a draw for alpha + 1, times a uniform draw to the power 1 / alpha."""
    key, last = random.split(key)
    is_small = ~(alpha >= 1)
    d = jnp.where(is_small, alpha + 1, alpha) - 1 / 3
    cube, rest = _accepted_cube(key, d), 1 - random.uniform(last, dtype=alpha.dtype)
    if log_space:
        shift = jnp.where(is_small & (rest < 1), jnp.log(rest) * (1 / alpha), 0)
        return jnp.log(d) + jnp.log(cube) + shift
    return d * cube * jnp.where(is_small, rest ** (1 / alpha), 1)


def _accepted_cube(key: Array, d: Array) -> Array:
    zero, c = jnp.zeros_like(d), (1 / 3) / jnp.sqrt(d)

    def normal(last: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, now = random.split(last[0])
        x = random.normal(now, dtype=d.dtype)
        return key, x, 1 + x * c

    def proposal(last: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, of_x, of_u = random.split(last[0], 3)
        _, x, v = lax.while_loop(lambda drawn: drawn[2] <= 0, normal, (of_x, zero, zero))
        square, cube, u = x * x, v * v * v, random.uniform(of_u, dtype=d.dtype)
        is_outside = jnp.log(u) >= square / 2 + d * (1 - cube + jnp.log(cube))
        return key, cube, (u >= 1 - _SQUEEZE * (square * square)) & is_outside

    return lax.while_loop(lambda last: last[2], proposal, (key, zero, jnp.array(True)))[1]
