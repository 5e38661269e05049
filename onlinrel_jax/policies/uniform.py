"""Play at random."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from onlinrel_jax.core.policy import Choice, Feedback, Offer, Policy, Problem, best_arm


class Uniform(Policy):
    """Plays each available arm with the same probability, and learns nothing."""

    by_features_alone = True

    def wrap_learner(self, wrapper: Any) -> "Uniform":
        return self

    def init(self, problem: Problem, key: PRNGKeyArray) -> None:
        return None

    def select(self, state: None, offer: Offer, key: PRNGKeyArray) -> Choice:
        return best_arm(jnp.zeros(offer.available.shape), offer.available, key, random_scores=False)

    def update(self, state: None, feedback: Feedback) -> None:
        return None
