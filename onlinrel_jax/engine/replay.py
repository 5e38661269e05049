"""Replay: each policy reads on through a log until a row accepts its choice."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from onlinrel_jax.core.batching import any_run, take, where
from onlinrel_jax.core.environment import Log, Round
from onlinrel_jax.core.policy import Choice, Offer, Policy
from onlinrel_jax.core.result import ACCEPTED, DIMS, LOG_ERROR
from onlinrel_jax.engine import protocol

SUMS = ("reward", "squared_reward", ACCEPTED)  # A replay keeps these in place of METRICS.


class Search(NamedTuple):
    rows_read: Int[Array, ""]
    found: Bool[Array, ""]
    choice: Choice


def search(
    draw_row: Callable[[Array], tuple[Round, Offer, PRNGKeyArray]],
    rows: int,
    policy: Policy,
    state: Any,
    rows_read: Int[Array, ""],
) -> Search:
    """Offer the policy row after row, with its state and its round as they are."""

    def try_next(rows_read: Array) -> Search:
        drawn, offer, key = draw_row(jnp.minimum(rows_read + 1, rows))
        choice = jax.tree.map(jnp.asarray, protocol.select(policy, state, offer, key))
        # A faulty choice also ends the search, so that the step reports it.
        faulty = jnp.stack(list(protocol.choice_faults(choice, offer).values())).any()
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
    """Turn a replay's last two `SUMS` into each run's accepted rounds, and the log's own error.

    A log holds about `log.rounds` independent rounds of any one policy. However many seeds replay
    it, a mean reward is therefore uncertain by the reward's standard deviation over their root.
    """
    rounds = curves["round"]
    mean, square = (curves[name].mean(DIMS[1:3], skipna=False) / rounds for name in SUMS[:2])
    # The log's own variance is a floor, since a policy may happen to meet no click at all.
    variance = (square - mean**2).clip(min=log.rewards.var())
    error = rounds * np.sqrt((variance + _unseen_variance(log)) / log.rounds)
    accepted = curves[ACCEPTED].isel(round=-1, drop=True).astype(np.int64)
    described = {
        ACCEPTED: accepted.assign_attrs(long_name="rounds accepted"),
        LOG_ERROR: error.transpose("policy", "round").assign_attrs(
            long_name="standard error of the reward that is due to the log"
        ),
    }
    curves["reward"].attrs["ancillary_variables"] = LOG_ERROR
    return curves.drop_vars(SUMS[1]).assign(described)


def _unseen_variance(log: Log) -> float:
    """What two more clicks would add. Without it, bands on rare clicks are too narrow.

    This is Agresti and Coull's correction, with a click's size read from the rewards' moments.
    """
    squares = (log.rewards - log.rewards.mean()) ** 2
    squared_click = (squares**2).sum() / squares.sum() if np.ptp(log.rewards) else 1
    return 2 * squared_click / log.rounds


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
