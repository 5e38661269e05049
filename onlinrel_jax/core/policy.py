"""The protocol of policies. A policy is written for one run, with no batch axis."""

import abc
import dataclasses
import operator
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import shortcut
from onlinrel_jax.core.component import Component, changed
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.normal import Formula, Normal
from onlinrel_jax.core.overrides import inherits, is_overridden
from onlinrel_jax.core.parts import (
    Faults,
    Part,
    faults_in,
    needs_in,
    traces_in,
    unstacked,
    warnings_in,
)
from onlinrel_jax.core.ties import by_lot, tie_shares, tied_for_best


class Problem(eqx.Module):
    """What a policy is told before the first round.

    The three sizes are Python ints. `fixed_arms` is true if the environment says that every round
    has the same features. The rest are what the environment's methods of those names give, and
    None where it does not know.
    """

    dim: int = eqx.field(static=True)
    arms: int = eqx.field(static=True)
    horizon: int = eqx.field(static=True)
    theta_norm: ArrayLike | None = None
    fixed_arms: bool = eqx.field(default=False, static=True)
    noise_scale: ArrayLike | None = None
    prior_scale: ArrayLike | None = None
    has_link: bool = eqx.field(default=False, static=True)

    @property
    def linear_norm(self) -> ArrayLike | None:
        """The ‖θ‖ that a linear model of the means must allow for, if it is known."""
        return None if self.has_link else self.theta_norm


class Offer(eqx.Module):
    """What a policy sees before it chooses. Rounds count from 1.

    The `variances` of the arms' noise are shown only to a policy that has `Need.VARIANCES`.
    `context` is whatever else the environment shows.
    """

    features: Float[Array, "arms dim"]
    available: Bool[Array, " arms"]
    round: Int[Array, ""]
    variances: Float[Array, " arms"] | None = None
    context: Any = None


class Choice(eqx.Module):
    """What to play, its probability where known, and a note that comes back in `Feedback`.

    `arm` is one integer, or any pytree of arrays that the environment's `respond` takes.
    `saw_nan` stops the simulation with an error: an argmax would hide the NaN. `score` is the
    number by which the arm won, where there is one; `PerArm` compares its copies by it.
    `probabilities` are those of all arms. `state`, if given, takes the place of the policy's.
    """

    arm: Any
    probability: Float[Array, ""] | None = None
    note: Any = None
    saw_nan: ArrayLike = False
    score: Float[Array, ""] | None = None
    probabilities: Float[Array, " arms"] | None = None
    state: Any = None
    _stated: Any = eqx.field(default=None, repr=False)  # What came with these `probabilities`.

    def __post_init__(self) -> None:
        if self.probabilities is None:
            self._stated = None
        elif self._stated is None or self._stated[0] is not self.probabilities:
            self._stated = self.probabilities, self.arm, self.probability

    def without_stale(self) -> "Choice":
        """Without probabilities that a `dataclasses.replace` has left beside another arm."""
        chances, arm, chance = self._stated or (None, self.arm, None)
        if chances is not self.probabilities or arm is self.arm:
            return changed(self, _stated=None)
        own = None if chance is self.probability else self.probability
        return changed(self, probability=own, probabilities=None, _stated=None)


class Feedback(eqx.Module):
    """What came of a choice.

    `features` and `variance` are those of the played arm. For a choice of several arms they have
    its shape, with a row for each, and for one that is not made of integers they are None.
    `observed` is from the environment's `Outcome`, and `context` from that round's offer.
    """

    features: Any
    arm: Any
    reward: Float[Array, ""]
    round: Int[Array, ""]
    note: Any = None
    variance: Any = None
    observed: Any = None
    context: Any = None


def one_arm(choice: Choice, taker: str) -> Int[Array, ""]:
    """The arm, for what takes no other kind of choice."""
    kinds = jax.tree.map(jax.typeof, choice.arm)
    if not (getattr(kinds, "shape", None) == () and jnp.issubdtype(kinds.dtype, jnp.integer)):
        chosen = jax.tree.map(lambda x: x.str_short().lstrip("~"), kinds)
        raise SettingError(f"for {taker} the arm must be one integer, not {chosen}")
    return jnp.asarray(choice.arm, jnp.int32)


def any_saw_nan(choices: Sequence[Choice]) -> ArrayLike:
    """For a holder's choice. If a part does not say, nor does the holder, and the game looks."""
    flags = [choice.saw_nan for choice in choices]
    return False if any(x is False for x in flags) else jnp.array(flags).any()


class Bounds(NamedTuple):
    """Each arm's mean is believed to lie within estimate ± width."""

    estimate: Float[Array, " arms"]
    width: Float[Array, " arms"]


Trace = Callable[[Any, Offer, Choice], Any]
Chooser = Callable[[Any, Offer, PRNGKeyArray], Choice]
Symptom = Callable[[Any, Any, Offer], ArrayLike]


class Learner(Component):
    """What is learnt from rewards, apart from how arms are chosen. `Composed` adds a rule.

    Settings live in the fields; what is learnt lives in `state`, a pytree of fixed shape. The
    needs, faults, warnings and traces of its `parts` count as its own, without being passed on.
    """

    is_unnamed: ClassVar[bool] = False  # Whether messages call it by the name of its first part.
    one_reward_a_round: ClassVar[bool] = False  # Whether it has no room for a list's several.

    @abc.abstractmethod
    def init(self, problem: Problem, key: PRNGKeyArray) -> Any:
        """The state before round 1."""

    @abc.abstractmethod
    def update(self, state: Any, feedback: Feedback) -> Any:
        """The state after one reward."""

    def bounds(self, state: Any, offer: Offer) -> Bounds:
        """What it believes of each arm. Rules and `Agent.explain` read it."""
        raise SettingError(f"{type(self).__name__} has no estimates and widths to explain")

    def has_bounds(self) -> bool:
        return is_overridden(self, "bounds")

    def sample(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        """A draw of the arms' means from its posterior, for a rule that samples."""
        raise SettingError(f"{type(self).__name__} has no posterior to sample from")

    def normal_posterior(self, state: Any, offer: Offer) -> Normal | None:
        """The distribution of `sample`, if it is normal."""
        return None

    def parts(self) -> list[Part]:
        """The learners and policies that it is made of, each with the way to its state.

        By default they are those in its fields, and a `Game` finds their states within its own.
        """
        return [Part(member, state=None) for held in self.held() for member in unstacked(held)]

    def held(self) -> list["Learner"]:
        return list(filter(_is_learner, jax.tree.leaves(_fields(self), is_leaf=_is_learner)))

    def with_held(self, change: Callable[["Learner"], "Learner"]) -> Self:
        """With each of `held` changed; `self`, if none is."""
        each = lambda x: change(x) if _is_learner(x) else x  # noqa: E731
        new = changed(self, **jax.tree.map(each, _fields(self), is_leaf=_is_learner))
        return self if all(map(operator.is_, new.held(), self.held())) else new

    def problem_needs(self) -> set[Need]:
        """What it cannot do without. An environment that is known to lack any is refused."""
        return needs_in(self)

    def check_problem(self, problem: Problem) -> None:
        """Refuse settings that do not suit the problem's sizes, while they are plain numbers."""

    def adopt(self, saved: Any, fresh: Any) -> Any:
        """A state that was learnt under other settings, under those with which `fresh` began."""
        return saved

    def on_fixed_arms(self, state: Any, features: Float[Array, "arms dim"] | None) -> Any:
        """The same state, made ready for rounds that all offer these features, or else any."""
        return state

    def wrap_learner(self, wrapper: Callable[[Any], "Policy"]) -> Any:
        """This with `PerArm`'s wrapper around what learns; `self`, if it needs none."""
        return wrapper(self)

    def note_for(self, state: Any, offer: Offer, arm: Int[Array, ""]) -> Any:
        """The note for an arm that somebody else chose. Needed if `select` leaves notes."""
        return None

    def faults(self, state: Any) -> Faults:
        """Messages, each with a flag that stops the simulation. Read after every update."""
        return faults_in(self, state)

    def traces(self) -> dict[str, Trace]:
        """What `simulate` can record, by name, as functions of (state, offer, choice)."""
        return traces_in(self)

    def warnings(self) -> dict[str, Symptom]:
        """Messages, each with a function that says at the end of a run whether it applies.

        That is given the state after a quarter of the rounds, the last state, and the last offer.
        """
        return warnings_in(self)


def _is_learner(node: Any) -> bool:
    return isinstance(node, Learner)


def _fields(learner: Learner) -> dict[str, Any]:
    return OrderedDict((x.name, getattr(learner, x.name)) for x in dataclasses.fields(learner))


class Policy(Learner):
    """A learner that also chooses.

    Settings live in the fields; what is learnt lives in `state`, a pytree of fixed shape.
    """

    @abc.abstractmethod
    def select(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
        """Choose an available arm."""

    def arm_probabilities(self, state: Any, offer: Offer, /) -> Formula:
        """Each arm's probability in `select`, or the `Normal` from which its scores are drawn.

        With None they are found from many choices, which is as right, and slower.
        """
        return None

    def plays_scores(self) -> bool:
        """Whether it has `scores`, and plays the highest."""
        return False

    def rule(self) -> Chooser | None:
        """How it chooses from the bounds of all arms together, if not by a score for each."""
        return None

    def recommend(self, state: Any, offer: Offer) -> Int[Array, ""] | None:
        """The arm that it names as the best.

        None leaves it to the highest estimate, or without `bounds` to the arm last played.
        """
        return None

    def should_stop(self, state: Any, offer: Offer) -> Bool[Array, ""]:
        """Whether the run ends here. Asked after each round's update, with that round's offer."""
        return jnp.bool(False)

    def can_stop(self) -> bool:
        return is_overridden(self, "should_stop")


class IndexPolicy(Policy):
    """Plays the available arm with the highest score. Ties break at random."""

    @abc.abstractmethod
    def scores(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        """A score for each arm."""

    def select(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
        return highest_score(type(self).__name__, partial(self.scores, state, offer), offer, key)

    def plays_scores(self) -> bool:
        return inherits(self, IndexPolicy, "select")


def of_plain_scores(chooser: Any, seen: Any, offer: Offer, /) -> Formula:
    """The `arm_probabilities` of a policy or a rule whose scores are not random."""
    return tie_shares(chooser.scores(seen, offer, jax.random.key(0)), offer.available)


class OptimisticPolicy(IndexPolicy):
    """A learner (`init`, `bounds`, `update`) under the rule: play the highest upper bound."""

    arm_probabilities = of_plain_scores

    @abc.abstractmethod
    def bounds(self, state: Any, offer: Offer) -> Bounds:
        """An estimate and a width for each arm."""

    def scores(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        estimate, width = self.bounds(state, offer)
        return estimate + width


def highest_score(
    owner: str, scores_from: Callable[[PRNGKeyArray], Array], offer: Offer, key: PRNGKeyArray
) -> Choice:
    scores = scores_from(random.fold_in(key, 0))
    if jnp.shape(scores) != offer.available.shape:
        raise SettingError(
            f"{owner}.scores must return shape {list(offer.available.shape)}, "
            f"one score an arm, not {list(jnp.shape(scores))}"
        )
    best = best_arm(scores, offer.available, random.fold_in(key, 1))
    return Choice(best.arm, saw_nan=best.saw_nan, score=best.score)


def best_arm(
    scores: Float[Array, " arms"],
    among: Bool[Array, " arms"],
    key: PRNGKeyArray,
    *,
    random_scores: bool = True,
) -> Choice:
    """The highest score among some arms, with ties broken at random.

    Say `random_scores=False` if nothing but the tie is left to chance. The choice then has every
    arm's share of the tie. Otherwise its probability is NaN, and is found from draws if asked for.
    """
    scores = jnp.asarray(scores, float)
    tied = tied_for_best(scores, among)
    top, arms = jnp.where(among, scores, -jnp.inf).max(), len(tied)
    # One sum tells whether just one arm is the best, and which. A float cannot overflow.
    place = jnp.where(tied, arms + jnp.arange(arms, dtype=jnp.float32), 0).sum() - arms
    arm = shortcut(
        (place < 0) | (place >= min(arms, 2**24 - arms)),
        lambda: by_lot(tied, key),
        lambda: place.astype(int),
    )
    if random_scores:
        return Choice(arm, jnp.full((), jnp.nan), saw_nan=jnp.isnan(top), score=top)
    share = 1 / tied.sum().astype(float)
    return Choice(arm, share, saw_nan=jnp.isnan(top), score=top, probabilities=tied * share)
