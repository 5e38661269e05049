"""The regret bound of the paper's Theorem 1."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from onlinrel_jax.analysis.plots.curves import plot_regret
from onlinrel_jax.analysis.plots.layout import add_legend, pyplot_figure
from onlinrel_jax.analysis.text import text_of
from onlinrel_jax.core.checks import as_array, as_count, check_number
from onlinrel_jax.core.errors import SettingError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def regret_bound(
    horizon: Any, *, dim: int, arms: int, c: float, delta: float = 0.1, min_norm: float = 1.0
) -> Any:
    """Theorem 1: under Condition 1, with probability 1 − δ, OnLinRel's regret is at most

        2d sqrt(2T ln(2TK/δ)) / (min_norm² (1 − c)) + 2d / (1 − c).

    Args:
        horizon: T, or a list of several.
        dim, arms, delta: d, K and δ.
        c: the constant of Condition 1, below 1. See `estimate_c`.
        min_norm: the smallest norm of a played vector. Our copy of the paper could also mean its
            first power; for that reading, pass its square root.

    Example:
        >>> import onlinrel_jax as ol
        >>> round(ol.regret_bound(5000, dim=5, arms=10, c=0.957))
        86673
    """
    horizons = as_array("horizon", horizon, **{"horizons": None} if np.ndim(horizon) else {})
    check_number("horizon", horizons.min(), at_least=1)
    dim, arms = as_count("dim", dim), as_count("arms", arms)
    check_number("c", c, at_least=0, below=1)
    check_number("delta", delta, above=0, below=1)
    check_number("min_norm", min_norm, above=0)
    horizons = horizons.astype(float)
    growth = np.sqrt(2 * horizons * np.log(2 * horizons * arms / delta))
    return 2 * dim * (growth / min_norm**2 + 1) / (1 - c)


def plot_bound(
    result: xr.Dataset,
    ax: "Axes | None" = None,
    *,
    c: float,
    delta: float | None = None,
    min_norm: float = 1.0,
    **options: Any,
) -> "Axes":
    """`plot_regret` on a logarithmic axis, under Theorem 1's bound for each round as a horizon.

    d and K are the result's, and δ is by default that of its OnLinRel. `c` and `min_norm` are as
    in `regret_bound`, and the other options go to `plot_regret`.
    """
    if "regret" not in options.get("metric", "regret"):
        raise SettingError("metric must be a regret, since that is what the theorem bounds")
    if options.get("per") or options.get("baseline"):
        raise SettingError("per and baseline cannot be used, since the bound is on regret itself")
    sizes = [result.coords.get(name, result.attrs.get(name)) for name in ("dim", "arms")]
    if any(size is None for size in sizes):
        raise SettingError("result has lost its dim or arms: select from it without drop=True")
    ax = ax or pyplot_figure(figsize=(8, 4.5), layout="constrained").subplots()
    plot_regret(result, ax, **options)
    delta = _delta_of(result) if delta is None else delta
    dim, arms = np.array(sizes).tolist()
    rounds = ax.lines[-1].get_xdata()
    bound = regret_bound(rounds, dim=dim, arms=arms, c=c, delta=delta, min_norm=min_norm)
    label = f"Theorem 1, c = {text_of(c)}, δ = {text_of(delta)}"
    ax.plot(rounds, bound, color="0.45", lw=2, label=label)
    ax.set_yscale("log")
    add_legend(ax, ax.lines, beside=True)
    return ax


def _delta_of(result: xr.Dataset) -> float:
    policies = json.loads(result.attrs["policies"])
    shown = (policies[label] for label in np.atleast_1d(result["policy"]))
    deltas = {policy["delta"] for policy in shown if policy["kind"] == "OnLinRel"}
    if len(deltas) != 1:
        raise SettingError("delta is needed, since the result has no OnLinRel or several deltas")
    return deltas.pop()
