"""Calls a policy or an environment, and holds what it returns to the protocol.

These checks run while a function is traced: before it compiles, and at no cost afterwards.
"""

from collections import OrderedDict
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from onlinrel_jax.core.batching import take
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Choice, Feedback, Offer, Policy, Problem
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.engine import keys
from onlinrel_jax.engine.packing import Packed


def check_kind(name: str, value: Any, kind: type) -> None:
    if isinstance(value, type) and issubclass(value, kind):
        raise SettingError(f"{name} is a class: write {value.__name__}(), with the brackets")
    if not isinstance(value, kind):
        raise SettingError(f"{name} must be an ol.{kind.__name__}, not {type(value).__name__}")


def instance(environment: Environment, instance_key: PRNGKeyArray, run_key: PRNGKeyArray) -> Any:
    """What `draw` is given in all rounds of one run."""
    drawn = jax.tree.map(jnp.asarray, environment.init(instance_key))
    return jax.tree.map(jnp.asarray, environment.start(drawn, keys.round_keys(run_key, 0)[0]))


def draw(environment: Environment, instance: Any, round: Array, key: PRNGKeyArray) -> Round:
    drawn = environment.draw(instance, round, key)
    name = f"{type(environment).__name__}.draw"
    check_kind(f"what {name} returns", drawn, Round)
    shape = jnp.shape(drawn.features)
    if len(shape) != 2 or 0 in shape:
        raise SettingError(f"{name}: features must have shape [arms, dim], not {list(shape)}")
    available = jnp.ones(shape[0], bool) if drawn.available is None else drawn.available
    for field, x in [("means", drawn.means), ("rewards", drawn.rewards), ("available", available)]:
        if jnp.shape(x) != shape[:1]:
            raise SettingError(
                f"{name}: {field} must have shape [{shape[0]}], not {list(jnp.shape(x))}"
            )
    # The barrier makes XLA draw once for all policies.
    features, means, rewards = (
        jax.lax.optimization_barrier(jnp.asarray(x, float))
        for x in (drawn.features, drawn.means, drawn.rewards)
    )
    return Round(features, means, rewards, jnp.asarray(available, bool), drawn.accepts)


def init(policy: Policy, problem: Problem, key: PRNGKeyArray) -> Any:
    # A weakly typed leaf would turn strong in round 1, and cost a second compilation.
    state = freeze(policy.init(problem, key))
    return jax.tree.map(lambda x: jnp.asarray(x, jax.typeof(x).dtype), state)


def select(policy: Policy, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
    choice = policy.select(thaw(state), offer, key)
    name = f"{type(policy).__name__}.select"
    check_kind(f"what {name} returns", choice, Choice)
    arm = jax.typeof(choice.arm)
    if arm.shape or not jnp.issubdtype(arm.dtype, jnp.integer):
        raise SettingError(f"{name}: the arm must be one integer, not {arm.str_short()}")
    return choice


def update(policy: Policy, state: Any, feedback: Feedback) -> Any:
    updated = freeze(policy.update(thaw(state), feedback))
    before, after = (jax.tree.map(lambda x: jax.typeof(x).str_short(), s) for s in (state, updated))
    if str(before).replace("~", "") != str(after).replace("~", ""):
        raise SettingError(
            f"{type(policy).__name__}.update must return a state with the shapes and dtypes "
            f"that init gave, {before}, not {after}".replace("\n", "")
        )
    return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), updated, state)


def faults(policy: Policy, state: Any) -> dict[str, Bool[Array, ""]]:
    return policy.faults(thaw(state))


def symptoms(policy: Policy, earlier: Any, last: Any, offer: Offer) -> list[Any]:
    """Whether each of the policy's warnings applies."""
    return [applies(thaw(earlier), thaw(last), offer) for applies in policy.warnings().values()]


def state_faults(before: Any, after: Any, hashed: Packed) -> dict[str, Bool[Array, ""]]:
    """Where an update has made a NaN. A built-in policy's scores would show it."""
    if not hashed.code:
        return {}
    leaves = zip(jax.tree.leaves(before), jax.tree.leaves_with_path(after), strict=True)
    return OrderedDict(
        (
            f"its update put NaN into state{jax.tree_util.keystr(path)}: look for 0/0, inf − inf, "
            "or the log or root of a negative number",
            (jnp.isnan(new) & ~jnp.isnan(old)).any(),
        )
        for old, (path, new) in leaves
        if jnp.issubdtype(new.dtype, jnp.inexact)
    )


def choice_faults(choice: Choice, offer: Offer, hashed: Packed) -> dict[str, Bool[Array, ""]]:
    """What can be wrong with a choice. JAX would clamp an arm out of range, and say nothing."""
    arms = len(offer.available)
    faults = OrderedDict()  # JAX would sort a plain dict, and the first message that applies wins.
    hint = (
        "look in your scores or schedule for 0/0, 0 × inf, inf − inf, a negative width, or the "
        "log or root of a negative number"
        if hashed.code
        else "the features, the rewards or a setting may be too large for the dtype"
    )
    faults[f"its scores hold NaN: {hint}"] = jnp.asarray(choice.saw_nan)
    offered = take(offer.available, choice.arm)
    faults[f"it chose an arm that is unavailable, or outside 0 to {arms - 1}"] = ~offered
    return faults
