"""All that a policy has seen, for those whose fit cannot be summed up in a d × d matrix."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from onlinrel_jax.core.batching import put, take
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.policy import Feedback, Problem

MOST_NUMBERS = 10**7  # In the history of one run.


class Tally(NamedTuple):
    """A row for each of some fixed arms. A row that was never played holds zeros."""

    features: Float[Array, "rows dim"]
    counts: Float[Array, " rows"]
    sums: Float[Array, " rows"]  # Of the rewards.
    broken: Bool[Array, ""]

    @classmethod
    def empty(cls, rows: int, dim: int) -> "Tally":
        return cls(jnp.zeros((rows, dim)), jnp.zeros(rows), jnp.zeros(rows), jnp.bool(False))

    def add(self, feedback: Feedback) -> "Tally":
        z, arm = feedback.features, feedback.arm
        played = jnp.arange(len(self.counts)) == arm
        moved = (take(self.counts, arm) > 0) & (take(self.features, arm) != z).any()
        sums = self.sums + played * feedback.reward
        return Tally(put(self.features, arm, z), self.counts + played, sums, self.broken | moved)

    def faults(self, owner: object) -> dict[str, Bool[Array, ""]]:
        return {Need.FIXED_ARMS.message(owner): self.broken}


class TallyOfRounds(Tally):
    """A row for each round up to the horizon."""

    def add(self, feedback: Feedback) -> "TallyOfRounds":
        row = feedback.round - 1
        taken = (row >= len(self.counts)) | (take(self.counts, row) > 0)
        entry = feedback.features, jnp.ones((), self.counts.dtype), feedback.reward
        features, counts, sums = (
            lax.dynamic_update_index_in_dim(rows, new, row, 0, allow_negative_indices=False)
            for rows, new in zip(self[:3], entry, strict=True)
        )
        return TallyOfRounds(features, counts, sums, self.broken | taken)

    def faults(self, owner: object) -> dict[str, Bool[Array, ""]]:
        name = type(owner).__name__
        return {f"{name} has room for each round once, and for none past the horizon": self.broken}


def tally_for(owner: object, problem: Problem, cure: str) -> Tally:
    """The smaller kind that serves."""
    if problem.fixed_arms:
        return Tally.empty(problem.arms, problem.dim)
    if (numbers := problem.horizon * (problem.dim + 2)) > MOST_NUMBERS:
        raise SettingError(
            f"{type(owner).__name__} keeps every round unless the arms are fixed, and this history "
            f"would hold {numbers:,} numbers a run, where {MOST_NUMBERS:,} is the limit: lower the "
            f"horizon, or {cure}"
        )
    return TallyOfRounds.empty(problem.horizon, problem.dim)
