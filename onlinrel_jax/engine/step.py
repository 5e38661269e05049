"""One run: its start, and the pure step that plays a round of it for every policy."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from onlinrel_jax.core.batching import take, where
from onlinrel_jax.core.policy import Offer
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.engine import choosing, delay, demands, keys, measuring, protocol
from onlinrel_jax.engine.choosing import Faults
from onlinrel_jax.engine.packing import Packed
from onlinrel_jax.engine.sources import Source, Turn, World


class Setup(eqx.Module):
    """What all runs share. Each group stacks policies that differ only in their numbers."""

    groups: list[Packed]
    environment: Packed
    metrics: dict[str, Packed]
    source: Source = eqx.field(static=True)
    arms: int = eqx.field(static=True)
    dim: int = eqx.field(static=True)


class Player(NamedTuple):
    """All that one policy carries from round to round."""

    state: Any
    queue: delay.Queue  # The feedback that has yet to reach it.
    metrics: dict[str, Any]
    place: Any  # The source's.
    ended: Bool[Array, ""] | None  # None if neither the policy nor the source can end.


class Run(NamedTuple):
    key: Array
    instance: Any
    players: list[Player]  # One for each group.
    fault: Int[Array, " policies"]  # 0, or one more than the index of the first fault's message.
    sound_rounds: Int[Array, " policies"]  # The rounds before it.

    def world(self, setup: Setup) -> World:
        return World(setup.environment.unpack(), self.instance, self.key)


def draw_instance(
    environment: Packed, root: Array, instance_index: Array, seed: Array
) -> tuple[Array, Any]:
    """A run's key and its instance, which depend on neither the policies nor the horizon."""
    instance_key, run_key = keys.run_keys(root, instance_index, seed)
    return run_key, protocol.instance(environment.unpack(), instance_key, run_key)


def start(setup: Setup, horizon: int, run_key: Array, instance: Any) -> Run:
    environment = setup.environment.unpack()
    problem = protocol.problem(environment, instance, setup.dim, setup.arms, horizon)
    _, key = keys.round_keys(run_key, 0)
    fixed = None if environment.reacts() else environment.fixed_features(instance)

    def seat(packed: Packed) -> Player:
        policy = packed.unpack()
        state = protocol.init(policy, problem, key)
        state = freeze(policy.on_fixed_arms(thaw(state), fixed))
        return Player(
            state,
            delay.empty_queue(environment, policy, state, problem, key),
            measuring.init(setup.metrics, problem),
            setup.source.first_place(World(environment, instance, run_key)),
            jnp.bool(False) if policy.can_stop() or setup.source.can_end else None,
        )

    players = [jax.vmap(seat, axis_size=group.count)(group) for group in setup.groups]
    counts = jnp.zeros(sum(group.count for group in setup.groups), jnp.int32)
    return Run(run_key, instance, players, counts, counts)


def step(setup: Setup, run: Run, round: Array) -> Run:
    """Play one round with every policy."""
    players, faults, _ = zip(*play_groups(setup, run, round), strict=True)
    fault = jnp.where(run.fault == 0, jnp.concatenate(faults), run.fault)
    return run._replace(
        players=list(players), fault=fault, sound_rounds=run.sound_rounds + (fault == 0)
    )


def readings(setup: Setup, run: Run) -> list[dict[str, Any]]:
    """For each group, what its metrics read."""
    return [
        jax.vmap(partial(measuring.read, setup.metrics), axis_size=group.count)(players.metrics)
        for group, players in zip(setup.groups, run.players, strict=True)
    ]


def play_groups(setup: Setup, run: Run, round: Array) -> list[tuple[Player, Array, Faults]]:
    """Each group's new players, the numbers of their faults, and the flags behind those."""
    world = run.world(setup)
    play = partial(_play, setup, world, setup.source.turns(world, round))
    return [
        jax.vmap(play, axis_size=group.count)(group, players)
        for group, players in zip(setup.groups, run.players, strict=True)
    ]


def _play(
    setup: Setup, world: World, turn_of: Callable[..., Turn], packed: Packed, player: Player
) -> tuple[Player, Array, Faults]:
    environment, policy = world.environment, packed.unpack()

    def shown(offer: Offer) -> Offer:
        return protocol.shown_to(policy, offer, offer.variances)

    turn = turn_of(
        player.place, lambda x, key: choosing.select(packed, player.state, shown(x), key)
    )
    turn = turn._replace(offer=shown(turn.offer))
    drawn, offer, choice = turn.drawn, turn.offer, turn.choice

    arm = jnp.asarray(choice.arm, jnp.int32)
    mean, reward = take(drawn.means, arm), turn.reward
    feedback = protocol.feedback(offer, arm, reward, choice.note)
    chosen = player.state if choice.state is None else choice.state
    state, queue, own_faults = delay.deliver(environment, policy, chosen, player.queue, feedback)

    key = keys.metrics_key(world.key, offer.round)
    seen = measuring.step_of(turn, policy, player.state, state, key, setup.source.knows_means)
    metrics, metric_faults = measuring.update(setup.metrics, player.metrics, seen)

    best = jnp.where(offer.available, drawn.means, -jnp.inf).max()
    faults = OrderedDict(
        environment.faults(drawn)
        | {_NOT_FINITE: ~jnp.isfinite(best - mean + reward)}
        | demands.range_faults(setup.environment, offer)
        | turn.faults
        | own_faults
        | demands.unmet_needs(policy, world, offer)
        | choosing.state_faults(packed, player.state, state, offer)
        | metric_faults
    )
    played, fault = Player(state, queue, metrics, turn.place, None), _first_raised(faults.values())
    if player.ended is None:
        return played, fault, faults
    goes_on = ~player.ended if turn.happens is None else ~player.ended & turn.happens
    played = where(goes_on, played, player._replace(ended=None))
    return played._replace(ended=~goes_on | seen.stops), jnp.where(goes_on, fault, 0), faults


_NOT_FINITE = "the environment offered no arm, or a mean or reward that is not finite"


def _first_raised(flags: Iterable[Any]) -> Int[Array, ""]:
    """0, or one more than the index of the first flag that is true."""
    first = jnp.int32(0)
    for number, flag in reversed(list(enumerate(flags, start=1))):
        first = jnp.where(flag, number, first)
    return first
