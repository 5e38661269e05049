"""Least squares' belief of arms that never change, kept up at O(Kd) a round in place of O(Kd²)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from onlinrel_jax.core.batching import shortcut, where
from onlinrel_jax.core.policy import Bounds, Feedback, Offer
from onlinrel_jax.policies.learners.least_squares import LeastSquares

# Updating leaves rounding behind, so all is computed afresh from the fit at these limits.
_MOST_UPDATES = 64
_MOST_SHRINKAGE = 8


class FixedArms(NamedTuple):
    features: Float[Array, "arms dim"]
    estimates: Float[Array, " arms"]
    squares: Float[Array, " arms"]  # xᵀV⁻¹x
    shrinkage: Float[Array, ""]  # The most by which any square has been divided since then.
    updates: Int[Array, ""]

    @classmethod
    def of(cls, fit: LeastSquares, features: Array | None) -> "FixedArms | None":
        """None where it would not pay."""
        if features is None or min(features.shape) < 4 or features.size < 256:
            return None
        return cls(features, *_afresh(fit, features), jnp.ones(()), jnp.int32(0))

    def after(self, old: LeastSquares, new: LeastSquares, feedback: Feedback) -> "FixedArms":
        """Sherman and Morrison's formula, on each arm's overlap xᵀV⁻¹z with the played z."""
        z, growth = feedback.features, 1 + new.leverage
        overlaps = self.features @ (old.root @ (z @ old.root))
        surprise = feedback.reward - z @ old.theta
        updated = (
            self.estimates + overlaps * (surprise / growth),
            self.squares - overlaps**2 / growth,
        )
        shrinkage, updates = self.shrinkage * growth, self.updates + 1
        due = (updates % _MOST_UPDATES == 0) | ~(shrinkage < _MOST_SHRINKAGE)
        estimates, squares = shortcut(
            due, lambda: where(due, _afresh(new, self.features), updated), lambda: updated
        )
        return FixedArms(self.features, estimates, squares, jnp.where(due, 1, shrinkage), updates)


def belief(fit: LeastSquares, fixed: FixedArms | None, offer: Offer) -> Bounds:
    """θ̂·x and sqrt(xᵀV⁻¹x)."""
    estimates, squares = _afresh(fit, offer.features) if fixed is None else fixed[1:3]
    return Bounds(estimates, jnp.sqrt(squares))


def absorbed(
    fit: LeastSquares, fixed: FixedArms | None, feedback: Feedback
) -> tuple[LeastSquares, FixedArms | None]:
    new = fit.absorb(feedback.features, feedback.reward)
    return new, None if fixed is None else fixed.after(fit, new, feedback)


def _afresh(fit: LeastSquares, features: Array) -> tuple[Array, Array]:
    return features @ fit.theta, fit.squares(features)
