"""One model for each arm, for problems in which all arms show the same features."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import put, take
from onlinrel_jax.core.composition import Composition
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.normal import Formula, Normal, normal_of
from onlinrel_jax.core.overrides import check_inherited, inherits, owner_of, still_holds
from onlinrel_jax.core.parts import Faults, Part, family, name_of
from onlinrel_jax.core.policy import (
    Bounds,
    Choice,
    Feedback,
    Learner,
    Offer,
    Policy,
    Problem,
    best_arm,
    of_plain_scores,
)
from onlinrel_jax.core.probabilities import by_formula
from onlinrel_jax.core.rule import Belief, IndexRule, Rule
from onlinrel_jax.core.state import freeze, is_key, thaw
from onlinrel_jax.core.wrapper import Wrapper, as_policy


class PerArm(Wrapper):
    """Gives a learner, or a policy's, one copy for each arm, at K times the cost of one.

    Each copy sees only its own arm, and learns only when that is played. It is still told the
    true K and the true round. A `Game` applies this by itself to tables and logs.

    Example:
        >>> import onlinrel_jax as ol
        >>> agent = ol.Agent(ol.PerArm(ol.LinUCB()), dim=1, arms=2, horizon=10)
        >>> agent.observe([[1], [1]], 0, 1.0)
        >>> print(agent.explain([[1], [1]]).estimate)
        [0.5 0. ]
    """

    policy: Learner

    is_unnamed: ClassVar[bool] = True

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
    faults: Faults | None = None


class Copies(Policy):
    """A learner, once for each arm."""

    learner: Learner

    is_unnamed: ClassVar[bool] = True

    def parts(self) -> list[Part]:
        return [_EachArm(self.learner, lambda state: state.models, stacked=1)]

    def init(self, problem: Problem, key: PRNGKeyArray) -> CopiesState:
        for policy in (x for x in family(self.learner) if isinstance(x, Policy)):
            base = Wrapper if isinstance(policy, Wrapper) else Policy
            cure = "Make it a rule or a wrapper, such as ol.UntilCertain, which see all arms"
            check_inherited(policy, base, "recommend should_stop", cure)
        keys = random.split(key, problem.arms)
        return CopiesState(jax.vmap(lambda own: freeze(self.learner.init(problem, own)))(keys))

    def bounds(self, state: CopiesState, offer: Offer) -> Bounds:
        each = _for_each_arm(self.learner.bounds, offer, state.models)
        return Bounds(*(x[:, 0] for x in each))

    def has_bounds(self) -> bool:
        return self.learner.has_bounds()

    def sample(self, state: CopiesState, offer: Offer, key: PRNGKeyArray) -> Array:
        def sample(model: Any, own_key: PRNGKeyArray, alone: Offer) -> Array:
            return self.learner.sample(model, alone, own_key)[0]

        return _for_each_arm(sample, offer, state.models, random.split(key, len(offer.available)))

    def normal_posterior(self, state: CopiesState, offer: Offer) -> Normal | None:
        if (each := _for_each_arm(partial(normal_of, self.learner), offer, state.models)) is None:
            return None
        return Normal(each.means[:, 0], jnp.diag(jnp.linalg.norm(each.loadings[:, 0], axis=1)))

    def adopt(self, saved: CopiesState, fresh: CopiesState) -> CopiesState:
        each = jax.vmap(lambda *own: freeze(self.learner.adopt(*thaw(own))))
        stacks = freeze((saved.models, fresh.models))
        return fresh._replace(models=each(*stacks)) if jax.tree.leaves(stacks) else fresh

    def wrap_learner(self, wrapper: Any) -> Policy:
        return self

    def plays_scores(self) -> bool:
        policy = self.learner
        if not (inherits(self, Copies, "select") and isinstance(policy, Policy)):
            return False
        rule = policy.rule()
        return policy.plays_scores() and (rule is None or isinstance(_owner(rule), IndexRule))

    def scores(self, state: CopiesState, offer: Offer, key: PRNGKeyArray) -> Array:
        policy: Any = self.learner
        if (rule := policy.rule()) is not None:
            return _owner(rule).scores(Belief.of(self, state, offer), offer, key)

        def score(model: Any, own_key: PRNGKeyArray, alone: Offer) -> Array:
            return policy.scores(model, alone, own_key)[0]

        return _for_each_arm(score, offer, state.models, random.split(key, len(offer.available)))

    def select(self, state: CopiesState, offer: Offer, key: PRNGKeyArray) -> Choice:
        policy = as_policy(self.learner)
        if (rule := policy.rule()) is not None:
            cure = "Override rule, which chooses from the bounds of all arms"
            check_inherited(policy, owner_of(policy, "rule"), "select scores", cure)
            choice = rule(self._shown_to(rule, state, offer), offer, key)
            return dataclasses.replace(choice, note=self.note_for(state, offer, choice.arm))
        models_key, tie_key = random.split(key)

        def bid(model: Any, own_key: PRNGKeyArray, alone: Offer) -> tuple[Array, Any, Any]:
            choice = policy.select(model, alone, own_key)
            if choice.score is None:
                raise SettingError(
                    f"{name_of(policy)} cannot be given one model for each arm: make it an "
                    "IndexPolicy; or, if it tells arms apart by itself, let its wrap_learner "
                    "return self"
                )
            return choice.score, choice.note, freeze(choice.state)

        keys = random.split(models_key, len(offer.available))
        scores, notes, models = _for_each_arm(bid, offer, state.models, keys)
        best = best_arm(scores, offer.available, tie_key)
        chosen = None if models is None else state._replace(models=models)
        return Choice(best.arm, note=of_arm(notes, best.arm), saw_nan=best.saw_nan, state=chosen)

    def arm_probabilities(self, state: CopiesState, offer: Offer) -> Formula:
        policy = as_policy(self.learner)
        formula, rule = type(policy).arm_probabilities, policy.rule()
        if not still_holds(policy, "arm_probabilities", "select scores"):
            return None
        if formula is Composition.arm_probabilities:
            own = policy.ingredients()[1] if rule is None else _owner(rule)  # type: ignore[attr-defined]
            belief = Belief.of(self, state, offer)
            return by_formula(own, belief, offer) if isinstance(own, Rule) else None
        is_plain = formula is of_plain_scores and rule is None
        return of_plain_scores(self, state, offer) if is_plain else None

    def note_for(self, state: CopiesState, offer: Offer, arm: Int[Array, ""]) -> Any:
        return self.learner.note_for(of_arm(state.models, arm), alone(offer, arm), jnp.int32(0))

    def update(self, state: CopiesState, feedback: Feedback) -> CopiesState:
        arm, own = feedback.arm, dataclasses.replace(feedback, arm=jnp.int32(0))
        taught = self.learner.update(of_arm(state.models, arm), own)
        models = jax.tree.map(lambda x, new: put(x, arm, new), *freeze((state.models, taught)))
        return state._replace(models=models)

    def _shown_to(self, rule: Any, state: CopiesState, offer: Offer) -> Any:
        is_a_rules = isinstance(_owner(rule), Rule)
        return Belief.of(self, state, offer) if is_a_rules else self.bounds(state, offer)


def _owner(rule: Any) -> Any:
    return getattr(rule, "__self__", None)


class _EachArm(Part):
    def ask(self, question: Callable[..., Any], *states: Any, offer: Any = None) -> Any:
        if offer is None:
            return super().ask(question, *states)
        return _for_each_arm(question, offer, *self.own(*states)).any()

    def at_choice(self, trace: Callable[..., Any], state: Any, offer: Any, choice: Any) -> Any:
        own = Choice(jnp.int32(0), note=choice.note)
        return trace(of_arm(state.models, choice.arm), alone(offer, choice.arm), own)


def alone(offer: Offer, arm: Int[Array, ""]) -> Offer:
    """An offer of this arm and no other."""
    return _offer_of(offer, *of_arm((offer.features, offer.variances), arm))


def of_arm(stacks: Any, arm: Any) -> Any:
    def one(stack: Array) -> Array:
        return stack[arm] if is_key(stack) else take(stack, arm).astype(stack.dtype)

    return thaw(jax.tree.map(one, freeze(stacks)))


def _offer_of(offer: Offer, features: Array, variance: Array | None) -> Offer:
    variances = None if variance is None else variance[None]
    return Offer(features[None], jnp.ones(1, bool), offer.round, variances, offer.context)


def _for_each_arm(function: Any, offer: Offer, *stacks: Any) -> Any:
    """`function(*an arm's share of the stacks, an offer of that arm alone)`."""
    each = jax.vmap(lambda own, *arm: function(*thaw(own), _offer_of(offer, *arm)))
    return each(freeze(stacks), offer.features, offer.variances)
