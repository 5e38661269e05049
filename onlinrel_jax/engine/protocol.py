"""Calls a policy or an environment, and holds what it returns to the protocol.

These checks run while a function is traced: before it compiles, and at no cost afterwards.
"""

import contextlib
import dataclasses
from collections import OrderedDict
from collections.abc import Iterator
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from onlinrel_jax.core.batching import computed_once, take
from onlinrel_jax.core.checks import check_kind
from onlinrel_jax.core.component import changed
from onlinrel_jax.core.environment import Environment, Outcome, Round
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.parts import Faults, faults_of, name_of, needs_of, warnings_of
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
    fields = {"features": drawn.features, "available": available}
    fields |= {
        k: x for k in ("means", "rewards", "variances") if (x := getattr(drawn, k)) is not None
    }
    for field, x in fields.items():
        if field != "features" and jnp.shape(x) != shape[:1]:
            raise SettingError(
                f"{name}: {field} must have shape [{shape[0]}], not {list(jnp.shape(x))}"
            )
        fields[field] = jnp.asarray(x, bool if field == "available" else float)
    for field in sorted(fields.keys() & {"features", "means", "rewards"}):  # Once for all policies.
        fields[field] = computed_once(fields[field])
    return strongly_typed(changed(drawn, **fields))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Sizes:
    """What all rounds of an environment have in common."""

    arms: int
    dim: int
    has_variances: bool

    @classmethod
    def of(cls, drawn: Round) -> "Sizes":
        return cls(drawn.features.shape[0], drawn.features.shape[1], drawn.variances is not None)


def problem(
    environment: Environment, instance: Any, horizon: int, sizes: Sizes | None = None
) -> Problem:
    """Known `sizes` save it the tracing of a draw."""

    def first() -> Round:
        return draw(environment, instance, jnp.int32(1), keys.trial_key())

    sizes, noise = sizes or Sizes.of(jax.eval_shape(first)), environment.noise_scale(instance)
    if noise is None and sizes.has_variances:
        noise = jnp.sqrt(jnp.max(first().variances))  # type: ignore[arg-type]
    norm, is_fixed = environment.theta_norm(instance), environment.fixed_features(instance)
    arms, dim, prior = sizes.arms, sizes.dim, environment.prior_scale()
    return Problem(
        dim, arms, horizon, norm, is_fixed is not None, noise, prior, environment.has_link()
    )


def shown_to(policy: Policy, offer: Offer) -> Offer:
    """The offer, with its variances only if the policy asks for them."""
    if Need.VARIANCES not in needs_of(policy):
        return dataclasses.replace(offer, variances=None)
    if offer.variances is None:
        raise SettingError(f"{Need.VARIANCES.message(name_of(policy))}, and is told none")
    return offer


class Unanswered(SettingError):
    """An environment's `respond` has failed on a choice. Its cause says where."""


def respond(environment: Environment, instance: Any, drawn: Round, choice: Choice) -> Outcome:
    """Its `done` is None if it never can be, which spares every round the test."""
    name = f"{type(environment).__name__}.respond"
    try:
        outcome = environment.respond(instance, drawn, choice, keys.response_key(drawn.key))
    except (TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
        kinds = jax.tree.map(lambda x: jax.typeof(x).str_short(), choice.arm)
        cause = f"{name} fails on its choice of {kinds}" if environment.responds() else error
        raise Unanswered(cause) from error
    check_kind(f"what {name} returns", outcome, Outcome)
    for field in ("reward", "gap", "legal", "done"):
        if (value := getattr(outcome, field)) is None or jnp.shape(value):
            raise SettingError(f"{name}: {field} must be one number, and sum up the whole choice")
    return Outcome(
        jnp.asarray(outcome.reward, float),
        jnp.asarray(outcome.gap, float),
        strongly_typed(outcome.observed),
        jnp.asarray(outcome.legal, bool),
        None if outcome.done is False else jnp.asarray(outcome.done, bool),  # type: ignore[arg-type]
    )


@contextlib.contextmanager
def choosing_for(policy: Policy) -> Iterator[None]:
    try:
        yield
    except Unanswered as error:
        raise Unanswered(f"{name_of(policy)} cannot play this game: {error}") from error.__cause__


def feedback(turn: Any) -> Feedback:
    offer, choice, outcome = turn.offer, turn.choice, turn.outcome

    def of_played(rows: Array | None) -> Any:
        if rows is None or any(x.dtype.kind not in "iu" for x in jax.tree.leaves(choice.arm)):
            return None
        return jax.tree.map(partial(_rows_at, rows), choice.arm)

    features, variance = of_played(offer.features), of_played(offer.variances)
    told = choice.note, variance, outcome.observed, offer.context
    return Feedback(features, choice.arm, outcome.reward, offer.round, *told)


def _rows_at(rows: Array, arms: Array) -> Array:
    return jax.vmap(partial(_rows_at, rows))(arms) if arms.ndim else take(rows, arms)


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
    name = f"{name_of(policy)}.select"
    check_kind(f"what {name} returns", choice, Choice)
    if not jax.tree.leaves(choice.arm) or not all(
        map(eqx.is_array_like, jax.tree.leaves(choice.arm))
    ):
        raise SettingError(f"{name}: the arm must be a number, an array, or a pytree of them")
    choice = dataclasses.replace(choice.without_stale(), arm=jax.tree.map(_as_chosen, choice.arm))
    if choice.probabilities is not None:
        if jnp.shape(choice.probabilities) != offer.available.shape:
            raise SettingError(f"{name}: probabilities must hold one number for each arm")
        if choice.probability is None and jnp.shape(choice.arm) == ():
            choice = dataclasses.replace(choice, probability=take(choice.probabilities, choice.arm))
    if choice.state is None:
        return choice
    return dataclasses.replace(
        choice, state=alike(freeze(choice.state), state, f"{name} must return a state")
    )


def _as_chosen(leaf: Any) -> Array:
    array = jnp.asarray(leaf)
    if array.dtype.kind in "iu" and array.itemsize == 8:  # What is out of range must stay so.
        array = (
            array.clip(max=2**31 - 1)
            if array.dtype.kind == "u"
            else array.clip(-(2**31), 2**31 - 1)
        )
    return jnp.asarray(array, {"i": jnp.int32, "u": jnp.int32, "f": float}.get(array.dtype.kind))


def update(policy: Policy, state: Any, feedback: Feedback) -> Any:
    updated = freeze(policy.update(thaw(state), feedback))
    return alike(updated, state, f"{name_of(policy)}.update must return a state")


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
        raise SettingError(f"{name_of(policy)}.should_stop must return one true or false")
    return flag


def faults(policy: Policy, state: Any) -> Faults:
    return faults_of(policy, thaw(state))


def symptoms(policy: Policy, earlier: Any, last: Any, offer: Offer) -> list[Any]:
    """Whether each of the policy's warnings applies."""
    return [applies(thaw(earlier), thaw(last), offer) for applies in warnings_of(policy).values()]


def new_nans(before: Any, after: Any, message: str) -> Faults:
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
