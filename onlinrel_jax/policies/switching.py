"""Policies that change their mind only a few times."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import where
from onlinrel_jax.core.checks import check_kind, check_number
from onlinrel_jax.core.composition import Composition
from onlinrel_jax.core.defaults import UNIT
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.overrides import inherits
from onlinrel_jax.core.parts import Part, family
from onlinrel_jax.core.policy import (
    Bounds,
    Choice,
    Feedback,
    Offer,
    Policy,
    Problem,
    Trace,
)
from onlinrel_jax.core.probabilities import only
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.core.wrapper import Wrapper
from onlinrel_jax.policies.learners.least_squares import LeastSquares
from onlinrel_jax.policies.learners.prior import Precision, WithPrior, penalty
from onlinrel_jax.policies.linucb import OFUL


class Batch(NamedTuple):
    state: Any  # The policy's, when the batch began.
    round: Int[Array, ""]
    number: Int[Array, ""]
    growth: Float[Array, ""]  # Of ln det V, since then.


class SwitchingState(NamedTuple):
    latest: Any
    batch: Batch
    gauge: LeastSquares  # For det V.
    ridge: Float[Array, ""]
    key: PRNGKeyArray


class RarelySwitching(Policy):
    """Plays a policy in batches, each with the state, the round and the random key of its start.

    A batch ends once det V exceeds `growth` times its value at that start, so there are
    O(d ln T) of them. The trace "batches" counts them. V has the policy's `ridge`, or else 1.

    Args:
        policy: one that plays its highest score, such as LinUCB or LinTS.
        growth: above 1.
    """

    policy: Any
    growth: float = 2.0

    by_features_alone = True

    def __check_init__(self) -> None:
        check_kind("policy", self.policy, Policy)
        check_number("growth", self.growth, above=1)
        if not self.policy.plays_scores():
            raise SettingError(f"policy must play its highest score, and {self.policy!r} may not")

    def parts(self) -> list[Part]:
        playing = Part(self.policy, lambda state: state.batch.state, shown=_as_the_batch_began)
        return [playing, Part(self.policy, lambda state: state.latest)]

    def init(self, problem: Problem, key: PRNGKeyArray) -> SwitchingState:
        policy_key, own_key = random.split(key)
        ridge = penalty(problem.dim, getattr(self.policy, "ridge", 1.0))
        state = self.policy.init(problem, policy_key)
        batch = Batch(state, jnp.int32(1), jnp.int32(1), jnp.zeros(()))
        gauge = LeastSquares.from_ridge(problem.dim, ridge)
        return SwitchingState(state, batch, gauge, ridge, own_key)

    def select(self, state: SwitchingState, offer: Offer, key: PRNGKeyArray) -> Choice:
        return self.policy.select(*self._in_batch(state, offer))

    def scores(self, state: SwitchingState, offer: Offer, key: PRNGKeyArray) -> Array:
        then, shown, own_key = self._in_batch(state, offer)
        return self.policy.scores(then, shown, random.fold_in(own_key, 0))

    def arm_probabilities(self, state: SwitchingState, offer: Offer) -> Array:
        return only(self.select(state, offer, state.key).arm, offer)  # No key can change it.

    def plays_scores(self) -> bool:
        return inherits(self, RarelySwitching, "select", "scores")

    def bounds(self, state: SwitchingState, offer: Offer) -> Bounds:
        return self.policy.bounds(*self._in_batch(state, offer)[:2])

    def note_for(self, state: SwitchingState, offer: Offer, arm: Int[Array, ""]) -> Any:
        return self.policy.note_for(*self._in_batch(state, offer)[:2], arm)

    def has_bounds(self) -> bool:
        return self.policy.has_bounds()

    def update(self, state: SwitchingState, feedback: Feedback) -> SwitchingState:
        latest = self.policy.update(state.latest, feedback)
        gauge = state.gauge.absorb(feedback.features, jnp.zeros(()))
        batch = state.batch._replace(growth=state.batch.growth + jnp.log1p(gauge.leverage))
        new = Batch(latest, feedback.round + 1, batch.number + 1, jnp.zeros(()))
        # Whole numbers of plays can multiply det V by exactly `growth`, which does not exceed it.
        is_over = batch.growth > jnp.log(self.growth) + 1e-6
        batch = thaw(where(is_over, *freeze((new, batch))))
        return state._replace(latest=latest, batch=batch, gauge=gauge)

    def wrap_learner(self, wrapper: Any) -> Any:
        """Each arm then has batches of its own."""
        if self.policy.wrap_learner(wrapper) is self.policy:
            return self
        for rule in (x.ingredients()[1] for x in family(self) if isinstance(x, Composition)):
            if not rule.takes_arms_apart:
                raise SettingError(
                    "RarelySwitching cannot be given one model for each arm: "
                    f"{type(rule).__name__} must see all arms together"
                )
        return wrapper(self)

    def adopt(self, saved: SwitchingState, fresh: SwitchingState) -> SwitchingState:
        batch = saved.batch._replace(state=self.policy.adopt(saved.batch.state, fresh.latest))
        return fresh._replace(
            latest=self.policy.adopt(saved.latest, fresh.latest),
            batch=batch,
            gauge=saved.gauge.with_ridge(fresh.ridge, saved.ridge),
        )

    def traces(self) -> dict[str, Trace]:
        return super().traces() | {"batches": lambda state, offer, choice: state.batch.number}

    def _in_batch(self, state: SwitchingState, offer: Offer) -> tuple[Any, Offer, PRNGKeyArray]:
        key = random.fold_in(state.key, state.batch.number)
        return state.batch.state, _as_the_batch_began(state, offer), key


def _as_the_batch_began(state: SwitchingState, offer: Offer) -> Offer:
    return dataclasses.replace(offer, round=state.batch.round)


class RarelySwitchingOFUL(Wrapper, WithPrior):
    """Rarely switching OFUL (Abbasi-Yadkori, Pál and Szepesvári, 2011, section 5.1).

    It is OFUL with an ellipsoid that is renewed only when det V has grown by the factor `growth`.
    On fixed arms it plays one arm between renewals. The trace "batches" counts them.

    Args:
        delta, ridge, noise_scale, theta_bound, prior_mean: as in OFUL.
        growth: the paper's 1 + C.
    """

    delta: float = 0.1
    ridge: Precision = 1.0
    noise_scale: float = UNIT
    theta_bound: float | str = UNIT
    growth: float = 2.0

    def __check_init__(self) -> None:
        _ = self.inner  # Its parts check the settings.

    @property
    def inner(self) -> RarelySwitching:
        settings = self.delta, self.ridge, self.noise_scale, self.theta_bound
        return RarelySwitching(OFUL(*settings, prior_mean=self.prior_mean), self.growth)
