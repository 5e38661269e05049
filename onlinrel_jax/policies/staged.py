"""Auer's staging, which makes a learner's rewards independent of one another."""

import abc
import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import BRANCHES_STALL, any_run, where
from onlinrel_jax.core.checks import check_choice, check_kind
from onlinrel_jax.core.overrides import check_inherited
from onlinrel_jax.core.parts import Part
from onlinrel_jax.core.policy import (
    Bounds,
    Choice,
    Feedback,
    Learner,
    Offer,
    Policy,
    Problem,
    Trace,
    best_arm,
)
from onlinrel_jax.core.wrapper import PASSED_ON, Wrapper
from onlinrel_jax.policies.settings import check_leaves_no_notes

EXPLORE = ("widest", "ucb")
_STAGES_AT_A_TIME = 12
NO_STAGE = 0  # The note of a round from which no stage learns. Stages count from 1.


class StagedState(NamedTuple):
    learners: Any  # The learner's state, with a leading axis for the stages.
    horizon: Float[Array, ""]
    arms: Float[Array, ""]


class Descent(NamedTuple):
    """How far a round has got through the stages."""

    stage: Int[Array, ""]
    bounds: Bounds
    candidates: Bool[Array, " arms"]
    explores: Bool[Array, ""]
    decided: Bool[Array, ""]


@dataclasses.dataclass(frozen=True)
class _Stages(Part):
    descend: Any = None

    def at_choice(self, trace: Trace, state: Any, offer: Any, choice: Any) -> Any:
        """That of the stage which decides."""
        return trace(_at(state.learners, self.descend(state, offer).stage), offer, choice)


class StagedPolicy(Policy):
    """⌈ln T⌉ copies of a learner, each with its own rounds.

    Every round starts at stage s = 1 with all arms. With stage s's bounds on the arms left:

    1. If some width exceeds 2⁻ˢ, play such an arm. Only stage s learns from it.
    2. Else, if all widths are at most 1/√T, play the highest ucb. No stage learns.
    3. Else keep the arms with ucb ≥ max ucb − 2¹⁻ˢ, and go to stage s + 1.
    """

    explore: str = eqx.field(default="widest", static=True, kw_only=True)

    by_features_alone = True

    def __check_init__(self) -> None:
        check_choice("explore", self.explore, EXPLORE)

    @abc.abstractmethod
    def learner(self, horizon: Float[Array, ""], arms: Float[Array, ""]) -> Learner:
        """One with `bounds`, which a zero vector leaves unchanged."""

    @abc.abstractmethod
    def prototype(self) -> Learner:
        """One with the same state and reports, before the horizon is known."""

    def parts(self) -> list[Part]:
        return [
            _Stages(
                self.prototype(), lambda state: state.learners, stacked=1, descend=self._descend
            )
        ]

    def init(self, problem: Problem, key: PRNGKeyArray) -> StagedState:
        # No round gets past stage ⌈ln T⌉. Room for more lets most horizons share a compilation.
        stages = _STAGES_AT_A_TIME * math.ceil(math.log(problem.horizon + 1) / _STAGES_AT_A_TIME)
        horizon, arms = jnp.asarray(problem.horizon, float), jnp.asarray(problem.arms, float)
        learner = self.learner(horizon, arms)
        empty = learner.init(problem, key)
        learners = jax.tree.map(lambda x: jnp.broadcast_to(x, (stages, *jnp.shape(x))), empty)
        return StagedState(learners, horizon, arms)

    def select(self, state: StagedState, offer: Offer, key: PRNGKeyArray) -> Choice:
        check_leaves_no_notes(self, self.prototype(), _at(state.learners, jnp.int32(1)), offer)
        end = self._descend(state, offer)
        estimate, width = end.bounds
        scores = jnp.where(end.explores & (self.explore == "widest"), width, estimate + width)
        best = best_arm(scores, end.candidates, random.split(key)[1], random_scores=False)
        saw_nan = (offer.available & jnp.isnan(estimate + width)).any()
        return dataclasses.replace(best, note=_learning_stage(end), saw_nan=saw_nan, score=None)

    def bounds(self, state: StagedState, offer: Offer) -> Bounds:
        """The bounds of the stage that decides this round."""
        return self._descend(state, offer).bounds

    def note_for(self, state: StagedState, offer: Offer, arm: Int[Array, ""]) -> Int[Array, ""]:
        """Its own note for an arm that it might have played; else the arm's first wide stage."""
        own = self._descend(state, offer)
        alone = dataclasses.replace(offer, available=jnp.arange(len(offer.available)) == arm)
        return _learning_stage(where(own.candidates[arm], own, self._descend(state, alone)))

    def update(self, state: StagedState, feedback: Feedback) -> StagedState:
        learner = self.learner(state.horizon, state.arms)

        def teach(stage: Array, state: StagedState) -> StagedState:
            z = jnp.where(feedback.note == stage, feedback.features, 0)
            lesson = dataclasses.replace(feedback, features=z, note=None)
            taught = learner.update(_at(state.learners, stage), lesson)
            learners = jax.tree.map(
                lambda stack, new: lax.dynamic_update_index_in_dim(stack, new, stage - 1, 0),
                state.learners,
                taught,
            )
            return state._replace(learners=learners)

        if BRANCHES_STALL.get():
            return teach(jnp.maximum(feedback.note, 1), state)

        def next_with_a_lesson(stage: Array) -> Array:
            return lax.while_loop(
                lambda s: any_run(feedback.note > s) & ~any_run(feedback.note == s),
                lambda s: s + 1,
                stage + 1,
            )

        return lax.while_loop(
            lambda loop: any_run(feedback.note >= loop[0]),
            lambda loop: (next_with_a_lesson(loop[0]), teach(*loop)),
            (next_with_a_lesson(jnp.int32(NO_STAGE)), state),
        )[1]

    def adopt(self, saved: StagedState, fresh: StagedState) -> StagedState:
        each = jax.vmap(self.learner(fresh.horizon, fresh.arms).adopt)
        return fresh._replace(learners=each(saved.learners, fresh.learners))

    def wrap_learner(self, wrapper: Callable[[Any], Policy]) -> Policy:
        check_inherited(self, StagedPolicy, PASSED_ON, "Put the change in its learner")
        return _Wrapped(self, wrapper, explore=self.explore)

    def traces(self) -> dict[str, Trace]:
        own: Trace = lambda state, offer, choice: self._descend(state, offer).stage  # noqa: E731
        return super().traces() | {"stage": own}

    def _descend(self, state: StagedState, offer: Offer) -> Descent:
        learner = self.learner(state.horizon, state.arms)

        def try_stage(stage: Array, bounds: Bounds, left: Array) -> Descent:
            ucb, threshold = bounds.estimate + bounds.width, 1 / (1 << stage).astype(float)
            widest = jnp.where(left, bounds.width, 0).max()
            explores = widest > threshold
            # 2⁻ˢ ≤ 1/√T at the last stage, so no round goes past it. NaN also stops here.
            goes_on = ~explores & (widest > 1 / jnp.sqrt(state.horizon))
            contenders = ucb >= jnp.where(left, ucb, -jnp.inf).max() - 2 * threshold
            keep = jnp.where(explores, bounds.width > threshold, contenders)
            return Descent(stage, bounds, left & keep, explores, ~goes_on)

        def deeper(loop: tuple[Array, Descent]) -> tuple[Array, Descent]:
            stage, so_far = loop
            tried = try_stage(stage, bounds_at(stage), so_far.candidates)
            return stage + 1, where(so_far.decided, so_far, tried)

        # All runs of a tile share the loop's counter, so that reading a stage is a plain slice.
        nothing = jnp.zeros(offer.available.shape)
        no = jnp.bool(False)
        start = Descent(jnp.int32(NO_STAGE), Bounds(nothing, nothing), offer.available, no, no)
        if not BRANCHES_STALL.get():
            bounds_at = lambda stage: learner.bounds(_at(state.learners, stage), offer)  # noqa: E731
            loop = jnp.int32(1), start
            return lax.while_loop(lambda loop: any_run(~loop[1].decided), deeper, loop)[1]
        every = jax.vmap(lambda own: learner.bounds(own, offer))(state.learners)
        bounds_at = partial(_at, every)
        return lax.fori_loop(
            0, len(every[0]), lambda _, x: deeper(x), (jnp.int32(1), start), unroll=True
        )[1]


class _Wrapped(StagedPolicy):
    """Another's staging, which still sees all arms, around learners that are wrapped."""

    staged: StagedPolicy
    wrapper: Callable[[Any], Policy] = eqx.field(static=True)

    is_unnamed = True

    def learner(self, horizon: Float[Array, ""], arms: Float[Array, ""]) -> Policy:
        return self.wrapper(self.staged.learner(horizon, arms))

    def prototype(self) -> Policy:
        return self.wrapper(self.staged.prototype())


class Staged(StagedPolicy):
    """Auer's stages around any learner: what makes SupLinRel of LinRel.

    There are ⌈ln T⌉ copies of the learner. A round goes down the stages, dropping arms that cannot
    be the best, until some arm's width exceeds 2⁻ˢ. That arm is played, and only stage s learns.

    Args:
        base: a learner, or a policy that has `bounds`.
        explore: as in SupLinRel.
    """

    base: Learner

    def __check_init__(self) -> None:
        check_kind("base", self.base, Learner)

    def learner(self, horizon: Float[Array, ""], arms: Float[Array, ""]) -> Learner:
        return _DeafToZeros(self.base)

    def prototype(self) -> Learner:
        return self.base


class _DeafToZeros(Wrapper):
    inner: Any

    by_features_alone = True

    def update(self, state: Any, feedback: Feedback) -> Any:
        return where(feedback.features.any(), self.inner.update(state, feedback), state)


def _at(learners: Any, stage: Array) -> Any:
    return jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, stage - 1, keepdims=False), learners)


def _learning_stage(end: Descent) -> Int[Array, ""]:
    return jnp.where(end.explores, end.stage, NO_STAGE)
