"""Checks that a user's policy is still the same policy when it gets one model for each arm."""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from onlinrel_jax.backend.compiling import jitted, traced_as
from onlinrel_jax.core import random
from onlinrel_jax.core.component import is_ours
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.per_arm import Copies, CopiesState, PerArm, of_arm
from onlinrel_jax.core.policy import Feedback, IndexPolicy, Offer, Policy, Problem
from onlinrel_jax.core.rule import Composed
from onlinrel_jax.core.state import thaw
from onlinrel_jax.core.wrapper import Wrapper
from onlinrel_jax.engine import keys, protocol
from onlinrel_jax.engine.jaxprs import Marks, marks_on, spread
from onlinrel_jax.engine.packing import Packed, pack
from onlinrel_jax.vetting.fingerprint import Fingerprinter

_TRIAL_ROUNDS = 3
_NOT_ALONE = "an arm's score depends on its number or on the other arms"


def copied(per_arm: PerArm, problem: Problem, fingerprinter: Fingerprinter, dtype: str) -> PerArm:
    """What to play for a policy that was put in `PerArm` unasked, and did not say what it wants.

    What its program or a short trial shows is refused at once. The rest is watched for in play.
    A learner under a rule needs no such guessing.
    """
    policy = per_arm.policy
    while isinstance(policy, Wrapper) and not isinstance(policy, Composed | PerArm):
        policy = policy.inner
    kind = type(policy)
    if (
        kind.wrap_learner is not Policy.wrap_learner
        or is_ours(kind)
        or not isinstance(policy, Policy)
    ):
        return per_arm
    if Need.VARIANCES in policy.problem_needs():
        raise SettingError(_refusal(policy, "it reads the arms' variances"))
    if type(policy).select is not IndexPolicy.select and policy.rule() is None:
        raise SettingError(_refusal(policy, "it is no IndexPolicy"))
    problem = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), problem)  # It may hold only shapes.
    hashed = fingerprinter.hashed(pack(policy, dtype), _trial, problem)
    context = traced_as(hashed.code)
    with context():
        sources = _sources_of_scores(hashed, problem)
    if "key" in sources:
        cause = "its scores are random, and each copy would toss its own coins"
    elif "arm" in sources or not jitted(_trial, (hashed, problem))(hashed, problem):
        cause = _NOT_ALONE
    else:
        return _Watched(per_arm.policy, problem.arms)
    raise SettingError(_refusal(policy, cause))


def _refusal(policy: Policy, cause: str) -> str:
    return (
        f"all arms show the same features, and {type(policy).__name__} cannot be given one model "
        f"for each arm unasked: {cause}. Pass ol.PerArm(policy) to do so; or, if it tells arms "
        "apart by itself, let its wrap_learner return self"
    )


class _Watched(PerArm):
    arms: int = eqx.field(static=True)

    @property
    def inner(self) -> Policy:
        return self.policy.wrap_learner(partial(_WatchedCopies, arms=self.arms))


class _WatchedCopies(Copies):
    """Stops the run if a copy that is shown all arms would not score each as it scores its own."""

    learner: Policy
    arms: int = eqx.field(static=True)

    def init(self, problem: Problem, key: PRNGKeyArray) -> CopiesState:
        return self._flagged(super().init(problem, key), jnp.bool(False))

    def update(self, state: CopiesState, feedback: Feedback) -> CopiesState:
        model = of_arm(state.models, feedback.arm)

        def scores(count: int) -> Array:
            features = jnp.broadcast_to(feedback.features, (count, len(feedback.features)))
            offer = Offer(features, jnp.ones(count, bool), feedback.round)
            return _scores(self.learner, model, offer, keys.trial_key())

        return self._flagged(super().update(state, feedback), ~_agree(scores(self.arms), scores(1)))

    def _flagged(self, state: CopiesState, flag: Bool[Array, ""]) -> CopiesState:
        return state._replace(faults={**state.faults, _refusal(self.learner, _NOT_ALONE): flag})


def _agree(together: Array, apart: Array) -> Bool[Array, ""]:
    return jnp.allclose(together, apart, 1e-3, 1e-4, equal_nan=True)


def _scores(policy: Policy, state: object, offer: Offer, key: PRNGKeyArray) -> Array:
    """What `PerArm` takes from each copy, with the arms last."""
    if isinstance(policy, IndexPolicy) and policy.rule() is None:
        return jnp.asarray(policy.scores(thaw(state), offer, key), float)
    return jnp.stack(policy.bounds(thaw(state), offer))


def _offer(problem: Problem, round: Array, key: PRNGKeyArray) -> Offer:
    features = random.normal(key, (problem.arms, problem.dim)) / problem.dim**0.5
    return Offer(features, jnp.ones(problem.arms, bool), round)


def _sources_of_scores(hashed: Packed, problem: Problem) -> Marks:
    """Whether they can depend on their "key", or on which "arm" was played in the past.

    This is read from the program, since a trial would miss what seldom happens.
    """

    def play(
        state: Any, key: PRNGKeyArray, arm: Array, other_key: PRNGKeyArray, hashed: Packed
    ) -> Any:
        policy, offer = hashed.unpack(), _offer(problem, jnp.int32(1), other_key)
        note = policy.note_for(thaw(state), offer, arm)
        if note is None:
            note = protocol.select(policy, state, offer, other_key).note
        feedback = Feedback(offer.features[0], arm, offer.features[0, 0], offer.round, note)
        return _scores(policy, state, offer, key), protocol.update(policy, state, feedback)

    key = jax.eval_shape(keys.trial_key)
    state = jax.eval_shape(lambda x, key: protocol.init(x.unpack(), problem, key), hashed, key)
    program = jax.make_jaxpr(play)(state, key, jnp.int32(0), key, hashed).jaxpr
    others = marks_on((key, "key"), (0, "arm"), ((key, hashed), None))
    of_state = marks_on((state, None))
    for _ in range(len(of_state) + 1):  # A mark may move from leaf to leaf, one a round.
        of_scores, *of_state = spread(program, of_state + others)
    return of_scores


def _trial(hashed: Packed, problem: Problem) -> Bool[Array, ""]:
    """A short trial, beside a twin that sees one arm at a time and takes each for arm 0."""
    policy, key = hashed.unpack(), keys.trial_key()

    def play(states: tuple, round: Array) -> tuple[tuple, Array]:
        state, twin = states
        offer = _offer(problem, round, jax.random.fold_in(key, round))

        def alone(features: Array) -> Array:
            lone = Offer(features[None], offer.available[:1], round)
            return _scores(policy, twin, lone, key)[..., 0]

        together, apart = _scores(policy, state, offer, key), jax.vmap(alone)(offer.features).T
        arm = round % problem.arms
        note = policy.note_for(thaw(state), offer, arm)
        if note is None:
            note = protocol.select(policy, state, offer, key).note
        taught = (
            protocol.update(
                policy, x, Feedback(offer.features[arm], known_as, 1 / round, round, note)
            )
            for x, known_as in [(state, arm), (twin, 0 * arm)]
        )
        return tuple(taught), _agree(together, apart)

    start = protocol.init(policy, problem, key)
    rounds = jnp.arange(1, _TRIAL_ROUNDS + 1, dtype=jnp.int32)
    return jax.lax.scan(play, (start, start), rounds)[1].all()
