"""Refuses a result whose arms' means are too large for float32 to tell them apart."""

import warnings

import numpy as np
import xarray as xr

from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.ties import TIE_ROUNDINGS
from onlinrel_jax.runtime.redraw import Redrawer
from onlinrel_jax.runtime.request import Request

_NOTABLE_SHARE = 0.05
_ROUNDS_TO_LOOK_AT = 64
_NO_GAP = 1e-12  # Equal arms, but for the rounding of float64.


def check_resolution(request: Request, result: xr.Dataset) -> None:
    """An estimate is some roundings off, and those must be small beside the gaps between arms."""
    if request.dtype != "float32" or not request.ledger.knows_means:
        return
    blur = TIE_ROUNDINGS * np.finfo(np.float32).eps
    reward, regret = (request.keeper.finals(result, name) for name in ("reward", "regret"))
    # A round's regret is about a gap at most, so this spares nearly all calls the drawing below.
    if blur * abs(reward).mean() <= _NOTABLE_SHARE * regret.mean() / 10:
        return
    rounds = range(1, min(request.horizon, _ROUNDS_TO_LOOK_AT) + 1)
    redrawer = Redrawer(request.environment, request.root_seed, "float64")
    drawn, _ = redrawer.untouched(request.instances[0], request.seeds[0], rounds)
    if drawn.means is None:
        return
    means = np.ma.masked_array(drawn.means, ~np.asarray(drawn.available), float)
    size, gap = abs(means).mean(), (means.max(1) - means.mean(1)).mean()
    if blur * size > _NOTABLE_SHARE * gap and gap > _NO_GAP * size:
        blurred = (
            f"the arms' means are about {size:.3g} and differ by about {gap:.2g}, which float32 "
            "can hardly resolve: use dtype float64, or subtract a constant from the rewards"
        )
        if not request.dtype_is_given:
            raise SettingError(blurred)
        warnings.warn(blurred, stacklevel=3)
