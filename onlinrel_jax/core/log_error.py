"""The standard error that all replays of one log share, and what a result keeps to find it."""

import numpy as np
import xarray as xr

from onlinrel_jax.core.environment import Log
from onlinrel_jax.core.result import DIMS, RUN_DIMS

# These are coordinates, which follow selections and joins, and which arithmetic leaves alone. An
# axis of their own, of length 1, keeps them from clinging to `result["reward"]`.
LOG_AXIS = "log_source"
RUN_SUMS = ("log_reward", "log_squared_reward")
LOG_FACTS = ("log_rounds", "log_variance", "log_unseen_variance")
LOG_COORDINATES = dict.fromkeys(RUN_SUMS, DIMS) | dict.fromkeys(LOG_FACTS, ("policy",))


def facts_of(log: Log) -> tuple[float, float, float]:
    """The `LOG_FACTS`.

    The unseen variance is what two more clicks would add: without it, bands on rare clicks are
    too narrow. It is Agresti and Coull's correction, with a click's size read from the moments.
    """
    squares = (log.rewards - log.rewards.mean()) ** 2
    squared_click = (squares**2).sum() / squares.sum() if np.ptp(log.rewards) else 1
    return log.rounds, log.rewards.var(), 2 * squared_click / log.rounds


def log_error(
    reward: xr.DataArray,
    squared_reward: xr.DataArray,
    log_rounds: xr.DataArray,
    log_variance: xr.DataArray,
    unseen_variance: xr.DataArray,
) -> xr.DataArray:
    """Of the cumulative reward, from the `RUN_SUMS` and the `LOG_FACTS`.

    A log holds about `log_rounds` independent rounds of any one policy. However many seeds replay
    it, a mean reward is therefore uncertain by the reward's standard deviation over their root.
    """
    rounds = reward["round"]
    mean, square = (x.mean(RUN_DIMS, skipna=False) / rounds for x in (reward, squared_reward))
    # The log's own variance is a floor, since a policy may happen to meet no click at all.
    variance = (square - mean**2).clip(min=log_variance) + unseen_variance
    return (rounds * (variance / log_rounds) ** 0.5).transpose("policy", ..., "round")
