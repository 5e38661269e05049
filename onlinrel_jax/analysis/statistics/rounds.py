"""Finds the round at which a table is taken."""

from collections.abc import Callable

import xarray as xr

from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import METRICS, RUN_DIMS


def round_picker(
    curves: xr.DataArray, round: int | None, *, of_log: bool = False
) -> Callable[[xr.DataArray], xr.DataArray]:
    """What selects that round, or the last, from an array like `curves`."""
    rounds, known = curves["round"], curves.notnull()
    if round is None:
        others = set(curves.dims) - {"horizon", "round"}
        reached = known.all(others) if of_log else known.any(others)
        if of_log and not reached.any():
            raise SettingError(
                f"the log ran out in some runs before round {rounds.min().item():,}, the first "
                "that was recorded: lower the horizon, or use ol.estimate_value"
            )
        place = rounds.where(reached, 0).argmax("round").variable
    elif round in rounds.values:
        place = rounds.values.tolist().index(round)
    else:
        raise SettingError(f"round {round!r} was not recorded")
    if curves.name in METRICS and "horizon" not in curves.dims and not of_log:
        known = known.any(set(RUN_DIMS) & set(curves.dims))
        if (known.any("round") & ~known.isel(round=place)).any():
            raise SettingError(
                f"round {rounds[place].item():,} was not recorded in all of the result, as when "
                "results with different horizons are joined: name a round that they all have"
            )
    return lambda values: values.isel(round=place)
