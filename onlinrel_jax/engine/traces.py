"""What can be recorded of single rounds. Only what is asked for is computed."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import JaxprEqn, jaxprs_in_params
from jaxtyping import Array, Float, PRNGKeyArray

from onlinrel_jax.core.batching import take
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.log_error import LOG_COORDINATES
from onlinrel_jax.core.policy import Choice, Offer, Policy
from onlinrel_jax.core.result import DIMS, LOG_ERROR, METRICS
from onlinrel_jax.core.state import thaw
from onlinrel_jax.engine import protocol
from onlinrel_jax.engine.jaxprs import Marks, equations, marks_on, spread
from onlinrel_jax.engine.replay import SUMS

SUMMED = "misses"  # Every other trace holds its latest value.
_OF_CHOICE = ("arm", "probability")
_OF_BOUNDS = ("estimate", "width", "covered", "misses")
_OF_RESULTS = (*SUMS, LOG_ERROR, *LOG_COORDINATES, "unit")


def traces_of(policies: Iterable[Policy], knows_means: bool) -> list[str]:
    """The names that at least one of these policies has."""
    names = [*_OF_CHOICE]
    of_bounds = _OF_BOUNDS if knows_means else _OF_BOUNDS[:2]
    for policy in policies:
        if taken := set(policy.traces()) & {*DIMS, *METRICS, *_OF_CHOICE, *_OF_BOUNDS}:
            raise SettingError(f"{type(policy).__name__}.traces cannot use the name {min(taken)!r}")
        names += [*(of_bounds if policy.has_bounds() else ()), *policy.traces()]
    return list(dict.fromkeys(names))


def check_name(name: str) -> None:
    """Of a trace that is to be recorded, and so to be a variable of the result."""
    if name in _OF_RESULTS or "/" in name or not name.strip():
        raise SettingError(f"a trace cannot be recorded under the name {name!r}: rename it")


def select(
    names: Sequence[str], policy: Policy, state: Any, offer: Offer, key: PRNGKeyArray
) -> Choice:
    """A choice. Its probability is unknown if that comes from a tie among random scores."""
    choice = protocol.select(policy, state, offer, key)
    if "probability" not in names or choice.probability is None:
        return choice

    def through(equation: JaxprEqn, marks: Marks) -> Marks:
        inner = (x for own in jaxprs_in_params(equation.params) for x in equations(own))
        within = () if equation.primitive.name == "jit" else inner  # `spread` looks into a jit.
        shares = any(x.params.get("name") == "share_of_tie" for x in (equation, *within))
        return marks | {"unknown"} if shares and marks else marks

    program = jax.make_jaxpr(lambda key: protocol.select(policy, state, offer, key).probability)
    (marks,) = spread(program(key).jaxpr, marks_on((key, "key")), through)
    return dataclasses.replace(choice, probability=None) if "unknown" in marks else choice


def observe(
    names: Sequence[str],
    policy: Policy,
    state: Any,
    offer: Offer,
    choice: Choice,
    means: Float[Array, " arms"],
) -> dict[str, Array]:
    """One round's values, from the state that made the choice. NaN where a policy has none."""
    own, state = policy.traces(), thaw(state)
    values = {name: own[name](state, offer, choice) for name in names if name in own}
    if policy.has_bounds() and set(names) & set(_OF_BOUNDS):
        estimate, width = policy.bounds(state, offer)
        covered = (~offer.available | (jnp.abs(estimate - means) <= width)).all()
        values |= {"estimate": take(estimate, choice.arm), "width": take(width, choice.arm)}
        values |= {"covered": covered, "misses": ~covered}
    for name, value in values.items():
        if jnp.shape(value):
            raise SettingError(f"{type(policy).__name__}'s trace {name!r} must be one number")
    values["arm"] = choice.arm
    if choice.probability is not None:
        values["probability"] = choice.probability
    return {name: jnp.asarray(values.get(name, jnp.nan), dtype_of(name)) for name in names}


def dtype_of(name: str) -> Any:
    return jnp.int32 if name == "arm" else float


def blank(name: str) -> Any:
    """The value in a round that was never played."""
    return -1 if name == "arm" else jnp.nan
