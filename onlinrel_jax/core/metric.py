"""The protocol of metrics. Like a policy, a metric is written for one run."""

import abc
import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core.component import Component
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Choice, Offer, Policy, Problem, best_arm


@dataclasses.dataclass(frozen=True)
class Step:
    """One round of one policy, with all that the policy was not shown.

    Attributes:
        round: from 1.
        offer, choice: what the policy saw, and what it chose.
        reward: that of the played arm, even if a delay keeps it from the policy.
        means, rewards: those of all arms. A log has neither.
        instance: the environment's, as it stood when this round was drawn.
        policy: the policy, with its settings.
        state: the policy's state when it chose.
        next_state: its state at the end of the round.
        stops: whether it stops after this round.
        key: a random key that nothing else uses.
        recommended: the arm that the policy would name as the best at the end of the round.
    """

    offer: Offer
    choice: Choice
    reward: Float[Array, ""]
    instance: Any
    policy: Policy
    state: Any
    next_state: Any
    stops: Bool[Array, ""]
    key: PRNGKeyArray
    _truth: tuple[Float[Array, " arms"], Float[Array, " arms"]] | None

    @property
    def round(self) -> Int[Array, ""]:
        return self.offer.round

    @property
    def means(self) -> Float[Array, " arms"]:
        return self._known_truth()[0]

    @property
    def rewards(self) -> Float[Array, " arms"]:
        return self._known_truth()[1]

    @property
    def recommended(self) -> Int[Array, ""]:
        if (own := self.policy.recommend(self.next_state, self.offer)) is not None:
            if jnp.shape(own) or not jnp.issubdtype(jnp.result_type(own), jnp.integer):
                raise SettingError(
                    f"{type(self.policy).__name__}.recommend must return one integer"
                )
            return jnp.asarray(own)
        if not self.policy.has_bounds():
            return self.choice.arm
        estimate, _ = self.policy.bounds(self.next_state, self.offer)
        return best_arm(estimate, self.offer.available, self.key).arm

    def _known_truth(self) -> tuple[Array, Array]:
        if self._truth is None:
            raise SettingError("a metric needs all arms' means or rewards, and a log has neither")
        return self._truth


class Metric(Component):
    """A number to record of each run. Its `state` is a pytree of fixed shape.

    It is updated in every round, and read at the recorded ones. Once a policy has stopped, its
    metrics stay as they are.

    Example:
        >>> import jax.numpy as jnp
        >>> import onlinrel_jax as ol
        >>> class LargestReward(ol.Metric):
        ...     def init(self, problem):
        ...         return -jnp.inf
        ...
        ...     def update(self, largest, step):
        ...         return jnp.maximum(largest, step.reward)
        >>> clicks = ol.LinearBandit(noise="bernoulli", link="logistic")
        >>> result = ol.simulate(ol.LinUCB(), clicks, 50, metrics={"largest": LargestReward()})
        >>> result["largest"].sel(round=50).item()
        1.0
    """

    stored_as: ClassVar[Any] = np.float64  # In the result. None stands for the simulation's dtype.
    may_be_nan: ClassVar[bool] = False  # Whether NaN means "unknown", and is no error.
    outlasts_stopping: ClassVar[bool] = False  # Whether it may be compared once a run has stopped.

    @abc.abstractmethod
    def init(self, problem: Problem) -> Any:
        """The state before round 1."""

    @abc.abstractmethod
    def update(self, state: Any, step: Step) -> Any:
        """The state after one more round."""

    def read(self, state: Any) -> Any:
        """The number to record: by default the state itself."""
        return state


class Compensated(NamedTuple):
    """A total and its error, which are added in float64 on their way into the result."""

    parts: Float[Array, " 2"]  # In one array, which one kernel can write.


class SumMetric(Metric):
    """The sum of a `gain` over the rounds so far, exact even over millions of them in float32."""

    @abc.abstractmethod
    def gain(self, step: Step) -> ArrayLike:
        """What one round adds."""

    def init(self, problem: Problem) -> Compensated:
        return Compensated(jnp.zeros(2))

    def update(self, state: Compensated, step: Step) -> Compensated:
        """Kahan's summation. A plain float32 sum of a million gaps is off by 1%."""
        if jnp.shape(gain := self.gain(step)):
            raise SettingError(f"{type(self).__name__}.gain must return one number")
        before, addend = state.parts[0], gain + state.parts[1]
        total = before + addend
        return Compensated(jnp.where(jnp.arange(2) == 0, total, addend - (total - before)))
