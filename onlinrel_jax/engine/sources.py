"""Where a policy's rounds come from: a draw that all share, or an environment that reacts."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from jaxtyping import Array, Bool, PRNGKeyArray

from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.policy import Choice, Offer
from onlinrel_jax.engine import keys, protocol

Select = Callable[
    [Offer, PRNGKeyArray], tuple[Choice, dict[str, Bool[Array, ""]]]
]  # And its faults.


class World(NamedTuple):
    """What one run's rounds are drawn from."""

    environment: Environment
    instance: Any
    key: PRNGKeyArray

    def draw(self, round: Array) -> tuple[Round, Offer, PRNGKeyArray]:
        """A round, what the policies see of it, and their key."""
        environment_key, key = keys.round_keys(self.key, round)
        drawn = protocol.draw(self.environment, self.instance, round, environment_key)
        return drawn, Offer(drawn.features, drawn.available, round), key  # type: ignore[arg-type]


class Turn(NamedTuple):
    """A round that one policy has chosen in."""

    drawn: Round
    offer: Offer
    choice: Choice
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
        drawn, offer, key = world.draw(round)

        def turn(place: Any, select: Select) -> Turn:
            choice, faults = select(offer, key)
            return Turn(drawn, offer, choice, world.instance, place, faults=faults)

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
            return Turn(drawn, offer, choice, instance, reacted, faults=faults)

        return turn

    def last_offer(self, world: World, place: Any, round: Array) -> Offer:
        return world._replace(instance=place).draw(round)[1]
