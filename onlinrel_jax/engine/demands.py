"""Faults of a round that no policy can see for itself, such as an unmet need."""

from typing import Any

import jax.numpy as jnp

from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.parts import Faults, name_of, needs_of
from onlinrel_jax.core.policy import Offer, Policy
from onlinrel_jax.engine.sources import Run, Source, Turn

OUT_OF_RANGE = (
    "the features are so small or so large that their squares are lost in this dtype: rescale "
    "them, or use dtype float64"
)
_NOT_FINITE = "the environment offered no arm, or a mean, reward or gap that is not finite"


def of_round(source: Source, run: Run, turn: Turn) -> Faults:
    """With those of the choice in their place, since the first that applies is the one shown."""
    environment, outcome = source.environment, turn.outcome
    is_finite, is_legal = jnp.isfinite(outcome.gap + outcome.reward), jnp.asarray(outcome.legal)
    faults = environment.faults(turn.drawn) | {OUT_OF_RANGE: run.out_of_range}
    if environment.responds():  # A faulty choice may be why its answer is not finite.
        illegal = f"{type(environment).__name__}.respond says that its choice is not legal"
        return faults | turn.faults | {illegal: ~is_legal, _NOT_FINITE: ~is_finite}
    faults |= {_NOT_FINITE: ~is_finite} | turn.faults
    return faults | {illegal_arm(turn.offer): ~is_legal}


def illegal_arm(offer: Offer) -> str:
    return f"it chose an arm that is unavailable, or outside 0 to {len(offer.available) - 1}"


def unmet_needs(policy: Policy, source: Source, run: Run, offer: Offer) -> Faults:
    """An environment need not know what it lacks, so each round is looked at."""
    needs, name, faults = needs_of(policy), name_of(policy), {}
    if Need.ALL_ARMS in needs:
        faults[Need.ALL_ARMS.message(name)] = ~offer.available.all()
    if Need.FIXED_ARMS in needs and source.environment.fixed_features(run.instance) is None:
        first = source.draw(run, jnp.int32(1)).drawn.features
        moved = jnp.abs(offer.features - first) > 1e-5 * jnp.abs(first).max(0)
        faults[Need.FIXED_ARMS.message(name)] = moved.any()
    return faults


def is_out_of_range(features: Any, dtype: Any) -> Any:
    largest, limit = abs(features).max(), float(jnp.finfo(dtype).max) ** 0.4
    return (largest > limit) | ((largest > 0) & (largest < 1 / limit))
