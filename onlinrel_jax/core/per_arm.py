"""One model for each arm, for problems in which all arms show the same features."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import put, take
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.policy import (
    Bounds,
    Choice,
    Feedback,
    Learner,
    Offer,
    Policy,
    Problem,
    Symptom,
    Trace,
    best_arm,
)
from onlinrel_jax.core.state import freeze, is_key, thaw
from onlinrel_jax.core.wrapper import Wrapper, as_policy


class PerArm(Wrapper):
    """Gives a learner, or a policy's, one copy for each arm, at K times the cost of one.

    Each copy sees only its own arm, and learns only when that is played. It is still told the
    true K and the true round. `simulate` applies this by itself to tables and logs.

    Example:
        >>> import onlinrel_jax as ol
        >>> agent = ol.Agent(ol.PerArm(ol.LinUCB()), dim=1, arms=2, horizon=10)
        >>> agent.observe([[1], [1]], 0, 1.0)
        >>> print(agent.explain([[1], [1]]).estimate)
        [0.5 0. ]
    """

    policy: Learner

    def __check_init__(self) -> None:
        if not isinstance(self.policy, Learner):
            raise SettingError(f"policy must be an ol.Policy, such as LinUCB(), not {self.policy}")

    @property
    def inner(self) -> Learner:
        return self.policy.wrap_learner(Copies)

    def wrap_learner(self, wrapper: Any) -> Policy:
        return self


class CopiesState(NamedTuple):
    models: Any  # The learner's state, with a leading axis for the arms.
    faults: dict[str, Bool[Array, ""]]


class Copies(Policy):
    """A learner, once for each arm."""

    learner: Learner

    def init(self, problem: Problem, key: PRNGKeyArray) -> CopiesState:
        if isinstance(self.learner, Policy):
            cure = "Make it a rule or a wrapper, such as ol.UntilCertain, which see all arms"
            check_not_overridden(self.learner, Policy, ["recommend", "should_stop"], cure)
        keys = random.split(key, problem.arms)
        models = jax.vmap(lambda own: freeze(self.learner.init(problem, own)))(keys)
        return CopiesState(models, self.learner.faults(of_arm(models, 0)))

    def bounds(self, state: CopiesState, offer: Offer) -> Bounds:
        each = _for_each_arm(self.learner.bounds, offer, state.models)
        return Bounds(*(x[:, 0] for x in each))

    def has_bounds(self) -> bool:
        return self.learner.has_bounds()

    def sample(self, state: CopiesState, offer: Offer, key: PRNGKeyArray) -> Array:
        def sample(model: Any, own_key: PRNGKeyArray, alone: Offer) -> Array:
            return self.learner.sample(model, alone, own_key)[0]

        return _for_each_arm(sample, offer, state.models, random.split(key, len(offer.available)))

    def problem_needs(self) -> set[Need]:
        return self.learner.problem_needs()

    def adopt(self, saved: CopiesState, fresh: CopiesState) -> CopiesState:
        each = jax.vmap(lambda *own: freeze(self.learner.adopt(*thaw(own))))
        stacks = freeze((saved.models, fresh.models))
        return fresh._replace(models=each(*stacks)) if jax.tree.leaves(stacks) else fresh

    def select(self, state: CopiesState, offer: Offer, key: PRNGKeyArray) -> Choice:
        policy = as_policy(self.learner)
        if (rule := policy.rule()) is not None:
            cure = "Override rule, which chooses from the bounds of all arms"
            check_not_overridden(policy, _owner_of(policy, "rule"), ["select"], cure)
            return rule(self.bounds(state, offer), offer, key)
        models_key, tie_key = random.split(key)

        def bid(model: Any, own_key: PRNGKeyArray, alone: Offer) -> tuple[Array, Any, Any]:
            choice = policy.select(model, alone, own_key)
            if choice.score is None:
                raise SettingError(
                    f"{type(self.learner).__name__} cannot be given one model for each arm: make "
                    "it an IndexPolicy; or, if it tells arms apart by itself, let its "
                    "wrap_learner return self"
                )
            return choice.score, choice.note, freeze(choice.state)

        keys = random.split(models_key, len(offer.available))
        scores, notes, models = _for_each_arm(bid, offer, state.models, keys)
        best = best_arm(scores, offer.available, tie_key)
        chosen = None if models is None else state._replace(models=models)
        return Choice(best.arm, note=of_arm(notes, best.arm), saw_nan=best.saw_nan, state=chosen)

    def note_for(self, state: CopiesState, offer: Offer, arm: Int[Array, ""]) -> Any:
        return self.learner.note_for(of_arm(state.models, arm), _alone(offer, arm), jnp.int32(0))

    def update(self, state: CopiesState, feedback: Feedback) -> CopiesState:
        arm, own = feedback.arm, dataclasses.replace(feedback, arm=jnp.int32(0))
        taught = self.learner.update(of_arm(state.models, arm), own)
        models = jax.tree.map(lambda x, new: put(x, arm, new), *freeze((state.models, taught)))
        return CopiesState(models, self.learner.faults(taught))

    def faults(self, state: CopiesState) -> dict[str, Bool[Array, ""]]:
        return state.faults

    def traces(self) -> dict[str, Trace]:
        def of_played_arm(trace: Trace) -> Trace:
            return lambda state, offer, choice: trace(
                of_arm(state.models, choice.arm),
                _alone(offer, choice.arm),
                Choice(jnp.int32(0), note=choice.note),
            )

        return {name: of_played_arm(trace) for name, trace in self.learner.traces().items()}

    def warnings(self) -> dict[str, Symptom]:
        def in_any_arm(symptom: Symptom) -> Symptom:
            return lambda then, now, offer: jnp.any(
                _for_each_arm(symptom, offer, then.models, now.models)
            )

        return {text: in_any_arm(symptom) for text, symptom in self.learner.warnings().items()}


def check_not_overridden(policy: Policy, base: type, methods: Iterable[str], cure: str) -> None:
    """Refuse a subclass's own method, where the one of `base` would be run in its place."""
    for method in methods:
        if getattr(type(policy), method) is not getattr(base, method, None):
            raise SettingError(
                f"{type(policy).__name__} cannot be given one model for each arm: its own {method} "
                f"would be passed over for that of {base.__name__}. {cure}; or, if it tells "
                "arms apart by itself, let its wrap_learner return self"
            )


def _owner_of(policy: Policy, method: str) -> type:
    return next(kind for kind in type(policy).__mro__ if method in vars(kind))


def _alone(offer: Offer, arm: Int[Array, ""]) -> Offer:
    return _offer_of(offer.round, *of_arm((offer.features, offer.variances), arm))


def _offer_of(round: Array, features: Array, variance: Array | None) -> Offer:
    variances = None if variance is None else variance[None]
    return Offer(features[None], jnp.ones(1, bool), round, variances)


def _for_each_arm(function: Any, offer: Offer, *stacks: Any) -> Any:
    """`function(*an arm's share of the stacks, an offer of that arm alone)`."""
    each = jax.vmap(lambda own, *arm: function(*thaw(own), _offer_of(offer.round, *arm)))
    return each(freeze(stacks), offer.features, offer.variances)


def of_arm(stacks: Any, arm: Any) -> Any:
    def one(stack: Array) -> Array:
        return stack[arm] if is_key(stack) else take(stack, arm).astype(stack.dtype)

    return thaw(jax.tree.map(one, freeze(stacks)))
