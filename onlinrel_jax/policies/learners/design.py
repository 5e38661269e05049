"""G-optimal designs: how often to play each arm, so that the widest interval is narrowest."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from onlinrel_jax.core.batching import iterate, repeat, take

SLACK = 0.01
_MOST_STEPS = 100_000


class Span(NamedTuple):
    """Arms in a basis that is chosen from among them, which changes no estimate and no design."""

    coordinates: Float[Array, "arms dim"]
    used: Bool[Array, " dim"]  # As many axes as the arms have dimensions. The others hold zeros.
    basis: Bool[Array, " arms"]

    @classmethod
    def of(cls, features: Float[Array, "arms dim"], among: Bool[Array, " arms"]) -> "Span":
        """By Gauss and Jordan's elimination of columns, on the largest entry each time."""
        features = jnp.where(among[:, None], features, 0)
        arms, axes = map(jnp.arange, features.shape)
        sizes = jnp.abs(features).max(0)
        rounding = 1e-5  # Features are drawn in 32 bits, whatever the dtype.

        def eliminate(_: Array, span: Span) -> Span:
            left = jnp.where(span.used, 0, jnp.abs(span.coordinates))
            arm = left.max(1).argmax()
            row, candidates = take(span.coordinates, arm), take(left, arm)
            found = candidates.max() > rounding
            axis = (axes == candidates.argmax()) & found
            column = (span.coordinates * axis).sum(1) / jnp.where(found, (row * axis).sum(), 1)
            coordinates = span.coordinates - jnp.outer(column, row - axis)
            return Span(coordinates, span.used | axis, span.basis | ((arms == arm) & found))

        start = cls(features / jnp.where(sizes > 0, sizes, 1), axes < 0, arms < 0)
        span = repeat(min(features.shape), eliminate, start)
        return span._replace(coordinates=span.coordinates * span.used)


class _Search(NamedTuple):
    weights: Float[Array, " arms"]
    inverse: Float[Array, "dim dim"]  # Of V = Σ weight · z zᵀ.
    squares: Float[Array, " arms"]  # zᵀV⁻¹z
    steps: Int[Array, ""]


def g_optimal(span: Span) -> Float[Array, " arms"]:
    """Weights under which no arm's zᵀV⁻¹z exceeds the best possible, the rank, by over 1%.

    This is Frank and Wolfe's method with steps away from an arm (Todd and Yıldırım, 2007), which
    converges fast and keeps few arms.
    """
    z, rank = span.coordinates, span.used.sum().astype(float)

    def step(search: _Search) -> _Search:
        weights, inverse, squares, steps = search
        of_support = jnp.where(weights > 0, squares, jnp.inf)
        towards = squares.max() - rank >= rank - of_support.min()
        arm = jnp.where(towards, squares, -of_support).argmax()
        square, weight = take(squares, arm), take(weights, arm)
        to_zero = -weight / (1 - weight)
        best = (square / rank - 1) / (square - 1)
        drops = (square <= 1) | (best <= to_zero)
        move, chosen = jnp.where(drops, to_zero, best), jnp.arange(len(z)) == arm
        solved, share = inverse @ take(z, arm), move / (1 - move + move * square)
        return _Search(
            jnp.where(chosen & drops, 0, (1 - move) * weights + move * chosen),
            (inverse - share * jnp.outer(solved, solved)) / (1 - move),
            (squares - share * (z @ solved) ** 2) / (1 - move),
            steps + 1,
        )

    def unfinished(search: _Search) -> Bool[Array, ""]:
        return (search.squares.max() > (1 + SLACK) * rank) & (search.steps < _MOST_STEPS)

    weights, inverse = span.basis / jnp.maximum(rank, 1), rank * jnp.eye(z.shape[1])
    start = _Search(weights, inverse, rank * (z**2).sum(1), jnp.int32(0))
    return iterate(unfinished, step, start).weights
