"""The rounds of a log: each policy reads on through it until a row accepts its choice."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from onlinrel_jax.core.batching import any_run, take, where
from onlinrel_jax.core.parts import Faults, joined
from onlinrel_jax.core.policy import Choice, one_arm
from onlinrel_jax.engine.sources import Run, Select, Source, Turn


class _Search(NamedTuple):
    rows_read: Int[Array, ""]
    found: Bool[Array, ""]
    choice: Choice
    faults: Faults


class Replay(Source):
    """A policy's place is the number of rows that it has read."""

    knows_means: ClassVar[bool] = False

    def shared(self, run: Run, round: Array) -> None:
        return None

    def first_place(self, run: Run) -> Int[Array, ""]:
        return jnp.int32(0)

    def turn(self, run: Run, round: Array, shared: Any, place: Any, select: Select) -> Turn:
        row, found, choice, faults = self._search(run, round, place, select)
        turn = super().turn(run, round, self.draw(run, row), row, lambda *_: (choice, faults))
        return turn._replace(happens=found)

    def _search(self, run: Run, round: Array, rows_read: Array, select: Select) -> _Search:
        """Offer the policy row after row, with its state and its round as they are."""
        rows = self.environment.log().rows  # type: ignore[union-attr]

        def try_next(rows_read: Array) -> _Search:
            deal = self.draw(run, jnp.minimum(rows_read + 1, rows))
            choice, faults = jax.tree.map(jnp.asarray, select(deal.offer(round), deal.policy_key))
            arm, drawn = one_arm(choice, "a log"), deal.drawn
            # A faulty choice also ends the search, so that the step reports it.
            faulty = jnp.array([~take(jnp.asarray(drawn.available), arm), *faults.values()]).any()
            accepted = take(jnp.asarray(drawn.accepts), arm)
            return _Search(rows_read + 1, accepted | faulty, choice, joined(faults))

        def goes_on(so_far: _Search) -> Bool[Array, ""]:
            return ~so_far.found & (so_far.rows_read < rows)

        nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(try_next, rows_read))
        return lax.while_loop(
            lambda so_far: any_run(goes_on(so_far)),
            lambda so_far: where(goes_on(so_far), try_next(so_far.rows_read), so_far),
            nothing._replace(rows_read=rows_read),
        )
