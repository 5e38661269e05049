"""Rules of exploration, and the policy that puts a learner under one."""

import abc
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from jaxtyping import Array, Float, PRNGKeyArray

from onlinrel_jax.core.checks import check_kind
from onlinrel_jax.core.component import Component
from onlinrel_jax.core.policy import Choice, Learner, Offer, highest_score
from onlinrel_jax.core.wrapper import Wrapper


class Belief(NamedTuple):
    """What a learner believes of the arms on offer.

    Attributes:
        estimate: each arm's estimated mean.
        width: how far off that may be. For `Ridge`, it is sqrt(zᵀV⁻¹z).
        sample: a function from a key to a draw of all arms' means from the posterior.
    """

    estimate: Float[Array, " arms"]
    width: Float[Array, " arms"]
    sample: Callable[[PRNGKeyArray], Float[Array, " arms"]]


class Rule(Component):
    """Chooses an arm from a learner's belief. It has settings, and no state."""

    @abc.abstractmethod
    def choose(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Choice:
        """Choose an available arm."""


class IndexRule(Rule):
    """Plays the available arm with the highest score. Ties break at random."""

    @abc.abstractmethod
    def scores(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        """A score for each arm."""

    def choose(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Choice:
        return highest_score(type(self).__name__, partial(self.scores, belief, offer), offer, key)


class Composed(Wrapper):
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

    @property
    def inner(self) -> Learner:
        return self.learner

    def select(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
        belief = Belief(*self.bounds(state, offer), partial(self.sample, state, offer))
        choice = self.rule.choose(belief, offer, key)
        check_kind(f"what {type(self.rule).__name__}.choose returns", choice, Choice)
        return dataclasses.replace(choice, note=self.note_for(state, offer, choice.arm))

    def wrap_learner(self, wrapper: Any) -> "Composed":
        wrapped = self.learner.wrap_learner(wrapper)
        return self if wrapped is self.learner else dataclasses.replace(self, learner=wrapped)
