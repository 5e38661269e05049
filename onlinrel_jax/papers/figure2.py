"""The paper's Figure 2, with error bars."""

import json
import textwrap
from typing import TYPE_CHECKING, Any

import xarray as xr

from onlinrel_jax.analysis.plots.curves import draw_bands
from onlinrel_jax.analysis.plots.layout import NewFigure, add_legend, pyplot_figure, set_title
from onlinrel_jax.analysis.plots.styles import Looks
from onlinrel_jax.analysis.statistics.bands import band
from onlinrel_jax.analysis.text import metric_name
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.policies.linrel import LinRel
from onlinrel_jax.policies.onlinrel import OnLinRel
from onlinrel_jax.policies.suplin import SupLinRel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VECTORS = {
    "sphere": "uniform on the unit sphere",
    "positive": "uniform on the unit sphere's positive orthant",
    "gaussian": "with standard normal components",
    "cube": "with components uniform in ±1/√d",
}
_EXPLORE = {"widest": "the widest arm", "ucb": "the wide arm of highest ucb"}


def figure2_policies(
    delta: float = 0.1, width_scale: float = 1.0, residual: bool = False, explore: str = "widest"
) -> dict[str, Policy]:
    """The paper's three policies, labelled and ordered as it ranks them."""
    return {
        "LinRel": LinRel(delta, width_scale),
        "OnLinRel": OnLinRel(delta, width_scale, residual),
        "SupLinRel": SupLinRel(delta, width_scale, explore=explore),
    }


def plot_figure2(
    result: xr.Dataset,
    *,
    level: float = 0.95,
    kind: str = "pointwise",
    metric: str = "regret",
    figure: NewFigure = pyplot_figure,
) -> "Figure":
    """Two panels: all three policies, and the lower two on a scale that shows their bands.

    `result` comes from simulating `figure2_policies` on a `LinearBandit`. The other arguments are
    those of `plot_regret`.
    """
    bands = band(result, level, kind=kind, metric=metric)
    drawn = figure(figsize=(7.2, 3.7), layout="constrained")
    whole, close_up = drawn.subplots(1, 2)
    for ax, title, shown in [
        (whole, "(a) All three policies", None),
        (close_up, "(b) LinRel and OnLinRel, enlarged", ["LinRel", "OnLinRel"]),
    ]:
        add_legend(
            ax, list(draw_bands(ax, bands, Looks(shown).of(bands["policy"].values)).values())
        )
        ax.set(xlabel="Round", ylabel=metric_name(metric))
        set_title(ax, title, "medium")
    if bands["mean"].min() >= 0:
        close_up.set_ylim(bottom=0)
    settings = "; ".join([paper_settings(result), *open_choices(result).values()])
    caption = [f"Shading: {bands.attrs['description']}.", textwrap.fill(f"{settings}.", 125)]
    drawn.supxlabel("\n".join(caption), fontsize=7.5, x=0.01, ha="left")
    return drawn


def paper_settings(result: xr.Dataset) -> str:
    """The settings for which the paper gives values, as this result has them."""
    environment, policies = _settings(result)
    delta = policies["OnLinRel"]["delta"]
    return f"d = {environment['dim']}, T = {result.attrs['horizon']}, δ = {delta:g}"


def open_choices(result: xr.Dataset) -> dict[str, str]:
    """What the paper leaves open or we add, as this result has it, by the name of the setting."""
    environment, policies = _settings(result)
    onlinrel = policies["OnLinRel"]
    noise = {"gaussian": "Gaussian", "student": f"Student-t({environment['noise_df']:g})"}
    scale, fixed = environment["theta_scale"], environment["fixed_arms"]

    def drawn(setting: str) -> str:
        return _VECTORS.get(str(environment[setting]), "as given")

    choices = {
        "arms": f"K = {environment['arms']} {'fixed' if fixed else 'fresh'} arms",
        "features": f"features {drawn('features')}",
        "theta": f"θ {drawn('theta')}" + (f", times {scale:g}" if scale != 1 else ""),
        "noise": f"{noise.get(environment['noise'], environment['noise'])} noise of variance "
        f"{environment['noise_sd'] ** 2:.4g} (sd {environment['noise_sd']:.4g})",
        "explore": f"SupLinRel explores {_EXPLORE[policies['SupLinRel']['explore']]}",
    }
    if onlinrel["width_scale"] != 1:
        choices["width_scale"] = f"β is multiplied by {onlinrel['width_scale']:g}"
    if onlinrel["residual"]:
        choices["residual"] = "OnLinRel's width includes its residual, unlike the paper's"
    return choices


def _settings(result: xr.Dataset) -> tuple[Any, Any]:
    return json.loads(result.attrs["environment"]), json.loads(result.attrs["policies"])
