"""A policy's choice, and all that can be wrong with it. Users' code is looked at more closely."""

import dataclasses
from collections import OrderedDict
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn, jaxprs_in_params
from jaxtyping import Array, Bool, PRNGKeyArray

from onlinrel_jax.core.batching import any_run, take
from onlinrel_jax.core.component import is_ours
from onlinrel_jax.core.policy import Choice, IndexPolicy, Offer
from onlinrel_jax.engine import keys, protocol
from onlinrel_jax.engine.jaxprs import Marks, equations, marks_on, spread
from onlinrel_jax.engine.packing import Packed
from onlinrel_jax.engine.watching import watched

Faults = dict[str, Bool[Array, ""]]
_PASS_ON = {"select_n", "convert_element_type", "jit", "cond"}


def select(packed: Packed, state: Any, offer: Offer, key: PRNGKeyArray) -> tuple[Choice, Faults]:
    """JAX would clamp an arm out of range, and say nothing."""
    faults = OrderedDict()  # JAX would sort a plain dict, and the first message that applies wins.
    if packed.is_users:
        choice, faults[_OVERFLOW] = _watched_select(packed, state, offer, key)
        choice = _without_false_probability(choice, packed, state, offer, key)
    else:
        choice = protocol.select(packed.unpack(), state, offer, key)
    hint = _NAN_IN_USERS_CODE if packed.is_users else _NAN_IN_OURS
    faults[f"its scores hold NaN: {hint}"] = jnp.asarray(choice.saw_nan)
    last, offered = len(offer.available) - 1, take(offer.available, choice.arm)
    faults[f"it chose an arm that is unavailable, or outside 0 to {last}"] = ~offered
    return choice, faults


def state_faults(packed: Packed, before: Any, after: Any, offer: Offer) -> Faults:
    """Where an update has made a NaN that would decide the next choice."""
    kind = type(packed.unpack())
    if is_ours(kind) or kind.select is IndexPolicy.select:  # Its scores will show it, at no cost.
        return {}
    if not (packed.is_users and (new := protocol.new_nans(before, after, _NAN_IN_STATE))):
        return {}
    later, key = dataclasses.replace(offer, round=offer.round + 1), keys.trial_key()
    matters = lax.cond(
        any_run(jnp.array(list(new.values())).any()),
        lambda: jnp.bool(_watched_select(packed, after, later, key)[0].saw_nan),
        lambda: jnp.bool(False),
    )
    return OrderedDict((message, flag & matters) for message, flag in new.items())


_NAN_IN_STATE = "its update put NaN into state"
_NAN_IN_OURS = "the features, the rewards or a setting may be too large for the dtype"
_NAN_IN_USERS_CODE = (
    "look in your state and scores for 0/0, 0 × inf, inf − inf, or the log or root of a negative "
    "number; or is a width or a schedule negative?"
)
_OVERFLOW = (
    "a product of integers, such as round**2, has overflowed: make one a float first, as in "
    "offer.round.astype(float)"
)


def _watched_select(
    packed: Packed, state: Any, offer: Offer, key: PRNGKeyArray
) -> tuple[Choice, Array]:
    reports_nan = []

    def choose() -> Choice:
        choice = protocol.select(packed.unpack(), state, offer, key)
        reports_nan.append(choice.saw_nan is not False)  # As `best_arm` does, which knows the mask.
        return choice

    choice, seen = watched(choose)
    saw_nan = choice.saw_nan if all(reports_nan) else seen.nan
    return dataclasses.replace(choice, saw_nan=saw_nan), jnp.asarray(seen.overflow)


def _without_false_probability(
    choice: Choice, packed: Packed, state: Any, offer: Offer, key: PRNGKeyArray
) -> Choice:
    """`best_arm` gives an arm's share of a tie. That is its probability only if the scores are
    not random, and no coin decides whether that choice or another is made.
    """
    if choice.probability is None:
        return choice
    policy = packed.unpack()
    program = jax.make_jaxpr(lambda key: protocol.select(policy, state, offer, key).probability)
    (marks,) = spread(program(key).jaxpr, marks_on((key, "key")), _through, opaque="share_of_tie")
    is_false = "of random scores" in marks or {"share", "key"} <= marks
    return dataclasses.replace(choice, probability=jnp.full((), jnp.nan)) if is_false else choice


def _through(equation: JaxprEqn, marks: Marks) -> Marks:
    """A "share" is one that the user has done no arithmetic on."""
    if equation.params.get("name") == "share_of_tie":
        return marks | {"of random scores" if "key" in marks else "share"}
    if equation.primitive.name in _PASS_ON:
        return marks
    inner = (x for own in jaxprs_in_params(equation.params) for x in equations(own))
    hides_one = "key" in marks and any(x.params.get("name") == "share_of_tie" for x in inner)
    return marks | {"of random scores"} if hides_one else marks - {"share"}
