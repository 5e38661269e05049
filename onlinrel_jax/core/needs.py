"""What some policies need of a problem. One that is known to lack it is refused before play."""

import enum
from typing import Any

import jax


class Need(enum.Enum):
    """Something that a policy needs of its environment. See `Learner.problem_needs`.

    Attributes:
        FIXED_ARMS: the same features in every round.
        ALL_ARMS: every arm on offer in every round.
        UNIT_REWARDS: rewards between 0 and 1.
        VARIANCES: the variance of each arm's noise, which is then in `Offer` and `Feedback`.
        LINEAR: rewards that are θ·z plus noise, for one θ.
    """

    FIXED_ARMS = "the same arms in every round, as with fixed_arms=True"
    ALL_ARMS = "every arm on offer in every round"
    UNIT_REWARDS = "rewards between 0 and 1, such as those of noise 'bernoulli'"
    VARIANCES = "the variance of each arm's noise"
    LINEAR = (
        "rewards that are θ·z plus noise, for one θ, or its δ does not hold. To play all the same, "
        "give it a noise_scale or a width_scale of your own"
    )

    def message(self, owner: object) -> str:
        """`owner` is what has the need, or its name."""
        return f"{owner if isinstance(owner, str) else type(owner).__name__} needs {self.value}"


def flagged(needs: dict[Need, Any]) -> set[Need]:
    return {need for need, flag in needs.items() if is_surely(flag)}


def is_surely(flag: Any) -> bool:
    """Of a traced setting nothing is sure."""
    return not isinstance(flag, jax.core.Tracer) and bool(flag)
