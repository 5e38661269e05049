"""Recursive least squares in square-root form, at O(d²) an update."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import repeat
from onlinrel_jax.core.normal import Normal
from onlinrel_jax.core.rounding import Lost

TOO_LARGE = (
    "the features are too large beside the ridge for this dtype: scale them, "
    "raise the ridge or use dtype float64"
)


class LeastSquares(NamedTuple):
    """The fit θ = V⁻¹ Σ r z, where V = V₀ + Σ z zᵀ is held as V⁻¹ = root rootᵀ.

    Updating a root (Potter's method) keeps zᵀV⁻¹z positive. Updating V⁻¹ itself (Sherman and
    Morrison's) loses twice the digits, and in float32 returns 0 or less on unscaled features.
    """

    root: Float[Array, "dim dim"]
    theta: Float[Array, " dim"]
    leverage: Float[Array, ""]  # zᵀV⁻¹z before the latest update
    lost: Lost | None = None  # Of θ. A fit that lives for one round needs none.

    @classmethod
    def from_ridge(cls, dim: int, ridge: Any) -> "LeastSquares":
        """`ridge` is a number, or V₀ with the first θ as one more row."""
        if jnp.ndim(ridge):
            return cls.from_gram(ridge[:-1], ridge[-1])._replace(theta=ridge[-1])
        theta = jnp.zeros(dim)
        return cls(jnp.eye(dim) / jnp.sqrt(ridge), theta, jnp.zeros(()), Lost.nothing(theta))

    @classmethod
    def from_gram(
        cls, gram: Float[Array, "dim dim"], moment: Float[Array, " dim"]
    ) -> "LeastSquares":
        """From V and Σ r z, at O(d³), by making the axes orthonormal under V one after another.

        That is Cholesky's method. Written out, it vectorises across runs, as LAPACK's does not.
        """
        axes = jnp.arange(len(moment))

        def orthogonalise(j: Array, root: Array) -> Array:
            column = lax.dynamic_index_in_dim(root, j, axis=1, keepdims=False)
            image = gram @ column
            square = column @ image
            overlaps = jnp.where(axes > j, image @ root / square, 0)
            return jnp.where(axes == j, root / jnp.sqrt(square), root - jnp.outer(column, overlaps))

        root = repeat(len(axes), orthogonalise, jnp.eye(len(axes)))
        return cls(root, root @ (moment @ root), jnp.zeros(()), Lost.nothing(moment))

    def spread(self, features: Float[Array, "arms dim"]) -> Float[Array, " arms"]:
        """sqrt(zᵀV⁻¹z) for each arm."""
        return jnp.sqrt(self.squares(features))

    def squares(self, features: Float[Array, "arms dim"]) -> Float[Array, " arms"]:
        return ((features @ self.root) ** 2).sum(-1)

    def draw(self, key: PRNGKeyArray, scale: ArrayLike = 1.0) -> Float[Array, " dim"]:
        """One from N(θ, scale² V⁻¹)."""
        return self.theta + scale * (self.root @ random.normal(key, self.theta.shape).astype(float))

    def normal(self, features: Float[Array, "arms dim"], scale: ArrayLike = 1.0) -> Normal:
        """The distribution of `features @ draw`."""
        return Normal(features @ self.theta, features @ self.root * scale)

    def absorb(self, z: Float[Array, " dim"], reward: Float[Array, ""]) -> "LeastSquares":
        """Add one observation. A zero vector changes nothing."""
        whitened = z @ self.root
        leverage = whitened @ whitened
        gain = self.root @ whitened / (1 + leverage)
        shrink = 1 / (1 + 1 / jnp.sqrt(1 + leverage))
        step = gain * (reward - z @ self.theta)
        theta, lost = self.lost.added(self.theta, step) if self.lost else (self.theta + step, None)
        return LeastSquares(self.root - jnp.outer(gain, shrink * whitened), theta, leverage, lost)

    def with_ridge(self, new: Any, old: Array) -> "LeastSquares":
        """The fit to the same data under another ridge of the same shape."""
        change, axes = new - old, jnp.eye(len(self.theta))
        if jnp.ndim(change):
            whitened = axes + self.root.T @ change[:-1] @ self.root
            root = self.root @ LeastSquares.from_gram(whitened, self.theta).root
            pull = new[:-1] @ (new[-1] - self.theta) - old[:-1] @ (old[-1] - self.theta)
            return self._replace(root=root, theta=self.theta + root @ (pull @ root))
        whitened = axes + change * self.root.T @ self.root  # rootᵀ V' root
        root = self.root @ LeastSquares.from_gram(whitened, self.theta).root
        return self._replace(root=root, theta=self.theta - change * root @ (self.theta @ root))

    def lost_precision(self) -> Bool[Array, ""]:
        """Whether the latest update may be off by 1%. Its error is about eps · sqrt(leverage)."""
        return self.leverage > (0.01 / float(jnp.finfo(self.root.dtype).eps)) ** 2
