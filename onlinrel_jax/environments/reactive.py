"""Environments that answer a policy's choices. Each wraps another environment."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core.batching import take
from onlinrel_jax.core.checks import check_choice, check_kind, check_number
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.overrides import inherits
from onlinrel_jax.core.policy import Choice
from onlinrel_jax.core.ties import tied_for_best
from onlinrel_jax.environments.linear import LinearBandit
from onlinrel_jax.environments.standard import Standard


class Remembering(NamedTuple):
    inner: Any  # The wrapped environment's instance.
    memory: Array


class _Wrapping(Environment):
    environment: Environment = eqx.field(default_factory=lambda: LinearBandit(fixed_arms=True))

    def __check_init__(self) -> None:
        check_kind("environment", self.environment, Environment)
        if self.environment.log() or self.environment.reacts() or self.environment.responds():
            raise SettingError(
                "environment cannot be a log, or one that reacts or responds already"
            )
        kinds = Environment, LinearBandit, Standard  # Theirs is what `rewards` holds.
        if not any(inherits(self.environment, kind, "reward_of") for kind in kinds):
            raise SettingError("environment cannot have its own reward_of: put that in its draw")
        if (self.delay, self.batch) == (0, 1):
            object.__setattr__(self, "delay", self.environment.delay)
            object.__setattr__(self, "batch", self.environment.batch)

    def init(self, key: PRNGKeyArray) -> Any:
        return self.environment.init(key)

    def true_theta(self, instance: Remembering, round: Int[Array, ""]) -> Any:
        return self.environment.true_theta(instance.inner, round)

    def theta_norm(self, instance: Remembering) -> ArrayLike | None:
        return self.environment.theta_norm(instance.inner)

    def noise_scale(self, instance: Remembering) -> ArrayLike | None:
        return self.environment.noise_scale(instance.inner)

    def prior_scale(self) -> ArrayLike | None:
        return self.environment.prior_scale()

    def has_link(self) -> bool:
        return self.environment.has_link()

    def fixed_features(self, instance: Remembering) -> Float[Array, "arms dim"] | None:
        as_built = inherits(self, Corrupted, "draw") or inherits(self, Tiring, "draw")
        return self.environment.fixed_features(instance.inner) if as_built else None

    def unmet_needs(self) -> set[Need]:
        return self.environment.unmet_needs() | {Need.LINEAR}

    def arms_share_features(self) -> bool:
        return self.environment.arms_share_features()

    def check_horizon(self, horizon: int) -> None:
        self.environment.check_horizon(horizon)


class Corrupted(_Wrapping):
    """An adversary changes rewards until its budget is spent (Lykouris, Mirrokni and Leme, 2018).

    It sets each arm's corruption before the choice, and pays only for that of the played arm, as
    in Bogunovic, Losalka, Krause and Scarlett (2021). Regret is measured on the true means, and
    `reward` is what the policy was told. A metric finds what is spent in `step.instance.memory`.

    Args:
        environment: what is attacked. By default `LinearBandit(fixed_arms=True)`.
        budget: the most that the sizes of the played arms' corruptions add up to.
        attack: "flip" makes each arm pay as if its mean had the other sign. "best" makes the best
            arm pay as the worst, and leaves the others.
    """

    budget: float = 50.0
    attack: str = eqx.field(default="flip", static=True)

    def __check_init__(self) -> None:
        check_number("budget", self.budget, at_least=0)
        check_choice("attack", self.attack, ("flip", "best"))

    def start(self, instance: Any, key: PRNGKeyArray) -> Remembering:
        return Remembering(self.environment.start(instance, key), jnp.zeros(()))

    def draw(self, instance: Remembering, round: Int[Array, ""], key: PRNGKeyArray) -> Round:
        true = self.environment.draw(instance.inner, round, key)
        return dataclasses.replace(true, rewards=true.rewards + self._corruptions(instance, true))

    def react(self, instance: Remembering, drawn: Round, choice: Choice) -> Remembering:
        cost = jnp.abs(take(self._corruptions(instance, drawn), choice.arm))
        return instance._replace(memory=instance.memory + cost)

    def faults(self, drawn: Round) -> dict[str, Bool[Array, ""]]:
        return self.environment.faults(drawn)

    def _corruptions(self, instance: Remembering, drawn: Round) -> Float[Array, " arms"]:
        means = jnp.asarray(drawn.means, float)
        wanted = -2 * means
        if self.attack == "best":
            offered = jnp.ones(len(means), bool) if drawn.available is None else drawn.available > 0
            wanted = tied_for_best(means, offered) * (
                jnp.where(offered, means, jnp.inf).min() - means
            )
        left = jnp.maximum(self.budget - instance.memory, 0)
        return jnp.clip(wanted, -left, left)


class Tiring(_Wrapping):
    """An arm pays less after it is played, and recovers while it rests.

    Each arm has a fatigue f, which is taken off its mean and its reward. After every round,

        f ← (1 − recovery) · f,    and the played arm's f grows by `fatigue`.

    With no recovery these are rotting bandits (Levine, Crammer and Mannor, 2017). Regret is against
    the best arm as this policy has left them, and a policy that wears all arms out can have
    little. So compare policies by `reward`.

    Args:
        environment: the arms when they are fresh. By default `LinearBandit(fixed_arms=True)`.
        fatigue: what one play takes off the arm's mean.
        recovery: the share of its fatigue that an arm loses in a round.
    """

    fatigue: float = 0.05
    recovery: float = 0.05

    def __check_init__(self) -> None:
        check_number("fatigue", self.fatigue, at_least=0)
        check_number("recovery", self.recovery, at_least=0, at_most=1)

    def start(self, instance: Any, key: PRNGKeyArray) -> Remembering:
        inner = jax.tree.map(jnp.asarray, self.environment.start(instance, key))
        drawn = jax.eval_shape(lambda: self.environment.draw(inner, jnp.int32(1), key))
        return Remembering(inner, jnp.zeros(drawn.means.shape))

    def draw(self, instance: Remembering, round: Int[Array, ""], key: PRNGKeyArray) -> Round:
        fresh, tired = self.environment.draw(instance.inner, round, key), instance.memory
        # A fault of the wrapped environment is about its own means, so it is carried as NaN.
        broken = jnp.any(jnp.array([False, *self.environment.faults(fresh).values()]))
        tired = jnp.where(broken, jnp.nan, tired)
        return dataclasses.replace(fresh, means=fresh.means - tired, rewards=fresh.rewards - tired)

    def react(self, instance: Remembering, drawn: Round, choice: Choice) -> Remembering:
        played = jnp.arange(len(instance.memory)) == choice.arm
        return instance._replace(
            memory=(1 - self.recovery) * instance.memory + self.fatigue * played
        )

    def faults(self, drawn: Round) -> dict[str, Bool[Array, ""]]:
        messages = "; or ".join(self.environment.faults(drawn))
        return {messages: jnp.isnan(drawn.means).any()} if messages else {}
