"""The linear bandit: an arm with features z pays θ·z plus noise. Its options combine."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import take
from onlinrel_jax.core.checks import as_count, check_choice, check_flag, check_number
from onlinrel_jax.core.defaults import DefaultNumber
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need, flagged, is_surely
from onlinrel_jax.core.overrides import inherits
from onlinrel_jax.environments import changes
from onlinrel_jax.environments.distributions import (
    MOST_ARMS_TO_DRAW,
    NOISES,
    measured_noise,
    uniforms,
)
from onlinrel_jax.environments.vectors import Vectors, checked_vectors, draw_vectors

LINKS = ("linear", "logistic")
_BEND_FREQUENCY = 4.0  # Enough that a linear model explains almost none of the bend at norm 1.
_ROUNDING = 1e-5
_AS_THE_FEATURES = DefaultNumber(10)


class LinearInstance(NamedTuple):
    thetas: Float[Array, "periods dim"]
    fixed_features: Float[Array, "arms dim"] | None
    bend: tuple[Float[Array, " dim"], Float[Array, ""]] | None  # w and φ of sin(w·z + φ)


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
            It is drawn once for each instance. With `change_after`, it is drawn once for each
            period, or given as a [periods, dim] array.
        theta_scale: multiplies θ.
        fixed_arms: draw the features once for each instance, not afresh in every round.
        noise: "gaussian", "uniform" or "student"; or "bernoulli", for rewards of 0 and 1.
        noise_sd: the standard deviation of the noise, unless it is "bernoulli".
        noise_df: the degrees of freedom of "student" noise, above 2.
        link: "linear", or "logistic" for means of sigmoid(θ·z).
        change_after: the rounds after which θ jumps to its next value.
        drift: move in a straight line to each next θ, and arrive when it would have jumped.
        misspecification: ε, which adds ε·sin(w·z + φ) to θ·z. Each instance has its own
            w ~ N(0, 16·I) and uniform φ.
        availability: the chance that an arm is on offer in a round. If none is, one is added.
        delay: the further rounds that are played before a reward is known.
        batch: policies learn only after every so many rounds, of all the rewards known by then.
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
    link: str = eqx.field(static=True)
    change_after: Any
    drift: bool = eqx.field(static=True)
    misspecification: float | None
    availability: float | None

    def __init__(
        self,
        dim: int | None = None,
        arms: int = _AS_THE_FEATURES,
        *,
        features: Vectors = "sphere",
        theta: Vectors = "sphere",
        theta_scale: float = 1.0,
        fixed_arms: bool = False,
        noise: str = "gaussian",
        noise_sd: float = math.sqrt(0.1),
        noise_df: float = 3.0,
        link: str = "linear",
        change_after: Sequence[int] = (),
        drift: bool = False,
        misspecification: float | None = None,
        availability: float | None = None,
        delay: int = 0,
        batch: int = 1,
    ) -> None:
        dim = None if dim is None else as_count("dim", dim)
        if arms is None:
            raise SettingError(
                "arms cannot be None: the whole unit ball as the set of arms is not supported. "
                "Give a number, or leave arms out"
            )
        count = None if arms is _AS_THE_FEATURES else as_count("arms", arms)
        self.change_after = changes.checked_rounds(change_after)
        self.features, (count, dim) = checked_vectors("features", features, arms=count, dim=dim)
        each_given = len(self.change_after) and not (isinstance(theta, str) or callable(theta))
        periods = {"periods": len(self.change_after) + 1} if each_given else {}
        self.theta, (*_, dim) = checked_vectors("theta", theta, **periods, dim=dim)
        self.dim, self.arms = dim or 5, count or int(_AS_THE_FEATURES)
        self.theta_scale, self.fixed_arms, self.drift = theta_scale, fixed_arms, drift
        self.noise, self.noise_sd, self.noise_df, self.link = noise, noise_sd, noise_df, link
        self.misspecification, self.availability = misspecification, availability
        self.delay, self.batch = delay, batch

    def __check_init__(self) -> None:
        check_number("theta_scale", self.theta_scale)
        check_flag("fixed_arms", self.fixed_arms)
        check_choice("noise", self.noise, [*NOISES, "bernoulli"])
        check_number("noise_sd", self.noise_sd, at_least=0)
        check_number("noise_df", self.noise_df, above=2)
        check_choice("link", self.link, LINKS)
        check_flag("drift", self.drift)
        if self.drift and not len(self.change_after):
            raise SettingError("drift needs change_after, the rounds by which θ reaches each value")
        if self.misspecification is not None:
            check_number("misspecification", self.misspecification, at_least=0)
        if self.availability is not None:
            check_number("availability", self.availability, above=0, at_most=1)

    def init(self, key: PRNGKeyArray) -> LinearInstance:
        theta_key, arms_key, frequency_key, phase_key = random.split(key, 4)
        thetas = changes.draw_thetas(self.theta, theta_key, len(self.change_after) + 1, self.dim)
        bend = None
        if self.misspecification is not None:
            frequency = _BEND_FREQUENCY * random.normal(frequency_key, (self.dim,)).astype(float)
            bend = frequency, 2 * math.pi * random.uniform(phase_key).astype(float)
        fixed = self._draw_arms(arms_key) if self.fixed_arms else None
        return LinearInstance(self.theta_scale * thetas, fixed, bend)

    def draw(self, instance: LinearInstance, round: Int[Array, ""], key: PRNGKeyArray) -> Round:
        _, fixed, bend = instance
        features = self._draw_arms(random.fold_in(key, 0)) if fixed is None else fixed
        means = features @ self.true_theta(instance, round)
        if bend is not None and self.misspecification is not None:
            means += jnp.sin(features @ bend[0] + bend[1]) * self.misspecification
        if self.link == "logistic":
            means = jax.nn.sigmoid(means)
        is_known = self.noise != "bernoulli" and self._draws_as_built()
        variances = jnp.full(self.arms, self.noise_sd**2) if is_known else None
        rewards = self._draw_rewards(means, key)
        return Round(features, means, rewards, self._draw_offer(key), variances=variances)

    def reward_of(self, drawn: Round, arm: Int[Array, ""], key: PRNGKeyArray) -> Float[Array, ""]:
        if self.arms <= MOST_ARMS_TO_DRAW or not self._draws_as_built():
            return super().reward_of(drawn, arm, key)
        return jnp.asarray(self._draw_rewards(take(drawn.means, arm), key, arm), float)

    def fixed_features(self, instance: LinearInstance) -> Float[Array, "arms dim"] | None:
        if not self._draws_as_built():
            return None
        return jnp.asarray(self.features, float) if self._is_given() else instance.fixed_features

    def unmet_needs(self) -> set[Need]:
        is_bent = not (self.misspecification is None or is_surely(self.misspecification == 0))
        unmet = {
            Need.FIXED_ARMS: not (self.fixed_arms or self._is_given()),
            Need.ALL_ARMS: self.availability is not None and self.availability < 1,
            Need.UNIT_REWARDS: self.noise in ("gaussian", "student") and self.noise_sd > 0,
            Need.LINEAR: self.link != "linear" or is_bent or len(self.change_after),
        }
        unmet[Need.UNIT_REWARDS] &= inherits(self, LinearBandit, "respond", "reward_of")
        return flagged(unmet) if self._draws_as_built() else set()

    def true_theta(self, instance: LinearInstance, round: Int[Array, ""]) -> Float[Array, " dim"]:
        return changes.theta_at(instance.thetas, self.change_after, self.drift, round)

    def theta_norm(self, instance: LinearInstance) -> Float[Array, ""]:
        """The largest ‖θ‖ of any period, whether or not the horizon reaches it."""
        thetas = instance.thetas
        if not inherits(self, LinearBandit, "true_theta"):
            thetas = jnp.vstack([thetas, self.true_theta(instance, jnp.int32(1))])
        return jnp.linalg.norm(thetas, axis=1).max()

    def noise_scale(self, instance: LinearInstance) -> ArrayLike:
        stated = 0.5 if self.noise == "bernoulli" else self.noise_sd
        return stated if self._draws_as_built() else measured_noise(self, instance, stated)

    def prior_scale(self) -> ArrayLike | None:
        is_gaussian = isinstance(self.theta, str) and self.theta == "gaussian"
        return abs(self.theta_scale) if is_gaussian else None

    def has_link(self) -> bool:
        return self.link != "linear"

    def faults(self, drawn: Round) -> dict[str, Bool[Array, ""]]:
        if (self.noise, self.link) != ("bernoulli", "linear"):
            return {}
        return {
            "noise 'bernoulli' needs every mean between 0 and 1: use link 'logistic', or "
            "'positive' features and theta": (jnp.abs(drawn.means - 0.5) > 0.5 + _ROUNDING).any()
        }

    def _draw_arms(self, key: PRNGKeyArray) -> Float[Array, "arms dim"]:
        return draw_vectors(self.features, key, (self.arms, self.dim))

    def _is_given(self) -> bool:
        return not (isinstance(self.features, str) or callable(self.features))

    def _draws_as_built(self) -> bool:
        return inherits(self, LinearBandit, "init", "start", "draw")

    def _draw_rewards(self, means: Array, key: PRNGKeyArray, arm: Array | None = None) -> Any:
        """Those of all arms, or that of one."""
        key = random.fold_in(key, 1)
        if self.noise == "bernoulli":
            return uniforms(key, self.arms, arm) < means
        noise = NOISES[self.noise](key, self.arms, arm, self.noise_df).astype(float)
        return means + self.noise_sd * noise

    def _draw_offer(self, key: PRNGKeyArray) -> Bool[Array, " arms"] | None:
        if self.availability is None:
            return None
        chances = random.uniform(random.fold_in(key, 2), (self.arms,))
        return chances <= jnp.maximum(self.availability, chances.min())
