"""The linear bandit: an arm with features z pays θ·z plus noise."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.checks import as_array, as_count, check_choice, check_flag, check_number
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.environments.distributions import NOISES, VECTORS

Vectors = str | Callable[[PRNGKeyArray], Array] | Any


class LinearInstance(NamedTuple):
    theta: Float[Array, " dim"]
    fixed_features: Float[Array, "arms dim"] | None


class LinearBandit(Environment):
    """Each round offers `arms` vectors z, and the played one pays θ·z plus noise.

    The defaults are those of our Figure 2.

    Args:
        dim: the length of a vector; by default that of a given array, or 5.
        arms: the number of arms; by default that of the given features, or 10.
        features: "sphere" (uniform on the unit sphere), "positive" (on its positive orthant),
            "gaussian" (standard normal components), "cube" (components uniform in ±1/√dim),
            a JAX function from a key to an [arms, dim] array, or such an array.
        theta: the same names, a function from a key to a [dim] array, or such an array.
            It is drawn once for each instance.
        theta_scale: multiplies θ.
        fixed_arms: draw the features once for each instance, not afresh in every round.
        noise: "gaussian", "uniform" or "student".
        noise_sd: the standard deviation of the noise, whichever its kind.
        noise_df: the degrees of freedom of "student" noise, above 2.
    """

    dim: int = eqx.field(static=True)
    arms: int = eqx.field(static=True)
    features: Vectors
    theta: Vectors
    theta_scale: float
    fixed_arms: bool = eqx.field(static=True)
    noise: str = eqx.field(static=True)
    noise_sd: float
    noise_df: float

    def __init__(
        self,
        dim: int | None = None,
        arms: int | None = None,
        *,
        features: Vectors = "sphere",
        theta: Vectors = "sphere",
        theta_scale: float = 1.0,
        fixed_arms: bool = False,
        noise: str = "gaussian",
        noise_sd: float = math.sqrt(0.1),
        noise_df: float = 3.0,
    ) -> None:
        dim = None if dim is None else as_count("dim", dim)
        arms = None if arms is None else as_count("arms", arms)
        self.features, (arms, dim) = _vectors("features", features, arms=arms, dim=dim)
        self.theta, (dim,) = _vectors("theta", theta, dim=dim)
        self.dim, self.arms = dim or 5, arms or 10
        self.theta_scale, self.fixed_arms = theta_scale, fixed_arms
        self.noise, self.noise_sd, self.noise_df = noise, noise_sd, noise_df

    def __check_init__(self) -> None:
        check_number("theta_scale", self.theta_scale)
        check_flag("fixed_arms", self.fixed_arms)
        check_choice("noise", self.noise, NOISES)
        check_number("noise_sd", self.noise_sd, at_least=0)
        check_number("noise_df", self.noise_df, above=2)

    def init(self, key: PRNGKeyArray) -> LinearInstance:
        theta_key, arms_key = random.split(key)
        theta = self.theta_scale * _draw(self.theta, theta_key, (self.dim,))
        return LinearInstance(theta, self._draw_arms(arms_key) if self.fixed_arms else None)

    def draw(self, instance: LinearInstance, round: Int[Array, ""], key: PRNGKeyArray) -> Round:
        arms_key, noise_key = random.split(key)
        fixed = instance.fixed_features
        features = self._draw_arms(arms_key) if fixed is None else fixed
        means = features @ instance.theta
        noise = NOISES[self.noise](noise_key, (self.arms,), self.noise_df)
        return Round(features, means, means + self.noise_sd * noise)

    def theta_norm(self, instance: LinearInstance) -> Float[Array, ""]:
        return jnp.linalg.norm(instance.theta)

    def _draw_arms(self, key: PRNGKeyArray) -> Float[Array, "arms dim"]:
        return _draw(self.features, key, (self.arms, self.dim))


def _vectors(name: str, given: Vectors, **axes: int | None) -> tuple[Vectors, list[int | None]]:
    """Check a source of vectors, and fill in the sizes that it settles."""
    if isinstance(given, str):
        check_choice(name, given, VECTORS)
        return given, list(axes.values())
    if not callable(given):
        array = as_array(name, given, **axes)
        return array, list(array.shape)
    shape = jax.eval_shape(lambda: jnp.asarray(given(jax.random.key(0)))).shape
    sizes = zip(axes.values(), shape, strict=False)
    if len(shape) != len(axes) or any(size not in (None, got) for size, got in sizes):
        wanted = ", ".join(str(size or axis) for axis, size in axes.items())
        raise SettingError(f"the function {name} must return shape [{wanted}], not {list(shape)}")
    return given, list(shape)


def _draw(source: Vectors, key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    if isinstance(source, str):
        return VECTORS[source](key, shape)
    if callable(source):
        with jax.enable_x64(False):  # In 64 bits, `jax.random` would draw other numbers.
            source = source(key)
    return jnp.asarray(source, float)
