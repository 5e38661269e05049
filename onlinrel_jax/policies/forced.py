"""Greedy play, kept safe by a thin schedule of forced rounds."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from onlinrel_jax.core.batching import computed_once, take, when
from onlinrel_jax.core.checks import check_kind, check_number
from onlinrel_jax.core.parts import Part
from onlinrel_jax.core.policy import (
    Bounds,
    Choice,
    Feedback,
    Learner,
    Offer,
    Policy,
    Problem,
    best_arm,
)
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.core.wrapper import Wrapper
from onlinrel_jax.policies.learners.ridge import Ridge
from onlinrel_jax.policies.order import Order
from onlinrel_jax.policies.settings import check_leaves_no_notes, count


class ForcedState(NamedTuple):
    forced: Any  # The learner's state from the forced rounds.
    whole: Any  # And from all rounds.
    order: Order


class ForcedSampling(Policy):
    """Two copies of a learner: one learns from forced rounds, and the other from all rounds.

    The first K·d rounds play the arms in turn, in an order that each run draws. After them, the
    i-th arm of that order is forced in the rounds

        (2ⁿ − 1)·K·q + j,    for n = 0, 1, ... and q(i − 1) < j ≤ qi,

    if it is on offer. A free round keeps the arms within margin/2 of the best by the first copy's
    estimates, and plays the best of them by the second's.

    Args:
        learner: one that has `bounds`, and leaves no notes.
        repeats: q, how many rounds in a row each arm is forced.
        margin: the papers' h.
    """

    learner: Learner
    repeats: int = eqx.field(default=1, static=True, converter=count("repeats", most=10**5))
    margin: float = 5.0

    def __check_init__(self) -> None:
        check_kind("learner", self.learner, Learner)
        check_number("margin", self.margin, at_least=0)

    def parts(self) -> list[Part]:
        return [Part(self.learner, lambda x: x.whole), Part(self.learner, lambda x: x.forced)]

    def init(self, problem: Problem, key: PRNGKeyArray) -> ForcedState:
        empty = self.learner.init(problem, key)
        return ForcedState(empty, empty, Order.draw(key, problem.arms))

    def bounds(self, state: ForcedState, offer: Offer) -> Bounds:
        return self.learner.bounds(state.whole, offer)

    def select(self, state: ForcedState, offer: Offer, key: PRNGKeyArray) -> Choice:
        check_leaves_no_notes(self, self.learner, state.whole, offer)
        rough = computed_once(self.learner.bounds(state.forced, offer).estimate)
        forced = self._forced(state.order, offer)
        near = rough >= jnp.where(offer.available, rough, -jnp.inf).max() - self.margin / 2
        among = jnp.where(forced.any(), forced, offer.available & near)
        best = best_arm(self.bounds(state, offer).estimate, among, key, random_scores=False)
        saw_nan = best.saw_nan | (offer.available & jnp.isnan(rough)).any()
        return dataclasses.replace(best, note=forced.any(), saw_nan=saw_nan, score=None)

    def note_for(self, state: ForcedState, offer: Offer, arm: Int[Array, ""]) -> Bool[Array, ""]:
        return take(self._forced(state.order, offer), arm)

    def update(self, state: ForcedState, feedback: Feedback) -> ForcedState:
        def taught(own: Any) -> Any:
            return self.learner.update(own, dataclasses.replace(feedback, note=None))

        forced = when(feedback.note, lambda: freeze(taught(state.forced)), freeze(state.forced))
        return ForcedState(thaw(forced), taught(state.whole), state.order)

    def wrap_learner(self, wrapper: Any) -> "ForcedSampling":
        return self.with_held(lambda learner: learner.wrap_learner(wrapper))

    def adopt(self, saved: ForcedState, fresh: ForcedState) -> ForcedState:
        forced, whole = map(self.learner.adopt, saved[:2], fresh[:2])
        return ForcedState(forced, whole, saved.order)

    def _forced(self, order: Order, offer: Offer) -> Bool[Array, " arms"]:
        (arms, dim), played = offer.features.shape, offer.round - 1
        cycle, place = jnp.divmod(played, arms * self.repeats)
        scheduled = jnp.where(cycle & (cycle + 1) == 0, place // self.repeats, -1)
        turn = jnp.where(played < arms * dim, played % arms, scheduled)
        return offer.available & order.at(turn, arms)


class OLSBandit(Wrapper):
    """The OLS bandit (Goldenshluger and Zeevi, 2013; Bastani, Bayati and Khosravi, 2021).

    It is `ForcedSampling` with least squares. It was made for arms that share a context and each
    have a θ of their own, as in `SharedContext` or a table. On other problems all arms share each
    fit.

    Args:
        repeats, margin: the papers' q and h.
        ridge: a trace of one, so that least squares is defined from the start.
    """

    repeats: int = eqx.field(default=1, static=True, converter=count("repeats"))
    margin: float = 5.0
    ridge: float = 1e-4

    def __check_init__(self) -> None:
        check_number("ridge", self.ridge, above=0)
        _ = self.inner  # Its parts check the settings.

    @property
    def inner(self) -> ForcedSampling:
        return ForcedSampling(Ridge(self.ridge), self.repeats, self.margin)
