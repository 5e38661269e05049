"""One run: its start, and the pure step that plays a round of it for every policy."""

from collections import OrderedDict
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from onlinrel_jax.core.batching import take
from onlinrel_jax.core.environment import Round
from onlinrel_jax.core.policy import Feedback, Offer, Problem
from onlinrel_jax.core.result import METRICS
from onlinrel_jax.engine import keys, protocol
from onlinrel_jax.engine.packing import Packed


class Setup(NamedTuple):
    """What all runs share. Each group stacks policies that differ only in their numbers."""

    groups: list[Packed]
    environment: Packed


class Outcome(NamedTuple):
    """One policy's round."""

    gains: Float[Array, " metrics"]
    arm: Int[Array, ""]
    fault: Int[Array, ""]  # 0, or one more than the index of the first message that applies


class Tally(NamedTuple):
    """Running totals, a row for each policy. A total is `total + error`, added in float64."""

    total: Float[Array, "policies metrics"]
    error: Float[Array, "policies metrics"]
    arm: Int[Array, " policies"]


class Run(NamedTuple):
    key: PRNGKeyArray
    instance: Any
    states: list[Any]
    tally: Tally
    fault: Int[Array, " policies"]  # The first `Outcome.fault` that was not 0.
    sound_rounds: Int[Array, " policies"]  # The rounds before it.


def start(setup: Setup, horizon: int, root: Array, instance_index: Array, seed: Array) -> Run:
    instance_key, run_key = keys.run_keys(root, instance_index, seed)
    environment = setup.environment.unpack()
    instance = jax.tree.map(jnp.asarray, environment.init(instance_key))
    arms, dim = arms_and_dim(setup.environment)
    problem = Problem(dim, arms, horizon, environment.theta_norm(instance))
    _, key = keys.round_keys(run_key, 0)
    states = [
        jax.vmap(lambda p: protocol.init(p.unpack(), problem, key), axis_size=group.count)(group)
        for group in setup.groups
    ]
    counts = jnp.zeros(sum(group.count for group in setup.groups), jnp.int32)
    totals = jnp.zeros((len(counts), len(METRICS)))
    return Run(run_key, instance, states, Tally(totals, totals, counts), counts, counts)


def step(setup: Setup, run: Run, round: Array) -> Run:
    """Draw one round, and play it with every policy."""
    states, outcomes, _ = zip(*_play_groups(setup, run, round), strict=True)
    outcome = jax.tree.map(lambda *xs: jnp.concatenate(xs), *outcomes)
    fault = jnp.where(run.fault == 0, outcome.fault, run.fault)
    return run._replace(
        states=list(states),
        tally=_add(run.tally, outcome),
        fault=fault,
        sound_rounds=run.sound_rounds + (fault == 0),
    )


def fault_messages(setup: Setup, runs: Run) -> list[list[str]]:
    """For each policy, the messages that `Run.fault` numbers."""
    played = jax.eval_shape(jax.vmap(_play_groups, (None, 0, None)), setup, runs, jnp.int32(1))
    return [
        list(faults)
        for group, (_, _, faults) in zip(setup.groups, played, strict=True)
        for _ in range(group.count)
    ]


def _play_groups(setup: Setup, run: Run, round: Array) -> list[tuple[Any, Outcome, dict]]:
    """Each group's new states, outcomes and fault flags."""
    environment_key, key = keys.round_keys(run.key, round)
    drawn = protocol.draw(setup.environment.unpack(), run.instance, round, environment_key)
    return [
        jax.vmap(lambda p, s: _play(p, s, drawn, round, key), axis_size=group.count)(group, states)
        for group, states in zip(setup.groups, run.states, strict=True)
    ]


def arms_and_dim(environment: Packed) -> tuple[int, int]:
    return jax.eval_shape(_some_round, environment).features.shape


def _some_round(packed: Packed) -> Round:
    environment, key = packed.unpack(), jax.random.key(0, impl="threefry2x32")
    instance = jax.tree.map(jnp.asarray, environment.init(key))
    return protocol.draw(environment, instance, jnp.int32(1), key)


def _play(
    packed: Packed, state: Any, drawn: Round, round: Array, key: PRNGKeyArray
) -> tuple[Any, Outcome, dict]:
    policy = packed.unpack()
    offer = Offer(drawn.features, jnp.asarray(drawn.available), round)
    choice = protocol.select(policy, state, offer, key)
    arm = jnp.asarray(choice.arm, jnp.int32)
    features, mean, reward = (take(x, arm) for x in (drawn.features, drawn.means, drawn.rewards))
    state = protocol.update(policy, state, Feedback(features, arm, reward, round, choice.note))

    best = jnp.where(offer.available, drawn.means, -jnp.inf).max()
    gains = jnp.stack([best - mean, best - reward, reward])  # In the order of METRICS.
    faults = OrderedDict(
        {
            "the environment offered no arm, or a mean or reward that is not finite": (
                ~jnp.isfinite(best - mean + reward)
            )
        }
        | protocol.choice_faults(choice, offer)
        | policy.faults(state)
    )
    fault = jnp.int32(0)
    for number, flag in reversed(list(enumerate(faults.values(), start=1))):
        fault = jnp.where(flag, number, fault)
    return state, Outcome(gains, arm, fault), faults


def _add(tally: Tally, outcome: Outcome) -> Tally:
    """Kahan's summation. A plain float32 sum of a million gaps is off by 1%."""
    addend = outcome.gains + tally.error
    total = tally.total + addend
    return Tally(total, addend - (total - tally.total), outcome.arm)
