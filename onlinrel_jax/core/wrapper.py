"""The base of policies that change one thing about another, and pass the rest on."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.normal import Formula, Normal, normal_of
from onlinrel_jax.core.overrides import check_inherited, inherits, owner_of
from onlinrel_jax.core.parts import Part, ready_for
from onlinrel_jax.core.policy import (
    Bounds,
    Choice,
    Feedback,
    Learner,
    Offer,
    Policy,
    Problem,
    highest_score,
)
from onlinrel_jax.core.probabilities import by_formula

Message = TypeVar("Message", Offer, Feedback)
PASSED_ON = "init select update bounds sample note_for faults traces warnings recommend should_stop"


class Wrapper(Policy):
    """A policy that is its `inner` one in all that it does not override, and has that one's state.

    Example:
        >>> import dataclasses
        >>> import onlinrel_jax as ol
        >>> class Clipped(ol.Wrapper):
        ...     inner: ol.Policy
        ...
        ...     def update(self, state, feedback):
        ...         clipped = dataclasses.replace(feedback, reward=feedback.reward.clip(-1, 1))
        ...         return self.inner.update(state, clipped)
        >>> agent = ol.Agent(Clipped(ol.LinUCB()), dim=1, arms=1, horizon=10)
        >>> agent.observe([[1]], 0, 100)
        >>> print(agent.explain([[1]]).estimate)
        [0.5]
    """

    by_features_alone: ClassVar[bool] = True

    if TYPE_CHECKING:

        @property
        def inner(self) -> Any: ...

    else:
        inner: eqx.AbstractVar[Any]  # A field or a property.

    def shown(self, message: Message) -> Message:
        """An offer or a feedback, as `inner` is to see it."""
        return message

    def parts(self) -> list[Part]:
        part = Part(self.inner, shown=lambda state, offer: self.shown(offer))
        keeps_state = inherits(self, owner_of(self, "parts"), "init")
        return [part if keeps_state else dataclasses.replace(part, state=None)]

    def init(self, problem: Problem, key: PRNGKeyArray) -> Any:
        return self.inner.init(problem, key)

    def select(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
        name = type(self).__name__
        if not inherits(self, Wrapper, "scores"):
            return highest_score(name, partial(self.scores, state, offer), offer, key)
        if inherits(self, Wrapper, "select") and not inherits(self, Wrapper, "bounds", "sample"):
            raise SettingError(
                f"{name} overrides bounds or sample, and its inner policy would choose without "
                "them: put it under a rule, as ol.Composed(wrapper, ol.Optimism())"
            )
        return as_policy(self.inner).select(state, self.shown(offer), key)

    def scores(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        shown = self.shown(offer)
        scores = self.inner.scores(state, shown, key)
        is_whole = shown.available is offer.available
        return scores if is_whole else jnp.where(shown.available, scores, -jnp.inf)

    def arm_probabilities(self, state: Any, offer: Offer) -> Formula:
        shown = self.shown(offer)
        found = by_formula(as_policy(self.inner), state, shown)
        return (
            None if isinstance(found, Normal) and shown.available is not offer.available else found
        )

    def plays_scores(self) -> bool:
        return inherits(self, Wrapper, "select") and (
            not inherits(self, Wrapper, "scores") or as_policy(self.inner).plays_scores()
        )

    def update(self, state: Any, feedback: Feedback) -> Any:
        return self.inner.update(state, self.shown(feedback))

    def bounds(self, state: Any, offer: Offer) -> Bounds:
        return self.inner.bounds(state, self.shown(offer))

    def has_bounds(self) -> bool:
        return self.inner.has_bounds() or not inherits(self, Wrapper, "bounds")

    def sample(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        return self.inner.sample(state, self.shown(offer), key)

    def normal_posterior(self, state: Any, offer: Offer) -> Normal | None:
        return normal_of(self.inner, state, self.shown(offer))

    def adopt(self, saved: Any, fresh: Any) -> Any:
        return self.inner.adopt(saved, fresh)

    def on_fixed_arms(self, state: Any, features: Array | None) -> Any:
        return ready_for(features, self.inner, state)

    def wrap_learner(self, wrapper: Callable[[Any], Policy]) -> Any:
        if any(x is self.inner for x in self.held()):
            return self.with_held(lambda x: x.wrap_learner(wrapper))
        if (wrapped := (inner := self.inner).wrap_learner(wrapper)) is inner:
            return self
        check_inherited(self, Wrapper, f"{PASSED_ON} shown", "Put the change in its learner")
        return wrapped

    def note_for(self, state: Any, offer: Offer, arm: Int[Array, ""]) -> Any:
        return self.inner.note_for(state, self.shown(offer), arm)

    def recommend(self, state: Any, offer: Offer) -> Int[Array, ""] | None:
        inner = self.inner
        return inner.recommend(state, self.shown(offer)) if isinstance(inner, Policy) else None

    def should_stop(self, state: Any, offer: Offer) -> Bool[Array, ""]:
        if not isinstance(inner := self.inner, Policy):
            return super().should_stop(state, offer)
        return inner.should_stop(state, self.shown(offer))

    def can_stop(self) -> bool:
        passes_on = isinstance(self.inner, Policy) and self.inner.can_stop()
        return passes_on or not inherits(self, Wrapper, "should_stop")


def as_policy(learner: Learner) -> Policy:
    if not isinstance(learner, Policy):
        raise SettingError(
            f"{type(learner).__name__} learns, but does not choose: put it under a rule, as "
            "ol.Composed(learner, ol.Optimism())"
        )
    return learner
