"""The instances that papers test on, each with the parameter that makes it hard."""

import abc
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import take
from onlinrel_jax.core.checks import as_count, check_choice, check_flag, check_number
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.needs import Need, flagged
from onlinrel_jax.core.overrides import inherits
from onlinrel_jax.environments.distributions import MOST_ARMS_TO_DRAW, VECTORS, measured_noise
from onlinrel_jax.environments.vectors import Vectors, checked_vectors, draw_vectors


class Arms(NamedTuple):
    features: Float[Array, "arms dim"]
    variances: Float[Array, " arms"]


class Instance(NamedTuple):
    theta: Array
    arms: Arms | None  # None if each round draws its own.


class Standard(Environment):
    """A θ and some arms, whose rewards have Gaussian noise."""

    dim: int = eqx.field(default=5, static=True, kw_only=True)
    noise_sd: float = eqx.field(default=0.1**0.5, kw_only=True)

    def __check_init__(self) -> None:
        object.__setattr__(self, "dim", as_count("dim", self.dim))
        check_number("noise_sd", self.noise_sd, at_least=0)

    @abc.abstractmethod
    def _theta(self, key: PRNGKeyArray) -> Array: ...

    @abc.abstractmethod
    def _features(self, key: PRNGKeyArray) -> Float[Array, "arms dim"]: ...

    def _arms(self, key: PRNGKeyArray) -> Arms:
        features = self._features(key)
        return Arms(features, jnp.full(len(features), self.noise_sd**2, float))

    def _are_fixed(self) -> bool:
        return True

    def _means(self, theta: Array, features: Array) -> Float[Array, " arms"]:
        return features @ theta

    def _draws_as_built(self) -> bool:
        return inherits(self, Standard, "init", "start", "draw")

    def init(self, key: PRNGKeyArray) -> Instance:
        theta_key, arms_key = random.split(key)
        return Instance(self._theta(theta_key), self._arms(arms_key) if self._are_fixed() else None)

    def draw(self, instance: Instance, round: Int[Array, ""], key: PRNGKeyArray) -> Round:
        features, variances = instance.arms or self._arms(random.fold_in(key, 0))
        means = self._means(instance.theta, features)
        noise = jnp.sqrt(variances) * random.normal(random.fold_in(key, 1), means.shape)
        return Round(features, means, means + noise, variances=variances)

    def reward_of(self, drawn: Round, arm: Int[Array, ""], key: PRNGKeyArray) -> Float[Array, ""]:
        if len(drawn.means) <= MOST_ARMS_TO_DRAW or not self._draws_as_built():
            return super().reward_of(drawn, arm, key)
        noise = random.normal_at(random.fold_in(key, 1), len(drawn.means), arm)
        return take(drawn.means, arm) + jnp.sqrt(take(jnp.asarray(drawn.variances), arm)) * noise

    def fixed_features(self, instance: Instance) -> Float[Array, "arms dim"] | None:
        return instance.arms.features if self._draws_as_built() and instance.arms else None

    def unmet_needs(self) -> set[Need]:
        unmet = {Need.UNIT_REWARDS: self.noise_sd > 0, Need.FIXED_ARMS: not self._are_fixed()}
        unmet[Need.UNIT_REWARDS] &= inherits(self, Standard, "respond", "reward_of")
        return flagged(unmet) if self._draws_as_built() else set()

    def true_theta(self, instance: Instance, round: Int[Array, ""]) -> Float[Array, " dim"] | None:
        return instance.theta

    def theta_norm(self, instance: Instance) -> Float[Array, ""] | None:
        return jnp.linalg.norm(instance.theta, axis=-1).max()

    def noise_scale(self, instance: Instance) -> ArrayLike:
        stated = self.noise_sd
        return stated if self._draws_as_built() else measured_noise(self, instance, stated)


class EndOfOptimism(Standard):
    """Fixed arms on which optimism and Thompson sampling are poor (Lattimore and Szepesvári, 2017).

    θ is e₁. The arms are e₁ ... e_d, and (1 − ε)e₁ + 2ε·eⱼ for j = 2 ... d. The cheapest way to
    tell e₁ from its near copies is to play eⱼ, which those policies soon rule out. All instances
    are the same problem.

    Args:
        epsilon: ε, the gap of the near copies.
        dim: d, from 2.
        noise_sd: the standard deviation of the Gaussian noise.
    """

    epsilon: float = 0.01
    dim: int = eqx.field(default=2, static=True, kw_only=True)
    noise_sd: float = eqx.field(default=1.0, kw_only=True)

    def __check_init__(self) -> None:
        check_number("epsilon", self.epsilon, above=0, below=1)
        as_count("dim", self.dim, least=2)

    def _theta(self, key: PRNGKeyArray) -> Array:
        return jnp.eye(self.dim)[0]

    def _features(self, key: PRNGKeyArray) -> Array:
        axes = jnp.eye(self.dim)
        return jnp.vstack([axes, (1 - self.epsilon) * axes[0] + 2 * self.epsilon * axes[1:]])


class HardBestArm(Standard):
    """The hard case of finding the best arm (Soare, Lazaric and Munos, 2014).

    θ is theta_scale·e₁. The arms are e₁ ... e_d, and (cos ω, sin ω, 0, ...), which is nearly as
    good as e₁. It is e₂ that tells those two apart. All instances are the same problem.

    Args:
        omega: ω, in radians.
        dim: d, from 2.
        theta_scale: ‖θ‖.
        noise_sd: the standard deviation of the Gaussian noise.
    """

    omega: float = 0.1
    dim: int = eqx.field(default=2, static=True, kw_only=True)
    theta_scale: float = 2.0
    noise_sd: float = eqx.field(default=1.0, kw_only=True)

    def __check_init__(self) -> None:
        check_number("omega", self.omega, above=0)
        as_count("dim", self.dim, least=2)
        check_number("theta_scale", self.theta_scale, above=0)

    def _theta(self, key: PRNGKeyArray) -> Array:
        return self.theta_scale * jnp.eye(self.dim)[0]

    def _features(self, key: PRNGKeyArray) -> Array:
        axes = jnp.eye(self.dim)
        return jnp.vstack([axes, jnp.cos(self.omega) * axes[0] + jnp.sin(self.omega) * axes[1]])


class Drawn(Standard):
    """Its arms are drawn from a named distribution, and θ from the unit sphere."""

    arms: int = eqx.field(default=10, static=True, kw_only=True)
    features: str = eqx.field(default="sphere", static=True, kw_only=True)
    fixed_arms: bool = eqx.field(default=False, static=True, kw_only=True)

    def __check_init__(self) -> None:
        object.__setattr__(self, "arms", as_count("arms", self.arms))
        check_choice("features", self.features, VECTORS)
        check_flag("fixed_arms", self.fixed_arms)

    def _are_fixed(self) -> bool:
        return self.fixed_arms

    def _theta(self, key: PRNGKeyArray) -> Array:
        return VECTORS["sphere"](key, (self.dim,))

    def _features(self, key: PRNGKeyArray) -> Array:
        return VECTORS[self.features](key, (self.arms, self.dim))


class SparseBandit(Drawn):
    """A linear bandit in which only a few components of θ are not zero.

    Each instance draws which they are, and their values uniformly from the unit sphere.

    Args:
        nonzero: how many they are.
        dim, noise_sd, arms, features, fixed_arms: as in `LinearBandit`.
    """

    nonzero: int = 5
    dim: int = eqx.field(default=50, static=True, kw_only=True)

    def __check_init__(self) -> None:
        most = as_count("dim", self.dim)
        object.__setattr__(self, "nonzero", as_count("nonzero", self.nonzero, most=most))

    def _theta(self, key: PRNGKeyArray) -> Array:
        values_key, order_key = random.split(key)
        places = jnp.argsort(random.bits(order_key, (self.dim,)))
        theta = jnp.where(places < self.nonzero, super()._theta(values_key), 0)
        return theta / jnp.linalg.norm(theta)


class Heteroscedastic(Drawn):
    """A linear bandit whose arms differ in their noise, as Kirschner and Krause (2018) study.

    An arm's standard deviation is drawn with its features: noise_sd / ratio^U, for a uniform U.
    A policy that has `Need.VARIANCES` is shown the variances.

    Args:
        ratio: from 1. The largest standard deviation over the smallest.
        noise_sd: the largest.
        dim, arms, features, fixed_arms: as in `LinearBandit`.
    """

    ratio: float = 10.0
    noise_sd: float = eqx.field(default=1.0, kw_only=True)

    def __check_init__(self) -> None:
        check_number("ratio", self.ratio, at_least=1)

    def _arms(self, key: PRNGKeyArray) -> Arms:
        features_key, noise_key = random.split(key)
        sds = self.noise_sd / self.ratio ** random.uniform(noise_key, (self.arms,)).astype(float)
        return Arms(self._features(features_key), sds**2)


class CosineBandit(Drawn):
    """A reward that is not linear: the mean is cos(frequency · θ·z) (Zhou, Li and Gu, 2020).

    It is the same for z and −z, so a linear model is of little use for arms on the sphere.

    Args:
        frequency: the higher, the harder.
        dim, noise_sd, arms, features, fixed_arms: as in `LinearBandit`.
    """

    frequency: float = 3.0

    def __check_init__(self) -> None:
        check_number("frequency", self.frequency, at_least=0)

    def _means(self, theta: Array, features: Array) -> Float[Array, " arms"]:
        return jnp.cos(self.frequency * (features @ theta))

    def unmet_needs(self) -> set[Need]:
        return super().unmet_needs() | {Need.LINEAR}


class SharedContext(Standard):
    """Each round shows one context x, and arm a pays θₐ·x plus noise.

    As on a table, policies get one model for each arm.

    Args:
        arms, dim: how many arms there are, and the length of the context.
        context: a distribution of `LinearBandit`, or a JAX function from a key to a [dim] array.
        theta: such a distribution, a function from a key to an [arms, dim] array, or that array.
        noise_sd: the standard deviation of the Gaussian noise.
    """

    arms: int = eqx.field(default=10, static=True)
    context: Vectors = "sphere"
    theta: Vectors = "sphere"

    def __check_init__(self) -> None:
        arms, dim = as_count("arms", self.arms), as_count("dim", self.dim)
        context, _ = checked_vectors("context", self.context, dim=dim)
        theta, _ = checked_vectors("theta", self.theta, arms=arms, dim=dim)
        for name, value in {"arms": arms, "context": context, "theta": theta}.items():
            object.__setattr__(self, name, value)

    def arms_share_features(self) -> bool:
        return True

    def true_theta(self, instance: Instance, round: Int[Array, ""]) -> None:
        return None  # There is one for each arm.

    def _are_fixed(self) -> bool:
        return False

    def _theta(self, key: PRNGKeyArray) -> Array:
        return draw_vectors(self.theta, key, (self.arms, self.dim))

    def _features(self, key: PRNGKeyArray) -> Array:
        return jnp.broadcast_to(draw_vectors(self.context, key, (self.dim,)), (self.arms, self.dim))

    def _means(self, theta: Array, features: Array) -> Float[Array, " arms"]:
        return theta @ features[0]


STANDARD = EndOfOptimism, HardBestArm, SparseBandit, SharedContext, Heteroscedastic, CosineBandit
