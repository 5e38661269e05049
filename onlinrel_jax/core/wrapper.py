"""The base of policies that change one thing about another, and pass the rest on."""

import abc
from typing import Any, TypeVar

from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core.component import is_ours
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.policy import (
    Bounds,
    Choice,
    Feedback,
    Learner,
    Offer,
    Policy,
    Problem,
    Symptom,
    Trace,
)

Message = TypeVar("Message", Offer, Feedback)


class Wrapper(Policy):
    @property
    @abc.abstractmethod
    def inner(self) -> Learner:
        """What it wraps, and whose state it has."""

    def shown(self, message: Message) -> Message:
        """An offer or a feedback, as `inner` is to see it."""
        return message

    def init(self, problem: Problem, key: PRNGKeyArray) -> Any:
        return self.inner.init(problem, key)

    def select(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
        return as_policy(self.inner).select(state, self.shown(offer), key)

    def update(self, state: Any, feedback: Feedback) -> Any:
        return self.inner.update(state, self.shown(feedback))

    def bounds(self, state: Any, offer: Offer) -> Bounds:
        return self.inner.bounds(state, self.shown(offer))

    def has_bounds(self) -> bool:
        return self.inner.has_bounds()

    def sample(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        return self.inner.sample(state, self.shown(offer), key)

    def problem_needs(self) -> set[Need]:
        return self.inner.problem_needs()

    def adopt(self, saved: Any, fresh: Any) -> Any:
        return self.inner.adopt(saved, fresh)

    def on_fixed_arms(self, state: Any, features: Array | None) -> Any:
        return self.inner.on_fixed_arms(state, features) if is_ours(type(self)) else state

    def note_for(self, state: Any, offer: Offer, arm: Int[Array, ""]) -> Any:
        return self.inner.note_for(state, self.shown(offer), arm)

    def faults(self, state: Any) -> dict[str, Bool[Array, ""]]:
        return self.inner.faults(state)

    def traces(self) -> dict[str, Trace]:
        return {
            name: lambda state, offer, choice, own=own: own(state, self.shown(offer), choice)  # type: ignore[misc]
            for name, own in self.inner.traces().items()
        }

    def warnings(self) -> dict[str, Symptom]:
        return {
            text: lambda earlier, last, offer, own=own: own(earlier, last, self.shown(offer))  # type: ignore[misc]
            for text, own in self.inner.warnings().items()
        }

    def recommend(self, state: Any, offer: Offer) -> Int[Array, ""] | None:
        inner = self.inner
        return inner.recommend(state, self.shown(offer)) if isinstance(inner, Policy) else None

    def should_stop(self, state: Any, offer: Offer) -> Bool[Array, ""]:
        return as_policy(self.inner).should_stop(state, self.shown(offer))

    def can_stop(self) -> bool:
        return isinstance(self.inner, Policy) and self.inner.can_stop()


def as_policy(learner: Learner) -> Policy:
    if not isinstance(learner, Policy):
        raise SettingError(
            f"{type(learner).__name__} learns, but does not choose: put it under a rule, as "
            "ol.Composed(learner, ol.Optimism())"
        )
    return learner
