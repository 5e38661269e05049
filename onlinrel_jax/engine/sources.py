"""Where a policy's rounds come from: a draw that all share, or an environment that reacts."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from onlinrel_jax.core.batching import take
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.policy import Choice, Offer
from onlinrel_jax.engine import keys, protocol

_MOST_ARMS_TO_DRAW = 16  # With more, it is cheaper for each policy to draw its own reward.
Select = Callable[
    [Offer, PRNGKeyArray], tuple[Choice, dict[str, Bool[Array, ""]]]
]  # And its faults.


class World(NamedTuple):
    """What one run's rounds are drawn from."""

    environment: Environment
    instance: Any
    key: PRNGKeyArray

    def draw(self, round: Array, own_keys: Any = None) -> tuple[Round, Offer, PRNGKeyArray]:
        """A round, what the policies see of it, and their key."""
        environment_key, key = keys.round_keys(self.key, round) if own_keys is None else own_keys
        drawn = protocol.draw(self.environment, self.instance, round, environment_key)
        return drawn, Offer(drawn.features, drawn.available, round, drawn.variances), key  # type: ignore[arg-type]

    def reward(self, drawn: Round, choice: Choice, key: PRNGKeyArray) -> Float[Array, ""]:
        arm = jnp.asarray(choice.arm, jnp.int32)
        if len(drawn.means) <= _MOST_ARMS_TO_DRAW:
            return take(drawn.rewards, arm)
        return self.environment.reward_of(drawn, arm, key)


class Turn(NamedTuple):
    """A round that one policy has chosen in."""

    drawn: Round
    offer: Offer
    choice: Choice
    reward: Float[Array, ""]
    instance: Any  # As it stood for the draw.
    place: Any  # What the source keeps for this policy, for its next turn.
    happens: Bool[Array, ""] | None = None  # False if the source had no round left.
    faults: dict[str, Bool[Array, ""]] = {}  # noqa: RUF012


@dataclasses.dataclass(frozen=True)
class Source:
    """One draw serves all policies. It is the base of the other sources."""

    knows_means: ClassVar[bool] = True
    can_end: ClassVar[bool] = False

    def first_place(self, world: World) -> Any:
        return None

    def turns(self, world: World, round: Array) -> Callable[[Any, Select], Turn]:
        """What gives a policy its turn, from its place and its way of choosing."""
        own_keys = keys.round_keys(world.key, round)
        drawn, offer, key = world.draw(round, own_keys)

        def turn(place: Any, select: Select) -> Turn:
            choice, faults = select(offer, key)
            reward = world.reward(drawn, choice, own_keys[0])
            return Turn(drawn, offer, choice, reward, world.instance, place, faults=faults)

        return turn

    def last_offer(self, world: World, place: Any, round: Array) -> Offer:
        """An offer like that of the latest round."""
        return world.draw(round)[1]


@dataclasses.dataclass(frozen=True)
class Reactive(Source):
    """Each policy has an instance of its own. The keys are shared, so comparisons stay paired."""

    def first_place(self, world: World) -> Any:
        return protocol.strongly_typed(world.instance)

    def turns(self, world: World, round: Array) -> Callable[[Any, Select], Turn]:
        name = f"{type(world.environment).__name__}.react"

        def turn(instance: Any, select: Select) -> Turn:
            drawn, offer, key = world._replace(instance=instance).draw(round)
            choice, faults = select(offer, key)
            reacted = protocol.react(world.environment, instance, drawn, choice)
            faults |= protocol.new_nans(instance, reacted, f"{name} put NaN into instance")
            reward = take(drawn.rewards, choice.arm)
            return Turn(drawn, offer, choice, reward, instance, reacted, faults=faults)

        return turn

    def last_offer(self, world: World, place: Any, round: Array) -> Offer:
        return world._replace(instance=place).draw(round)[1]
