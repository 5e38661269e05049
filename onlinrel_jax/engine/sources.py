"""Where a policy's rounds come from: a draw that all share, or an environment that reacts."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from jaxtyping import Array, Bool, PRNGKeyArray

from onlinrel_jax.core.component import changed
from onlinrel_jax.core.environment import Environment, Outcome, Round
from onlinrel_jax.core.parts import Faults
from onlinrel_jax.core.policy import Choice, Offer
from onlinrel_jax.engine import keys, protocol

Select = Callable[[Offer, PRNGKeyArray], tuple[Choice, Faults]]


class Run(NamedTuple):
    """What one run's rounds are drawn from. It never changes, and all policies share it."""

    key: PRNGKeyArray
    instance: Any
    out_of_range: Any = False  # Whether the first round's features are.
    sizes: protocol.Sizes | None = None


class Deal(NamedTuple):
    """A round before any choice."""

    drawn: Round
    policy_key: PRNGKeyArray

    def offer(self, round: Array) -> Offer:
        drawn: Any = self.drawn
        return Offer(drawn.features, drawn.available, round, drawn.variances, drawn.context)


class Turn(NamedTuple):
    """A round that one policy has chosen in."""

    drawn: Round
    offer: Offer
    choice: Choice
    outcome: Outcome
    instance: Any  # As it stood for the draw.
    place: Any  # What the source keeps for this policy, for its next turn.
    faults: Faults
    happens: Bool[Array, ""] | bool = True  # False if the source had no round left.


@dataclasses.dataclass(frozen=True)
class Source:
    """One draw serves all policies. It is the base of the other sources."""

    environment: Environment

    knows_means: ClassVar[bool] = True

    def draw(self, run: Run, round: Array) -> Deal:
        key, policy_key = keys.round_keys(run.key, round)
        drawn = protocol.draw(self.environment, run.instance, round, key)
        return Deal(changed(drawn, key=key), policy_key)

    def shared(self, run: Run, round: Array) -> Deal | None:
        """What is drawn once for all policies."""
        return self.draw(run, round)

    def first_place(self, run: Run) -> Any:
        return None

    def turn(self, run: Run, round: Array, shared: Any, place: Any, select: Select) -> Turn:
        choice, faults = select(offer := shared.offer(round), shared.policy_key)
        outcome = protocol.respond(self.environment, run.instance, shared.drawn, choice)
        return Turn(shared.drawn, offer, choice, outcome, run.instance, place, faults)

    def last_offer(self, run: Run, round: Array, place: Any) -> Offer:
        """An offer like that of the latest round."""
        return self.draw(run, round).offer(round)


class Reactive(Source):
    """Each policy has an instance of its own. The keys are shared, so comparisons stay paired."""

    def shared(self, run: Run, round: Array) -> None:
        return None

    def first_place(self, run: Run) -> Any:
        return protocol.strongly_typed(run.instance)

    def turn(self, run: Run, round: Array, shared: Any, place: Any, select: Select) -> Turn:
        own = run._replace(instance=place)
        turn = super().turn(own, round, self.draw(own, round), place, select)
        reacted = protocol.react(self.environment, place, turn.drawn, turn.choice)
        message = f"{type(self.environment).__name__}.react put NaN into instance"
        faults = turn.faults | protocol.new_nans(place, reacted, message)
        return turn._replace(place=reacted, faults=faults)

    def last_offer(self, run: Run, round: Array, place: Any) -> Offer:
        return super().last_offer(run._replace(instance=place), round, place)
