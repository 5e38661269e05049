"""Every arm's probability in a choice: from a formula if there is one, and else from draws.

The draws are some more choices, and the real one. All are alike, so given their shares the real
one is any of them with equal chance. The arm is therefore drawn from exactly those shares, and
asking for them changes no run.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import repeat, take, when
from onlinrel_jax.core.normal import Formula, Normal
from onlinrel_jax.core.overrides import still_holds
from onlinrel_jax.core.policy import Choice, Offer, Policy, best_arm, one_arm

SAMPLES = 100


def by_formula(chooser: Any, *arguments: Any) -> Formula:
    """A policy's or a rule's `arm_probabilities`, unless a subclass chooses in another way."""
    holds = still_holds(chooser, "arm_probabilities", "select scores choose")
    return chooser.arm_probabilities(*arguments) if holds else None


def known(policy: Policy, state: Any, offer: Offer, choice: Choice) -> Float[Array, " arms"] | None:
    if (stated := choice.without_stale().probabilities) is not None:
        return jnp.asarray(stated, float)
    exact = by_formula(policy, state, offer)
    if isinstance(exact, Normal):
        exact = exact.chances_of_two(offer.available) if len(offer.available) == 2 else None
    if exact is None:
        return None
    # Scores that are computed twice may round apart at the edge of a tie.
    return jnp.where(take(exact, choice.arm) == 0, only(choice.arm, offer), exact)


def probabilities_of(
    policy: Policy,
    state: Any,
    offer: Offer,
    choice: Choice,
    key: PRNGKeyArray,
    samples: int = SAMPLES,
) -> Float[Array, " arms"]:
    """Of a `choice` that was made with another key."""
    first = only(one_arm(choice, "its probability"), offer)
    if (exact := known(policy, state, offer, choice)) is not None:
        return exact

    def of_select(key: PRNGKeyArray, _: PRNGKeyArray) -> Array:
        return only(policy.select(state, offer, key).arm, offer)

    def of_scores(key: PRNGKeyArray, tie_key: PRNGKeyArray) -> Array:
        scores = policy.scores(state, offer, key)  # type: ignore[attr-defined]
        return only(best_arm(scores, offer.available, tie_key).arm, offer)

    def drawn() -> Array:
        draw = of_scores if policy.plays_scores() else of_select
        return summed_draws(draw, first, key, samples - 1)

    if not isinstance(normal := by_formula(policy, state, offer), Normal):
        return drawn() / samples
    wins = first + normal.wins(offer.available, key, samples - 1)
    wins = when(normal.has_twins(offer.available), drawn, wins)  # Their ties need lots.
    return wins / wins.sum()


def summed_draws(
    draw: Callable[[PRNGKeyArray, PRNGKeyArray], Any], start: Any, key: PRNGKeyArray, count: int
) -> Any:
    """`start`, plus that many draws, each of which is given two keys."""
    key = random.fold_in(key, 0)

    def add(index: Array, sums: Any) -> Any:
        keys = (random.after(key, 2 * index + own) for own in (0, 1))
        return jax.tree.map(jnp.add, sums, draw(*keys))

    return repeat(count, add, start)


def only(arm: Any, offer: Offer) -> Float[Array, " arms"]:
    return (jnp.arange(len(offer.available)) == arm).astype(float)
