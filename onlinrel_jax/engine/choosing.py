"""A policy's choice, and all that can be wrong with it."""

import dataclasses
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import PRNGKeyArray

from onlinrel_jax.core.batching import any_run
from onlinrel_jax.core.parts import Faults, joined
from onlinrel_jax.core.policy import Choice, Offer, Policy
from onlinrel_jax.engine import keys, protocol
from onlinrel_jax.engine.watching import watched

_CAUSES = (
    "look in its state and scores for 0/0, 0 × inf, inf − inf, or the log or root of a negative "
    "number. Is a width or a schedule negative, or is a feature, a reward or a setting too large "
    "for the dtype?"
)
_NAN_REPORTED, _NAN_SEEN = f"its scores hold NaN: {_CAUSES}", f"its scores hold NaN, so {_CAUSES}"
_OVERFLOW = (
    "a product of integers, such as round**2, has overflowed: make one a float first, as in "
    "offer.round.astype(float)"
)


def select(policy: Policy, state: Any, offer: Offer, key: PRNGKeyArray) -> tuple[Choice, Faults]:
    reports = []

    def choose() -> Choice:
        choice = protocol.select(policy, state, offer, key)
        reports.append(choice.saw_nan is not False)  # As `best_arm` does, which knows the mask.
        return choice

    choice, seen = watched(choose, minds_nan=lambda: not all(reports))
    nans = [jnp.isnan(x).any() for x in jax.tree.leaves(choice.arm) if x.dtype.kind == "f"]
    saw_nan = reduce(
        jnp.logical_or, nans, jnp.asarray(choice.saw_nan if all(reports) else seen.nan)
    )
    flags = {_OVERFLOW: seen.overflow, _NAN_REPORTED if all(reports) else _NAN_SEEN: saw_nan}
    of_state = {} if choice.state is None else protocol.faults(policy, choice.state)
    return dataclasses.replace(choice, saw_nan=saw_nan), joined(flags, of_state)  # type: ignore[arg-type]


def state_faults(
    policy: Policy, before: Any, after: Any, offer: Offer, of_select: Faults
) -> Faults:
    """Where an update has made a NaN that would decide a choice, if the policy would not say."""
    new = (
        protocol.new_nans(before, after, "its update put NaN into state")
        if _NAN_SEEN in of_select
        else {}
    )
    if not new:
        return {}
    later = dataclasses.replace(offer, round=offer.round + 1)
    matters = lax.cond(
        any_run(jnp.array(list(new.values())).any()),
        lambda: jnp.bool(select(policy, after, later, keys.trial_key())[0].saw_nan),
        lambda: jnp.bool(False),
    )
    return joined({message: flag & matters for message, flag in new.items()})
