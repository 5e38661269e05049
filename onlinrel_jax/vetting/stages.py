"""The stages of a `Game`, each traced once. These are what is hashed, vetted and compiled."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.parts import warnings_of
from onlinrel_jax.core.policy import Choice
from onlinrel_jax.engine import protocol
from onlinrel_jax.engine.game import Game, Player
from onlinrel_jax.engine.sources import Run
from onlinrel_jax.engine.symptoms import as_bits
from onlinrel_jax.jaxprs.traced import Traced
from onlinrel_jax.vetting.fingerprint import digest
from onlinrel_jax.vetting.tracer import Tracer

_NUMBER = np.int32(1)


class World(NamedTuple):
    """The stages that all policies share. Each takes the environment's arrays first."""

    draw_instance: Traced
    enter: Traced
    deal: Traced
    hooks: Traced

    @classmethod
    def of(cls, environment: Environment, tracer: Tracer) -> "World":
        def traced(stage: Callable[..., Any], *arguments: Any) -> Traced:
            return tracer.traced(stage, game, *arguments, runs=environment)

        game = Game.of_admitted(None, environment, 0, {})
        draw_instance = traced(Game.draw_instance, np.zeros(2, np.uint32), _NUMBER, _NUMBER)
        enter = traced(Game.enter, *draw_instance.results)
        hooks = traced(_hooks, enter.results, _NUMBER, _NUMBER)
        return cls(draw_instance, enter, traced(Game.deal, enter.results, _NUMBER), hooks)

    @property
    def drawn(self) -> Round:
        return self.hooks.results[0]


class Stages(NamedTuple):
    """Those of one policy. Each takes the arrays of the policy, the environment and the metrics."""

    seat: Traced
    play: Traced
    read: Traced
    review: Traced | None

    @classmethod
    def of(cls, game: Game, world: World, tracer: Tracer) -> "Stages":
        environment, run = game.environment, world.enter.results
        # `World.hooks` has seen all else that these stages ask of an environment.
        sees_choices = environment.reacts() or environment.responds() or environment.log()
        runs = game.policy, game.metrics, environment if sees_choices else None

        def traced(stage: Callable[..., Any], game: Game, *arguments: Any) -> Traced:
            key = names(world), environment.delay, environment.batch, game.horizon
            return tracer.traced(
                stage, game, *arguments, runs=runs, key=key, other_code=code_of(world)
            )

        seat = traced(Game.seat, game, run)
        # Only the first stage is told the horizon, so that one loop serves them all.
        game = Game.of_admitted(game.policy, environment, 0, game.metrics)
        player, has_warnings = seat.results, warnings_of(game.policy)
        return cls(
            seat,
            traced(Game.play, game, run, player, _NUMBER, world.deal.results),
            traced(Game.readings, game, player),
            traced(_review, game, run, player, player, _NUMBER) if has_warnings else None,
        )


def names(stages: World | Stages) -> Hashable:
    return tuple(x and x.name for x in stages)


def code_of(stages: World | Stages) -> str:
    """A hash of the users' code in them, which holds in every process."""
    codes = [x.code for x in stages if x and x.code]
    return digest(codes) if codes else ""


def _hooks(game: Game, run: Run, round: Array, arm: Array) -> tuple:
    """All that a game asks of an environment which takes one arm and does not react."""
    environment, instance = game.environment, run.instance
    drawn = game.source.draw(run, round).drawn
    given = jax.lax.optimization_barrier(drawn)  # Or two equal fields would pass for each other.
    is_plain = not (environment.responds() or drawn.means is None or drawn.rewards is None)
    return (
        drawn,
        (protocol.problem(environment, instance, horizon=1), environment.has_link()),
        (environment.true_theta(instance, round), environment.fixed_features(instance)),
        environment.faults(given),
        environment.respond(instance, given, Choice(arm), given.key) if is_plain else None,
    )


def _review(game: Game, run: Run, earlier: Player, last: Player, round: Array) -> Array:
    return as_bits(game.review(run, earlier, last, round))
