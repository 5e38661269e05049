"""A policy's intervals against the truth, in one run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from onlinrel_jax.analysis.plots.layout import NewFigure, finish, panels, pyplot_figure
from onlinrel_jax.analysis.plots.styles import style
from onlinrel_jax.core.checks import as_count
from onlinrel_jax.core.errors import SettingError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ARMS = 12


def plot_intervals(
    run: xr.Dataset, arms: Sequence[int] | None = None, *, figure: NewFigure = pyplot_figure
) -> "Figure":
    """A panel for each arm of `inspect_run`'s result: estimate ± width, and the true mean.

    `arms` are by default the twelve most played. Where arms are drawn afresh in each round, the
    truth is subtracted, so that an interval holds it if it holds 0.
    """
    if not (isinstance(run, xr.Dataset) and {"estimate", "means", "played"} <= set(run)):
        raise SettingError("run must be a result of inspect_run, with one arm a round")
    if run["played"].ndim > 1:
        raise SettingError("run must have one arm a round")
    if run["estimate"].isnull().all():
        raise SettingError(f"{run['policy'].item()} has no estimates and widths to draw")
    plays = np.bincount(run["played"], minlength=run.sizes["arm"])
    arms = (
        np.sort(np.argsort(-plays, kind="stable")[:_MOST_ARMS]).tolist() if arms is None else arms
    )
    arms = [as_count("each of arms", x, least=0, most=len(plays) - 1) for x in arms]
    fresh = bool((run["features"] != run["features"][0]).any())
    estimate, means = (run[name] - fresh * run["means"] for name in ("estimate", "means"))
    # Early intervals can be infinite, so the later ones set the scale.
    later = (abs(estimate - means) + run["width"]).isel(round=slice(run.sizes["round"] // 20, None))
    reach = np.nanquantile(later.where(np.isfinite(later)), 0.95) or 1
    low, high = means.min().item() - 1.2 * reach, means.max().item() + 1.2 * reach

    drawn = panels(
        [f"Arm {arm}, played {plays[arm]:,} times" for arm in arms], min(len(arms), 4), figure
    )
    rounds, colour = run["round"].values, style(0)["color"]
    for ax, arm in zip(drawn.axes, arms, strict=True):
        own, truth, width = (
            x.sel(arm=arm).where(run["available"][:, arm]) for x in (estimate, means, run["width"])
        )
        below, above = ((own + sign * width).clip(low, high) for sign in (-1, 1))
        lines = [
            ax.fill_between(rounds, below, above, color=colour, alpha=0.25, lw=0, label="± width"),
            *ax.plot(rounds, own, color=colour, lw=0.8, label="estimate"),
            *ax.plot(rounds, truth, "k--", lw=1, label="true mean"),
        ]
        chosen = rounds[run["played"] == arm]
        lines += ax.plot(
            chosen, np.full(len(chosen), low), "|", color=style(1)["color"], ms=10, label="played"
        )
        ax.set(
            xlabel="Round",
            ylabel="Less the true mean" if fresh else "Mean reward",
            ylim=(low, high),
        )
    caption = (
        f"{run['policy'].item()}, instance {run['instance'].item()}, seed {run['seed'].item()}."
    )
    return finish(drawn, caption, lines)
