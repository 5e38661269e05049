"""Faults of a round that no policy can see for itself: an unmet need, or features out of range."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from onlinrel_jax.core.batching import shortcut
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.policy import Offer, Policy
from onlinrel_jax.engine.packing import Packed
from onlinrel_jax.engine.sources import World

OUT_OF_RANGE = (
    "the features are so small or so large that their squares are lost in this dtype: rescale "
    "them, or use dtype float64"
)


def unmet_needs(policy: Policy, world: World, offer: Offer) -> dict[str, Bool[Array, ""]]:
    """An environment need not know what it lacks, so each round is looked at."""
    needs, environment, faults = policy.problem_needs(), world.environment, {}
    if Need.ALL_ARMS in needs:
        faults[Need.ALL_ARMS.message(policy)] = ~offer.available.all()
    if Need.FIXED_ARMS in needs and environment.fixed_features(world.instance) is None:
        first, *_ = world.draw(jnp.int32(1))
        moved = jnp.abs(offer.features - first.features) > 1e-5 * jnp.abs(first.features).max(0)
        faults[Need.FIXED_ARMS.message(policy)] = moved.any()
    return faults


def range_faults(environment: Packed, offer: Offer) -> dict[str, Bool[Array, ""]]:
    """Of round 1, where the features can be the user's own."""
    if not (environment.is_users or any(jnp.size(x) > 1 for x in environment.arrays)):
        return {}
    is_first, z = offer.round == 1, offer.features
    flag = shortcut(is_first, lambda: is_out_of_range(z, z.dtype), lambda: jnp.bool(False))
    return {OUT_OF_RANGE: is_first & flag}


def is_out_of_range(features: Any, dtype: Any) -> Any:
    largest, limit = abs(features).max(), float(jnp.finfo(dtype).max) ** 0.4
    return (largest > limit) | ((largest > 0) & (largest < 1 / limit))
