"""What ridge regression believes of θ before any reward: a mean and a precision."""

import dataclasses
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from onlinrel_jax.core.checks import as_array, check_number, is_number
from onlinrel_jax.core.component import Component
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Problem

Precision = float | np.ndarray


class WithPrior(Component):
    """Has a `ridge`, which may be a matrix, and a `prior_mean`."""

    prior_mean: Any = eqx.field(default=None, kw_only=True)

    matrix_settings: ClassVar[tuple[str, ...]] = ("ridge",)
    signed_settings: ClassVar[tuple[str, ...]] = ("prior_mean",)

    def __check_init__(self) -> None:
        ridge = _checked(self.ridge)  # type: ignore[attr-defined]
        object.__setattr__(self, "ridge", ridge)
        if self.prior_mean is not None:
            dim = len(ridge) if jnp.ndim(ridge) else None
            object.__setattr__(self, "prior_mean", as_array("prior_mean", self.prior_mean, dim=dim))

    def ridge_settings(self) -> dict[str, Any]:
        """As the settings of another."""
        return {"ridge": self.ridge, "prior_mean": self.prior_mean}  # type: ignore[attr-defined]


def penalty(dim: int, ridge: Any, prior_mean: Any = None) -> Array:
    """As `LeastSquares` takes it: the number, or the precision with the mean as one more row."""
    if prior_mean is None and not jnp.ndim(ridge):
        return jnp.asarray(ridge, float)
    for name, given in {"ridge": ridge, "prior_mean": prior_mean}.items():
        if given is not None and jnp.ndim(given) and len(given) != dim:
            raise SettingError(f"{name} is for {len(given)} features, and the arms have {dim}")
    precision = ridge if jnp.ndim(ridge) else ridge * jnp.eye(dim)
    return jnp.vstack([precision, jnp.zeros(dim) if prior_mean is None else prior_mean]).astype(
        float
    )


def greatest(ridge: Any) -> Float[ArrayLike, ""]:
    """At least the largest precision in any direction, by Gershgorin's theorem."""
    return jnp.abs(ridge).sum(1).max() if jnp.ndim(ridge) else ridge


def seen_from(prior_mean: Any, problem: Problem) -> Problem:
    """With what is known of θ less that mean, in place of θ."""
    if prior_mean is None:
        return problem
    norm = problem.theta_norm
    norm = None if norm is None else norm + jnp.linalg.norm(prior_mean)
    return dataclasses.replace(problem, theta_norm=norm, prior_scale=None)


def _checked(ridge: Any) -> Any:
    if is_number(ridge) or not (isinstance(ridge, list | tuple) or getattr(ridge, "ndim", 0) > 0):
        check_number("ridge", ridge, above=0)
        return ridge
    if all(map(is_number, ridge)) if isinstance(ridge, list | tuple) else ridge.ndim == 1:
        raise SettingError("ridge must be a number or a matrix: for a diagonal, use np.diag")
    matrix = as_array("ridge", ridge, dim=len(ridge), columns=len(ridge))
    if isinstance(matrix, jax.core.Tracer):
        return matrix
    sizes = np.sqrt(abs(matrix.diagonal()))
    if (abs(matrix - matrix.T) > 1e-4 * np.outer(sizes, sizes)).any():
        raise SettingError("ridge must be symmetric, as a precision matrix is")
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise SettingError("ridge must be positive definite, as a precision matrix is") from None
    return matrix
