"""Many policies in one run, which share its draws: the programs that a back end is given."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from onlinrel_jax.backend.protocol import Loop, Program
from onlinrel_jax.engine.game import Game, Player
from onlinrel_jax.jaxprs.traced import Traced, arrays_in
from onlinrel_jax.vetting.stages import Stages, World, names

Arrays = list[Any]  # A pytree's, without its classes, which may have been defined anew.


class Settings(NamedTuple):
    groups: list[Arrays]  # With a leading axis for the group's policies.
    environment: Arrays
    metrics: Arrays


class Standing(NamedTuple):
    """All that changes from round to round."""

    players: list[Arrays]  # For each group.
    fault: Int[Array, " policies"]  # The first that each has had.
    sound_rounds: Int[Array, " policies"]  # The rounds before it.


class Group(NamedTuple):
    """Policies that differ only in their numbers, so that one `vmap` plays them."""

    stages: Stages
    rows: list[int]  # Their places among the request's policies.


@dataclasses.dataclass(frozen=True)
class Lineup:
    """It holds no data, since compiled programs keep it alive."""

    world: World
    groups: list[Group]
    stacked: Callable[..., Any] | None = None  # The back end's, once there is one.

    @classmethod
    def of(
        cls, world: World, stages: Sequence[Stages], rows: Sequence[int], stacked: Any = None
    ) -> "Lineup":
        groups: dict[Hashable, Group] = {}
        for row in rows:
            groups.setdefault(names(stages[row]), Group(stages[row], [])).rows.append(row)
        return cls(world, list(groups.values()), stacked)

    @property
    def rows(self) -> list[int]:
        return [row for group in self.groups for row in group.rows]

    def settings(self, games: Sequence[Game]) -> Settings:
        def stacked(group: Group) -> Arrays:
            each = (arrays_in(games[row].policy) for row in group.rows)
            return [np.stack(x) for x in zip(*each, strict=True)]

        shared = arrays_in(games[0].environment), arrays_in(games[0].metrics)
        return Settings(list(map(stacked, self.groups)), *shared)

    def shapes(self, tile: int) -> tuple[Arrays, Standing]:
        """Those of what `start` gives for a tile."""

        def stacked(shapes: Any, *axes: int) -> Arrays:
            return [
                jax.ShapeDtypeStruct((tile, *axes, *x.shape), x.dtype) for x in arrays_in(shapes)
            ]

        players = [stacked(x.stages.seat.results, len(x.rows)) for x in self.groups]
        counts = stacked([np.int32(0)] * 2, len(self.rows))
        return stacked(self.world.enter.results), Standing(players, *counts)

    def players(self, now: Standing) -> list[Player]:
        return [
            x.stages.seat.structured(own) for x, own in zip(self.groups, now.players, strict=True)
        ]

    def message(self, policy: int, fault: int) -> str:
        stages = [group.stages for group in self.groups for _ in group.rows][policy]
        return list(stages.play.results[2])[fault - 1]

    def draw(self) -> Program:
        """From the environment's arrays and the root, an instance's number and a seed."""
        return Program(self.world.draw_instance.flat, self.world.draw_instance.name)

    def start(self) -> Program:
        def start(settings: Settings, drawn: Arrays) -> tuple[Arrays, Standing]:
            run = self.world.enter.flat(settings.environment, drawn)
            players = self._each(settings, lambda x, game: x.seat.flat(game, run))
            return run, Standing(players, *jnp.zeros((2, len(self.rows)), jnp.int32))

        return Program(start, (self.world.enter.name, self._names("seat")))

    def loop(self) -> Loop:
        def step(settings: Settings, run: Arrays, now: Standing, round: Array) -> Standing:
            def play(stages: Stages, game: Arrays, player: Arrays) -> tuple[Arrays, Array]:
                player, info, _ = stages.play(game, run, player, round, deal)
                return arrays_in(player), info.fault

            deal = self.world.deal.flat(settings.environment, run, round)
            players, faults = zip(*self._each(settings, play, now.players), strict=True)
            fault = jnp.where(now.fault == 0, jnp.concatenate(faults), now.fault)
            return Standing(list(players), fault, now.sound_rounds + (fault == 0))

        def read(settings: Settings, now: Standing) -> list[Arrays]:
            return self._each(settings, lambda x, *own: x.read.flat(*own), now.players)

        name = self.world.deal.name, self._names("play"), self._names("read")
        return Loop(step, read, name, size=4 + len(self.groups))

    def review(self) -> Program | None:
        """A bit for each warning of each policy. It is apart, so that rounds pay nothing for it."""

        def review(shared: tuple[Settings, Array], run: Arrays, *players: list[Arrays]) -> Array:
            def of_policy(stages: Stages, game: Arrays, *own: Arrays) -> Array:
                return stages.review(game, run, own, shared[1]) if stages.review else jnp.int32(0)

            return jnp.concatenate(self._each(shared[0], of_policy, *players))

        is_needed = any(group.stages.review for group in self.groups)
        return Program(review, self._names("review")) if is_needed else None

    def _each(self, settings: Settings, function: Any, *players: list[Arrays]) -> list[Any]:
        """`function(stages, a game's arrays, *its players)`, for each group."""

        def of_policy(stages: Stages, policy: Arrays, *own: Arrays) -> Any:
            return function(stages, [*policy, *settings.environment, *settings.metrics], *own)

        assert self.stacked
        return [
            self.stacked(partial(of_policy, group.stages), len(group.rows))(*own)
            for group, *own in zip(self.groups, settings.groups, *players, strict=True)
        ]

    def _names(self, stage: str) -> Hashable:
        def name(traced: Traced | None, group: Group) -> Hashable:
            return traced.name if traced else group.stages.seat.name, len(group.rows)

        return stage, *(name(getattr(group.stages, stage), group) for group in self.groups)
