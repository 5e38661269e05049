"""Upper bounds on the chance of a coin, in a form that keeps its digits and vectorises."""

import math

import jax.numpy as jnp
from jaxtyping import Array

from onlinrel_jax.core.batching import computed_once, iterate, repeat


def divergence_reach(mean: Array, budget: Array) -> Array:
    """The largest δ with KL(mean ‖ mean + δ) ≤ budget.

    In v = −ln(1 − δ/(1 − mean)) the divergence is convex, so Newton's method falls to the root
    from any point above it. It starts at the least of three such bounds.
    """
    is_open, tiny = (mean < 1) & (budget > 0), jnp.finfo(mean.dtype).eps ** 2
    m = computed_once(jnp.where(is_open, jnp.maximum(mean, tiny), 0.5))
    b, rest = computed_once(jnp.where(is_open, budget, 1)), 1 - m
    # KL ≥ δ²/(2·the largest x(1 − x) on the way), which is below both (m + δ)(1 − m) and 1 − m.
    reach = jnp.minimum(b * rest + jnp.sqrt(b * rest * (b * rest + 2 * m)), jnp.sqrt(b / 2))
    v = jnp.minimum(-jnp.log1p(-jnp.minimum(reach / rest, 1)), (b + jnp.minimum(rest, 0.37)) / rest)

    def step(_: Array, v: Array) -> Array:
        delta = computed_once(-rest * jnp.expm1(-v))
        return v - (rest * v - m * jnp.log1p(delta / m) - b) * (m + delta) / delta

    v = repeat(2 + mean.dtype.itemsize // 4, step, v)
    return jnp.where(is_open, -rest * jnp.expm1(-v), 0)


def beta_quantile(successes: Array, failures: Array, tail: Array) -> Array:
    """The q that Beta(1 + successes, 1 + failures) exceeds with the chance `tail`, at most ½.

    That is the chance of at most s successes in n = s + f + 1 tosses of the coin q. Its logarithm
    is concave in q, so Newton's method falls to the root from Chernoff's bound.
    """
    s, n, eps = successes, successes + failures + 1, jnp.finfo(successes.dtype).eps
    m, some = s / n, jnp.maximum(s, 1)
    # The logarithm of the chance of just s successes, for the coin m.
    peak = stirling_error(n) - stirling_error(some) - stirling_error(n - s)
    peak = jnp.where(s > 0, peak - jnp.log(math.tau * some * (1 - m)) / 2, 0)

    def step(so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        q = so_far[0]
        divergence = s * jnp.log1p((q - m) * n / some) + (n - s) * jnp.log1p((m - q) / (1 - m))
        ratio = _fewer_over_exact(s, n, (1 - q) / q)
        excess = peak + divergence + jnp.log(ratio / tail)
        new = jnp.minimum(q + excess * ratio * (1 - q) / (n - s), 1 - eps)
        return new, ((jnp.abs(excess) > eps**0.25) & (jnp.abs(new - q) > eps)).any()

    chernoff = jnp.minimum(m + divergence_reach(m, -jnp.log(tail) / n), 1 - eps)
    return iterate(lambda x: x[1], step, (chernoff, jnp.bool(True)))[0]


def _fewer_over_exact(s: Array, n: Array, odds: Array) -> Array:
    """P(at most s successes) / P(just s), for a coin with these odds against."""

    def add(so_far: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, term, total = so_far
        term *= jnp.maximum(count, 0) / (n - count + 1) * odds
        return count - 1, term, total + term

    ones, eps = jnp.ones_like(s), jnp.finfo(s.dtype).eps
    return iterate(lambda x: (x[1] > eps * x[2]).any(), add, (s, ones, ones))[2]


def stirling_error(k: Array) -> Array:
    """ln k! less Stirling's formula for it. The series is taken where it has settled."""
    small = jnp.minimum(k, 8)
    x = 1 / jnp.where(k < 8, k + 8, k)
    series = (1 / 12 - (1 / 360 - (1 / 1260 - x**2 / 1680) * x**2) * x**2) * x
    steps = math.prod((small + i) * x for i in range(1, 8))
    return series + jnp.where(k < 8, -(k + 0.5) * jnp.log(small * x) - jnp.log(steps) - 8, 0)
