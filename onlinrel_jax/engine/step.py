"""One run: its start, and the pure step that plays a round of it for every policy."""

from collections import OrderedDict
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from onlinrel_jax.backend.compiling import jitted
from onlinrel_jax.core.batching import take, where
from onlinrel_jax.core.environment import Round
from onlinrel_jax.core.policy import Choice, Feedback, Offer, Problem
from onlinrel_jax.core.result import METRICS
from onlinrel_jax.engine import delay, keys, protocol, replay, traces
from onlinrel_jax.engine.packing import Packed


class Setup(eqx.Module):
    """What all runs share. Each group stacks policies that differ only in their numbers."""

    groups: list[Packed]
    environment: Packed
    traces: tuple[str, ...] = eqx.field(default=(), static=True)
    log_rows: int = eqx.field(default=0, static=True)  # 0 if the environment is no log.


class Player(NamedTuple):
    """A policy's state, and the feedback that has yet to reach it."""

    state: Any
    queue: delay.Queue
    rows_read: Int[Array, ""] | None = None  # Of a log.


class Outcome(NamedTuple):
    """One policy's round."""

    gains: Float[Array, " metrics"]
    traces: dict[str, Array]
    fault: Int[Array, ""]  # 0, or one more than the index of the first message that applies


class Tally(NamedTuple):
    """Running totals, a row for each policy. A total is `total + error`, added in float64."""

    total: Float[Array, "policies metrics"]
    error: Float[Array, "policies metrics"]
    traces: dict[str, Array]


class Run(NamedTuple):
    key: PRNGKeyArray
    instance: Any
    players: list[Player]  # One for each group.
    tally: Tally
    fault: Int[Array, " policies"]  # The first `Outcome.fault` that was not 0.
    sound_rounds: Int[Array, " policies"]  # The rounds before it.


def start(setup: Setup, horizon: int, root: Array, instance_index: Array, seed: Array) -> Run:
    instance_key, run_key = keys.run_keys(root, instance_index, seed)
    environment = setup.environment.unpack()
    instance = protocol.instance(environment, instance_key, run_key)
    arms, dim = arms_and_dim(setup.environment)
    problem = Problem(dim, arms, horizon, environment.theta_norm(instance))
    _, key = keys.round_keys(run_key, 0)

    def seat(packed: Packed) -> Player:
        policy = packed.unpack()
        state = protocol.init(policy, problem, key)
        queue = delay.empty_queue(environment, policy, state, problem, key)
        return Player(state, queue, jnp.int32(0) if setup.log_rows else None)

    players = [jax.vmap(seat, axis_size=group.count)(group) for group in setup.groups]
    counts = jnp.zeros(sum(group.count for group in setup.groups), jnp.int32)
    totals = jnp.zeros((len(counts), len(METRICS)))
    traced = {name: counts.astype(traces.dtype_of(name)) for name in setup.traces}
    return Run(run_key, instance, players, Tally(totals, totals, traced), counts, counts)


def step(setup: Setup, run: Run, round: Array) -> Run:
    """Draw one round, and play it with every policy."""
    players, outcomes, _ = zip(*_play_groups(setup, run, round), strict=True)
    outcome = jax.tree.map(lambda *xs: jnp.concatenate(xs), *outcomes)
    fault = jnp.where(run.fault == 0, outcome.fault, run.fault)
    return run._replace(
        players=list(players),
        tally=_add(run.tally, outcome),
        fault=fault,
        sound_rounds=run.sound_rounds + (fault == 0),
    )


def draw_round(setup: Setup, run: Run, round: Array) -> tuple[Round, Offer, PRNGKeyArray]:
    """A round, what the policies see of it, and their key."""
    environment_key, key = keys.round_keys(run.key, round)
    drawn = protocol.draw(setup.environment.unpack(), run.instance, round, environment_key)
    return drawn, Offer(drawn.features, jnp.asarray(drawn.available), round), key


def fault_messages(setup: Setup, runs: Run) -> list[list[str]]:
    """For each policy, the messages that `Run.fault` numbers."""
    one_run = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), runs)
    played = jitted(_play_groups, (setup, one_run)).eval_shape(setup, one_run, jnp.int32(1))
    return [
        list(faults)
        for group, (_, _, faults) in zip(setup.groups, played, strict=True)
        for _ in range(group.count)
    ]


def _play_groups(setup: Setup, run: Run, round: Array) -> list[tuple[Player, Outcome, dict]]:
    """Each group's new players, outcomes and fault flags."""
    if setup.log_rows:
        play = partial(_replay, setup, run, round)
    else:
        play = partial(_play, setup, *draw_round(setup, run, round))
    return [
        jax.vmap(play, axis_size=group.count)(group, players)
        for group, players in zip(setup.groups, run.players, strict=True)
    ]


def arms_and_dim(environment: Packed) -> tuple[int, int]:
    return jitted(_some_round, environment).eval_shape(environment).features.shape


def _some_round(packed: Packed) -> Round:
    environment, key = packed.unpack(), jax.random.key(0, impl="threefry2x32")
    instance = protocol.instance(environment, key, key)
    return protocol.draw(environment, instance, jnp.int32(1), key)


def _play(
    setup: Setup, drawn: Round, offer: Offer, key: PRNGKeyArray, packed: Packed, player: Player
) -> tuple[Player, Outcome, dict]:
    choice = traces.select(setup.traces, packed.unpack(), player.state, offer, key)
    return _settle(setup, drawn, offer, packed, player, choice)


def _replay(
    setup: Setup, run: Run, round: Array, packed: Packed, player: Player
) -> tuple[Player, Outcome, dict]:
    """Play the next row that accepts the policy's choice. After the last row, all is NaN."""

    def draw_row(row: Array) -> tuple[Round, Offer, PRNGKeyArray]:
        drawn, offer, key = draw_round(setup, run, row)
        return drawn, Offer(offer.features, offer.available, round), key

    policy, start = packed.unpack(), jnp.asarray(player.rows_read)
    select = partial(traces.select, setup.traces, policy, player.state)
    row, found, choice = replay.search(draw_row, setup.log_rows, select, start)
    played, outcome, faults = _settle(setup, *draw_row(row)[:2], packed, player, choice)
    reward = jnp.where(found, outcome.gains[-1], jnp.nan)
    outcome = Outcome(
        gains=jnp.stack([reward, reward**2, found]),  # In the order of replay.SUMS.
        traces={k: jnp.where(found, x, traces.blank(k)) for k, x in outcome.traces.items()},
        fault=jnp.where(found, outcome.fault, 0),
    )
    return (
        where(found, played, player._replace(rows_read=None))._replace(rows_read=row),
        outcome,
        faults,
    )


def _settle(
    setup: Setup, drawn: Round, offer: Offer, packed: Packed, player: Player, choice: Choice
) -> tuple[Player, Outcome, dict]:
    environment, policy = setup.environment.unpack(), packed.unpack()
    traced = traces.observe(setup.traces, policy, player.state, offer, choice, drawn.means)
    arm = jnp.asarray(choice.arm, jnp.int32)
    features, mean, reward = (take(x, arm) for x in (drawn.features, drawn.means, drawn.rewards))
    feedback = Feedback(features, arm, reward, offer.round, choice.note)
    state, queue, own_faults = delay.deliver(environment, policy, *player[:2], feedback)

    best = jnp.where(offer.available, drawn.means, -jnp.inf).max()
    gains = jnp.stack([best - mean, best - reward, reward])  # In the order of METRICS.
    faults = OrderedDict(
        {
            "the environment offered no arm, or a mean or reward that is not finite": (
                ~jnp.isfinite(best - mean + reward)
            )
        }
        | environment.faults(drawn)
        | protocol.choice_faults(choice, offer, packed)
        | own_faults
        | protocol.state_faults(player.state, state, packed)
    )
    return Player(state, queue), Outcome(gains, traced, first_raised(faults.values())), faults


def first_raised(flags: Iterable[Any]) -> Int[Array, ""]:
    """0, or one more than the index of the first flag that is true."""
    first = jnp.int32(0)
    for number, flag in reversed(list(enumerate(flags, start=1))):
        first = jnp.where(flag, number, first)
    return first


def _add(tally: Tally, outcome: Outcome) -> Tally:
    """Kahan's summation. A plain float32 sum of a million gaps is off by 1%."""
    addend = outcome.gains + tally.error
    total = tally.total + addend
    traced = {
        name: tally.traces[name] + value if name == traces.SUMMED else value
        for name, value in outcome.traces.items()
    }
    return Tally(total, addend - (total - tally.total), traced)
