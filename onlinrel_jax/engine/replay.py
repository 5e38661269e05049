"""The rounds of a log: each policy reads on through it until a row accepts its choice."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from onlinrel_jax.core.batching import any_run, take, where
from onlinrel_jax.core.environment import Round
from onlinrel_jax.core.policy import Choice, Offer
from onlinrel_jax.engine.sources import Select, Source, Turn, World


class _Search(NamedTuple):
    rows_read: Int[Array, ""]
    found: Bool[Array, ""]
    choice: Choice
    faults: dict[str, Bool[Array, ""]]


@dataclasses.dataclass(frozen=True)
class Replay(Source):
    """A policy's place is the number of rows that it has read."""

    rows: int

    knows_means: ClassVar[bool] = False
    can_end: ClassVar[bool] = True

    def first_place(self, world: World) -> Int[Array, ""]:
        return jnp.int32(0)

    def turns(self, world: World, round: Array) -> Callable[[Any, Select], Turn]:
        def draw_row(row: Array) -> tuple[Round, Offer, PRNGKeyArray]:
            drawn, offer, key = world.draw(row)
            return drawn, dataclasses.replace(offer, round=round), key

        def turn(rows_read: Array, select: Select) -> Turn:
            row, found, choice, flags = self._search(draw_row, select, rows_read)
            drawn, offer, _ = draw_row(row)
            reward = take(drawn.rewards, choice.arm)
            return Turn(
                drawn, offer, choice, reward, world.instance, row, happens=found, faults=flags
            )

        return turn

    def _search(self, draw_row: Callable[..., Any], select: Select, rows_read: Array) -> _Search:
        """Offer the policy row after row, with its state and its round as they are."""

        def try_next(rows_read: Array) -> _Search:
            drawn, offer, key = draw_row(jnp.minimum(rows_read + 1, self.rows))
            choice, faults = jax.tree.map(jnp.asarray, select(offer, key))
            # A faulty choice also ends the search, so that the step reports it.
            faulty = jnp.array(list(faults.values())).any()
            accepted = take(jnp.asarray(drawn.accepts), choice.arm)
            return _Search(rows_read + 1, accepted | faulty, choice, faults)

        def goes_on(so_far: _Search) -> Bool[Array, ""]:
            return ~so_far.found & (so_far.rows_read < self.rows)

        nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(try_next, rows_read))
        return lax.while_loop(
            lambda so_far: any_run(goes_on(so_far)),
            lambda so_far: where(goes_on(so_far), try_next(so_far.rows_read), so_far),
            nothing._replace(rows_read=rows_read),
        )
