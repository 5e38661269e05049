"""Checks that a user's policy is still the same policy when it gets one model for each arm."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Feedback, IndexPolicy, Offer, Policy, Problem
from onlinrel_jax.engine import protocol
from onlinrel_jax.engine.packing import Packed

_TRIAL_ROUNDS = 3


def check_copyable(sealed: Packed, problem: Problem) -> None:
    """Refuse a policy that `PerArm` would change, unless it has said what it wants."""
    kind = type(sealed.unpack())
    if kind.wrap_learner is not Policy.wrap_learner or kind.__module__.startswith("onlinrel_jax."):
        return
    if kind.select is not IndexPolicy.select and sealed.unpack().rule() is None:
        cause = "it is no IndexPolicy"
    elif _scores_at_random(sealed, problem):
        cause = "its scores are random, and each copy would toss its own coins"
    elif not _scores_each_arm_alone(sealed, problem):
        cause = "an arm's score depends on its number or on the other arms"
    else:
        return
    raise SettingError(
        f"all arms show the same features, and {kind.__name__} cannot be given one model for each "
        f"arm unasked: {cause}. Pass ol.PerArm(policy) to do so; or, if it tells arms apart by "
        "itself, let its wrap_learner return self"
    )


def _scores(policy: Policy, state: object, offer: Offer, key: PRNGKeyArray) -> Array:
    """What `PerArm` takes from each copy, with the arms last."""
    if isinstance(policy, IndexPolicy) and policy.rule() is None:
        return jnp.asarray(policy.scores(state, offer, key), float)
    return jnp.stack(policy.bounds(state, offer))


def _offer(problem: Problem, round: Array, key: PRNGKeyArray) -> Offer:
    features = random.normal(key, (problem.arms, problem.dim)) / problem.dim**0.5
    return Offer(features, jnp.ones(problem.arms, bool), round)


def _scores_at_random(sealed: Packed, problem: Problem) -> bool:
    """Read from the program, since a trial would miss a coin that seldom comes up."""

    def scores(key: PRNGKeyArray, other_key: PRNGKeyArray, sealed: Packed) -> Array:
        state = protocol.init(sealed.unpack(), problem, other_key)
        return _scores(sealed.unpack(), state, _offer(problem, jnp.int32(1), other_key), key)

    key = jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))
    program = jax.make_jaxpr(scores)(key, key, sealed).jaxpr
    touched = {id(program.invars[0])}
    for equation in program.eqns:
        if touched.intersection(map(id, equation.invars)):
            touched.update(map(id, equation.outvars))
    return id(program.outvars[0]) in touched


@jax.jit
def _scores_each_arm_alone(sealed: Packed, problem: Problem) -> Bool[Array, ""]:
    """A short trial, beside a twin that sees one arm at a time and takes each for arm 0."""
    policy, key = sealed.unpack(), jax.random.key(0, impl="threefry2x32")

    def play(states: tuple, round: Array) -> tuple[tuple, Array]:
        state, twin = states
        offer = _offer(problem, round, jax.random.fold_in(key, round))

        def alone(features: Array) -> Array:
            lone = Offer(features[None], offer.available[:1], round)
            return _scores(policy, twin, lone, key)[..., 0]

        together, apart = _scores(policy, state, offer, key), jax.vmap(alone)(offer.features).T
        arm = round % problem.arms
        note = policy.note_for(state, offer, arm)
        if note is None:
            note = policy.select(state, offer, key).note
        taught = (
            protocol.update(
                policy, x, Feedback(offer.features[arm], known_as, 1 / round, round, note)
            )
            for x, known_as in [(state, arm), (twin, 0 * arm)]
        )
        return tuple(taught), jnp.allclose(together, apart, 1e-3, 1e-4, equal_nan=True)

    start = protocol.init(policy, problem, key)
    rounds = jnp.arange(1, _TRIAL_ROUNDS + 1, dtype=jnp.int32)
    return jax.lax.scan(play, (start, start), rounds)[1].all()
