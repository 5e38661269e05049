"""Least squares' belief of arms that never change, kept up at O(Kd) a round in place of O(Kd²)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from onlinrel_jax.core.batching import computed_once, shortcut, where
from onlinrel_jax.core.policy import Bounds, Feedback, Offer
from onlinrel_jax.policies.learners.least_squares import LeastSquares

# Updating leaves rounding behind, so all is computed afresh from the fit at these limits.
_MOST_UPDATES = 128
MOST_SHRINKAGE = 200


class FixedArms(NamedTuple):
    columns: Float[Array, "dim arms"]  # The features, laid out for a fast product with a vector.
    estimates: Float[Array, " arms"]
    squares: Float[Array, " arms"]  # xᵀV⁻¹x
    floors: Float[Array, " arms"]  # A square below its floor has lost too many digits.
    updates: Int[Array, ""]

    @classmethod
    def of(cls, fit: LeastSquares, features: Array | None) -> "FixedArms | None":
        """None where it would not pay."""
        if features is None or min(features.shape) < 2 or features.size < 256:
            return None
        return cls(features.T, *_afresh(fit, features), jnp.int32(0))

    def after(self, old: LeastSquares, new: LeastSquares, feedback: Feedback) -> "FixedArms":
        """Sherman and Morrison's formula, on each arm's overlap xᵀV⁻¹z with the played z."""
        z, growth = feedback.features, 1 + new.leverage
        overlaps = old.root @ (z @ old.root) @ self.columns
        surprise = feedback.reward - z @ old.theta
        estimates = self.estimates + overlaps * (surprise / growth)
        squares = computed_once(self.squares - overlaps**2 * (1 / growth))
        due = ((self.updates + 1) % _MOST_UPDATES == 0) | (squares < self.floors).any()
        updated = estimates, squares, self.floors
        kept = shortcut(
            due, lambda: where(due, _afresh(new, self.columns.T), updated), lambda: updated
        )
        return FixedArms(self.columns, kept[0], kept[1], kept[2], self.updates + 1)


def belief(fit: LeastSquares, fixed: FixedArms | None, offer: Offer) -> Bounds:
    """θ̂·x and sqrt(xᵀV⁻¹x)."""
    estimates, squares = (_afresh(fit, offer.features) if fixed is None else fixed[1:])[:2]
    return Bounds(estimates, jnp.sqrt(squares))


def absorbed(
    fit: LeastSquares, fixed: FixedArms | None, feedback: Feedback
) -> tuple[LeastSquares, FixedArms | None]:
    new = fit.absorb(feedback.features, feedback.reward)
    return new, None if fixed is None else fixed.after(fit, new, feedback)


def _afresh(fit: LeastSquares, features: Array) -> tuple[Array, Array, Array]:
    squares = fit.squares(features)
    return features @ fit.theta, squares, squares / MOST_SHRINKAGE
