"""A learner under a rule: given as two parts, or built from a named policy's settings."""

import abc
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from onlinrel_jax.core.checks import check_kind
from onlinrel_jax.core.normal import Formula
from onlinrel_jax.core.overrides import inherits
from onlinrel_jax.core.policy import Bounds, Choice, Chooser, Learner, Offer, Policy, highest_score
from onlinrel_jax.core.probabilities import by_formula
from onlinrel_jax.core.rule import Belief, IndexRule, Rule
from onlinrel_jax.core.wrapper import Wrapper


class Composition(Wrapper):
    by_features_alone: ClassVar[bool] = True

    @abc.abstractmethod
    def ingredients(self) -> tuple[Learner, Rule]: ...

    @property
    def inner(self) -> Learner:
        return self.ingredients()[0]

    def scores(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        rule: Any = self.ingredients()[1]
        return rule.scores(Belief.of(self, state, offer), offer, key)

    def plays_scores(self) -> bool:
        return inherits(self, Composition, "select") and self._has_an_index()

    def select(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
        rule = self.ingredients()[1]
        name = type(rule).__name__
        if self._has_an_index():
            choice = highest_score(name, partial(self.scores, state, offer), offer, key)
        else:
            choice = rule.choose(Belief.of(self, state, offer), offer, key)
            check_kind(f"what {name}.choose returns", choice, Choice)
        return dataclasses.replace(choice, note=self.note_for(state, offer, choice.arm))

    def arm_probabilities(self, state: Any, offer: Offer) -> Formula:
        return by_formula(self.ingredients()[1], Belief.of(self, state, offer), offer)

    def _has_an_index(self) -> bool:
        return inherits(self.ingredients()[1], IndexRule, "choose")


class Composed(Composition):
    """A learner under a rule. Any policy that has `bounds` can serve as the learner.

    On a table the learner gets a copy for each arm, and the rule still sees all arms at once.

    Example:
        >>> import onlinrel_jax as ol
        >>> class RandUCB(ol.IndexRule):
        ...     spread: float = 1.0
        ...
        ...     def scores(self, belief, offer, key):
        ...         return belief.estimate + self.spread * abs(ol.random.normal(key)) * belief.width
        >>> ol.Agent(ol.Composed(ol.Ridge(), RandUCB()), 2, 2, 10).select([(1, 0), (0, 2)])
        1
    """

    learner: Learner
    rule: Rule  # type: ignore[assignment]

    def __check_init__(self) -> None:
        check_kind("learner", self.learner, Learner)
        check_kind("rule", self.rule, Rule)

    def ingredients(self) -> tuple[Learner, Rule]:
        return self.learner, self.rule


class Recipe(Composition):
    """A named policy, whose `ingredients` are built from its settings."""

    by_features_alone: ClassVar[bool] = True

    def __check_init__(self) -> None:
        self.ingredients()  # They check the settings.

    def radius(self, state: Any, round: Int[Array, ""]) -> ArrayLike:
        """What the learner's widths are multiplied by, before the rule or anyone else sees them."""
        return 1.0

    def bounds(self, state: Any, offer: Offer) -> Bounds:
        estimate, width = super().bounds(state, offer)
        return Bounds(estimate, width * self.radius(state, offer.round))

    def rule(self) -> Chooser | None:
        rule = self.ingredients()[1]
        return None if rule.takes_arms_apart else rule.choose

    def on_fixed_arms(self, state: Any, features: Array | None) -> Any:
        pays = self.ingredients()[1].reads_widths
        return super().on_fixed_arms(state, features) if pays else state

    def wrap_learner(self, wrapper: Callable[[Any], Policy]) -> Any:
        learner = self.inner
        return self if learner.wrap_learner(wrapper) is learner else wrapper(self)
