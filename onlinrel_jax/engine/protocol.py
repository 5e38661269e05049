"""Calls a policy or an environment, and holds what it returns to the protocol.

These checks run while a function is traced: before it compiles, and at no cost afterwards.
"""

import dataclasses
from collections import OrderedDict
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from onlinrel_jax.core.batching import computed_once, take
from onlinrel_jax.core.checks import check_kind
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.policy import Choice, Feedback, Offer, Policy, Problem
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.engine import keys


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
    variances = None if drawn.variances is None else jnp.asarray(drawn.variances, float)
    of_arms = {"means": drawn.means, "rewards": drawn.rewards, "available": available}
    for field, x in (of_arms | ({} if variances is None else {"variances": variances})).items():
        if jnp.shape(x) != shape[:1]:
            raise SettingError(
                f"{name}: {field} must have shape [{shape[0]}], not {list(jnp.shape(x))}"
            )
    features, means, rewards = (  # Once for all policies.
        computed_once(jnp.asarray(x, float)) for x in (drawn.features, drawn.means, drawn.rewards)
    )
    return Round(features, means, rewards, jnp.asarray(available, bool), drawn.accepts, variances)


def problem(environment: Environment, instance: Any, dim: int, arms: int, horizon: int) -> Problem:
    def variances() -> Array | None:
        return draw(environment, instance, jnp.int32(1), keys.trial_key()).variances

    noise = environment.noise_scale(instance)
    if noise is None and jax.eval_shape(variances) is not None:
        noise = jnp.sqrt(jnp.max(variances()))  # type: ignore[arg-type]
    norm, is_fixed = environment.theta_norm(instance), environment.fixed_features(instance)
    prior, has_link = environment.prior_scale(), environment.has_link()
    return Problem(dim, arms, horizon, norm, is_fixed is not None, noise, prior, has_link)


def shown_to(policy: Policy, offer: Offer, variances: Array | None) -> Offer:
    """The offer, with these variances if the policy asks for them, and otherwise with none."""
    asks = Need.VARIANCES in policy.problem_needs()
    return dataclasses.replace(offer, variances=variances if asks else None)


def feedback(offer: Offer, arm: Array, reward: Array, note: Any) -> Feedback:
    variance = None if offer.variances is None else take(offer.variances, arm)
    return Feedback(take(offer.features, arm), arm, reward, offer.round, note, variance)


def react(environment: Environment, instance: Any, drawn: Round, choice: Choice) -> Any:
    demand = f"{type(environment).__name__}.react must return an instance"
    return alike(environment.react(instance, drawn, choice), instance, demand)


def init(policy: Policy, problem: Problem, key: PRNGKeyArray) -> Any:
    return strongly_typed(freeze(policy.init(problem, key)))


def strongly_typed(tree: Any) -> Any:
    """A weakly typed leaf would turn strong in round 1, and cost a second compilation."""
    return jax.tree.map(lambda x: jnp.asarray(x, jax.typeof(x).dtype), tree)


def select(policy: Policy, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
    choice = policy.select(thaw(state), offer, key)
    name = f"{type(policy).__name__}.select"
    check_kind(f"what {name} returns", choice, Choice)
    arm = jax.typeof(choice.arm)
    if arm.shape or not jnp.issubdtype(arm.dtype, jnp.integer):
        raise SettingError(f"{name}: the arm must be one integer, not {arm.str_short()}")
    if choice.probabilities is not None:
        if jnp.shape(choice.probabilities) != offer.available.shape:
            raise SettingError(f"{name}: probabilities must hold one number for each arm")
        if choice.probability is None:
            choice = dataclasses.replace(choice, probability=take(choice.probabilities, choice.arm))
    if choice.state is None:
        return choice
    return dataclasses.replace(
        choice, state=alike(freeze(choice.state), state, f"{name} must return a state")
    )


def update(policy: Policy, state: Any, feedback: Feedback) -> Any:
    updated = freeze(policy.update(thaw(state), feedback))
    return alike(updated, state, f"{type(policy).__name__}.update must return a state")


def alike(new: Any, old: Any, demand: str) -> Any:
    """`new`, which must have the shapes and dtypes of `old`."""
    before, after = (jax.tree.map(lambda x: jax.typeof(x).str_short(), s) for s in (old, new))
    if str(before).replace("~", "") != str(after).replace("~", ""):
        raise SettingError(
            f"{demand} with the shapes and dtypes that init gave, {before}, not {after}".replace(
                "\n", ""
            )
        )
    return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), new, old)


def stops(policy: Policy, state: Any, offer: Offer) -> Bool[Array, ""]:
    flag = jnp.asarray(policy.can_stop() and policy.should_stop(thaw(state), offer))
    if flag.shape or flag.dtype != bool:
        raise SettingError(f"{type(policy).__name__}.should_stop must return one true or false")
    return flag


def faults(policy: Policy, state: Any) -> dict[str, Bool[Array, ""]]:
    return policy.faults(thaw(state))


def symptoms(policy: Policy, earlier: Any, last: Any, offer: Offer) -> list[Any]:
    """Whether each of the policy's warnings applies."""
    return [applies(thaw(earlier), thaw(last), offer) for applies in policy.warnings().values()]


def new_nans(before: Any, after: Any, message: str) -> dict[str, Bool[Array, ""]]:
    """A flag for each leaf, under the message with the leaf's path."""
    leaves = zip(jax.tree.leaves(before), jax.tree.leaves_with_path(after), strict=True)
    return OrderedDict(
        (
            f"{message}{jax.tree_util.keystr(path)}: look for 0/0, inf − inf, "
            "or the log or root of a negative number",
            (jnp.isnan(new) & ~jnp.isnan(old)).any(),
        )
        for old, (path, new) in leaves
        if jnp.issubdtype(new.dtype, jnp.inexact)
    )
