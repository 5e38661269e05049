"""Replay: each policy reads on through a log until a row accepts its choice."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from onlinrel_jax.core.batching import any_run, take, where
from onlinrel_jax.core.environment import Log, Round
from onlinrel_jax.core.log_error import LOG_COORDINATES, facts_of, log_error
from onlinrel_jax.core.policy import Choice, Offer
from onlinrel_jax.core.result import ACCEPTED, LOG_ERROR

SUMS = ("reward", "squared_reward", ACCEPTED)  # A replay keeps these in place of METRICS.


class Search(NamedTuple):
    rows_read: Int[Array, ""]
    found: Bool[Array, ""]
    choice: Choice


def search(
    draw_row: Callable[[Array], tuple[Round, Offer, PRNGKeyArray]],
    rows: int,
    select: Callable[[Offer, PRNGKeyArray], Choice],
    rows_read: Int[Array, ""],
) -> Search:
    """Offer the policy row after row, with its state and its round as they are."""

    def try_next(rows_read: Array) -> Search:
        drawn, offer, key = draw_row(jnp.minimum(rows_read + 1, rows))
        choice = jax.tree.map(jnp.asarray, select(offer, key))
        # A faulty choice also ends the search, so that the step reports it.
        faulty = choice.saw_nan | ~take(offer.available, choice.arm)
        return Search(rows_read + 1, take(jnp.asarray(drawn.accepts), choice.arm) | faulty, choice)

    def goes_on(so_far: Search) -> Bool[Array, ""]:
        return ~so_far.found & (so_far.rows_read < rows)

    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(try_next, rows_read))
    return lax.while_loop(
        lambda so_far: any_run(goes_on(so_far)),
        lambda so_far: where(goes_on(so_far), try_next(so_far.rows_read), so_far),
        nothing._replace(rows_read=rows_read),
    )


def summed_up(curves: xr.Dataset, log: Log) -> xr.Dataset:
    """Turn a replay's last two `SUMS` into each run's accepted rounds, and the log's own error."""
    facts = (xr.full_like(curves["policy"], fact, float) for fact in facts_of(log))
    sources = [curves["reward"].copy(), curves[SUMS[1]], *facts]
    accepted = curves[ACCEPTED].isel(round=-1, drop=True).astype(np.int64)
    described = {
        ACCEPTED: accepted.assign_attrs(long_name="rounds accepted"),
        LOG_ERROR: log_error(*sources).assign_attrs(
            long_name="standard error of the reward that is due to the log"
        ),
    }
    kept = {name: (x.dims, x.values) for name, x in zip(LOG_COORDINATES, sources, strict=True)}
    curves["reward"].attrs["ancillary_variables"] = LOG_ERROR
    return curves.drop_vars(SUMS[1]).assign(described).assign_coords(kept)


def warn_if_exhausted(result: xr.Dataset) -> None:
    if ACCEPTED not in result:
        return
    accepted = result[ACCEPTED]
    short = accepted < result.coords.get("horizon", result.attrs.get("horizon"))
    if short.any():
        counts = accepted.where(short)
        warnings.warn(
            f"the log ran out in {int(short.sum()):,} of {short.size:,} runs, after "
            f"{counts.min():,.0f} to {counts.max():,.0f} accepted rounds. They are NaN from there "
            "on, and tables show the last recorded round that all runs reached",
            stacklevel=3,
        )
