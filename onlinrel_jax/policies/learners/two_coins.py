"""The chance that one Beta draw exceeds another, for any shapes above 0.

Let g be that chance for Beta(a, b) over Beta(c, d), and h = B(a + c, b + d) / (B(a, b)·B(c, d)).
Adding 1 to a raises g by h/a, and adding 1 to d raises it by h/d (Cook, 2005). Doing both for ever
takes g to 1, so those rises sum to 1 − g. They die out after some √(a + b + c + d) steps.
"""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float

from onlinrel_jax.core.batching import iterate
from onlinrel_jax.policies.learners.bernoulli import stirling_error

_STEPS_A_TURN, _MOST_STEPS = 4, 10**6


def chances_of_best(shapes: Float[Array, "2 2"]) -> Float[Array, " 2"]:
    """`shapes` has a column for each arm. The smaller chance is summed, so it keeps its digits."""
    first_leads = shapes[0, 0] * shapes[1, 1] >= shapes[1, 0] * shapes[0, 1]
    table = jnp.where(first_leads, shapes, shapes[:, ::-1])
    (a, c), (b, d) = table

    def add(so_far: tuple[Array, ...]) -> tuple[Array, ...]:
        steps, h, total = so_far
        for _ in range(_STEPS_A_TURN):
            x, y, size = a + steps, d + steps, table.sum() + 2 * steps
            first = h / x
            second = first * ((x + c) * (x + b) / (size * y))
            h = second * ((y + b) * (y + c) / (size + 1))
            steps, total = steps + 1, total + first + second
        return steps, h, total

    def unfinished(so_far: tuple[Array, ...]) -> Array:
        steps, h, total = so_far
        return (h > jnp.finfo(h.dtype).eps * total) & (steps < _MOST_STEPS)

    total = iterate(unfinished, add, tuple(jnp.array([0, 1, 0], shapes.dtype)))[2]
    upset = total * jnp.exp(_log_h(table))
    return jnp.where(jnp.arange(2) == first_leads, upset, 1 - upset)


def _log_h(table: Array) -> Array:
    """By Stirling's formula, whose large terms are those of a G-test, and so do not cancel."""
    rows, columns, size = table.sum(1), table.sum(0), table.sum()
    expected = jnp.outer(rows, columns) / size
    excess = (table - expected) / expected
    logs = jnp.where(excess > -0.5, jnp.log1p(excess), jnp.log(table / expected))
    spread = (table[0] * table[1] / columns).prod() * size / rows.prod() / math.tau
    errors = stirling_error(jnp.concatenate([rows, columns, table.ravel(), size[None]]))
    return (
        jnp.log(spread) / 2
        - (table * logs - (table - expected)).sum()
        + errors[:4].sum()
        - errors[4:].sum()
    )
