"""Rules of exploration: how an arm is chosen from what a learner believes."""

import abc
from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

from jaxtyping import Array, Float, PRNGKeyArray

from onlinrel_jax.core.component import Component
from onlinrel_jax.core.normal import Formula, Normal, normal_of
from onlinrel_jax.core.policy import Choice, Learner, Offer, highest_score


class Belief(NamedTuple):
    """What a learner believes of the arms on offer.

    Attributes:
        estimate: each arm's estimated mean.
        width: how far off that may be. For `Ridge`, it is sqrt(zᵀV⁻¹z).
        sample: a function from a key to a draw of all arms' means from the posterior.
        normal: a function that gives the distribution of that draw if it is normal, and else None.
    """

    estimate: Float[Array, " arms"]
    width: Float[Array, " arms"]
    sample: Callable[[PRNGKeyArray], Float[Array, " arms"]]
    normal: Callable[[], Normal | None] = lambda: None

    @classmethod
    def of(cls, learner: Learner, state: object, offer: Offer) -> "Belief":
        sample = partial(learner.sample, state, offer)
        return cls(*learner.bounds(state, offer), sample, partial(normal_of, learner, state, offer))


class Rule(Component):
    """Chooses from a learner's belief. It has settings, and no state.

    A rule that knows the arms' probabilities gives them in its `Choice`, or in `arm_probabilities`.
    """

    reads_widths: ClassVar[bool] = True
    takes_arms_apart: ClassVar[bool] = False  # Whether a rule for each arm would do the same.

    @abc.abstractmethod
    def choose(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Choice:
        """Choose an available arm."""

    def arm_probabilities(self, belief: Belief, offer: Offer, /) -> Formula:
        """As `Policy.arm_probabilities`, for `choose`."""
        return None


class IndexRule(Rule):
    """Plays the available arm with the highest score. Ties break at random."""

    @abc.abstractmethod
    def scores(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        """A score for each arm."""

    def choose(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Choice:
        return highest_score(type(self).__name__, partial(self.scores, belief, offer), offer, key)
