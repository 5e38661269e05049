"""How the final values of the runs are spread."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from onlinrel_jax.analysis.plots import layout
from onlinrel_jax.analysis.plots.layout import NewFigure, pyplot_figure
from onlinrel_jax.analysis.plots.styles import Looks
from onlinrel_jax.analysis.statistics.problems import Results, problems_in, usual_columns
from onlinrel_jax.analysis.statistics.runs import Runs
from onlinrel_jax.analysis.text import metric_name, round_name
from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import is_censored

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_STEPS = 2000
_CAPTIONS = {
    "ecdf": "The share of runs at or below each value",
    "box": "Boxes: the median and the quartiles. Whiskers: 5% and 95% of the runs",
}


def plot_distribution(
    result: Results,
    *,
    metric: str = "regret",
    kind: str = "ecdf",
    round: int | None = None,
    scale: str | None = None,
    order: Sequence[str] | None = None,
    colors: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
    width: float | None = None,
    columns: int | None = None,
    caption: bool = True,
    figure: NewFigure = pyplot_figure,
) -> "Figure":
    """Draw the distribution of the runs' final regrets, stopping times or other `metric`.

    `kind` is "ecdf", for the share of runs at or below each value, or "box". `scale` is that of the
    values, and `round` is a recorded one. The other arguments are those of `plot_regret`.
    """
    check_choice("kind", kind, _CAPTIONS)
    problems = problems_in(result, metric)
    layout.check_size(panels=len(problems))
    finals = [Runs.of(own, metric).at(round) for own in problems.values()]
    values = [_by_policy(runs) for runs in finals]
    if not any(values):
        raise SettingError(
            f"no policy has a {metric} at that round, as when all have stopped: name an earlier "
            "round, or draw the metric 'stopping_time'"
        )
    held = (str(name) for runs in finals for name in runs.curves["policy"].values)
    looks = Looks(order, colors, labels).of(held)
    looks = {name: x for name, x in looks.items() if any(name in own for own in values)}
    layout.check_size(lines=len(looks))
    if kind == "box" and any(np.isinf(own.get(x, 0)).any() for own in values for x in looks):
        raise SettingError("some runs have not stopped, which a box cannot show: use kind 'ecdf'")

    across = usual_columns(result, metric, len(problems))
    drawn = layout.panels(list(problems), across, figure, width=width, columns=columns)
    lines = {}
    for ax, own in zip(drawn.axes, values, strict=True):
        for place, (name, look) in enumerate(looks.items()):
            if name in own:
                lines[name] = (_ecdf if kind == "ecdf" else _box)(ax, own[name], place, look)
        limits = {"ylim": (-0.02, 1.02)}, {"xticks": [], "xlim": (-0.6, len(looks) - 0.4)}
        ax.set(**limits[kind == "box"])
    names = metric_name(metric), "Share of runs"
    layout.label_axes(drawn.axes, *(names if kind == "ecdf" else ("", names[0])))
    layout.set_scales(drawn.axes, **{"xscale" if kind == "ecdf" else "yscale": scale})
    when = round_name(pd.DataFrame({"round": [x.curves["round"].item() for x in finals]}))
    about = f"At {when}. {_CAPTIONS[kind]}; {'; or '.join(dict.fromkeys(map(str, finals)))}."
    about += " A curve ends below 1 if some runs have not stopped." * is_censored(metric)
    return layout.finish(drawn, about * caption, [lines[x] for x in looks])


def _by_policy(runs: Runs) -> dict[str, np.ndarray]:
    finals = runs.all_curves("a distribution before the horizon")
    values = {
        str(own["policy"].item()): np.sort(own, axis=None)
        for own in finals.transpose("policy", ...)
    }
    return {name: own for name, own in values.items() if not np.isnan(own).all()}


def _ecdf(ax: "Axes", values: np.ndarray, place: int, look: Any) -> Any:
    known = np.isfinite(values).sum()
    steps = np.unique(np.linspace(0, known - 1, min(known, _MOST_STEPS)).round().astype(int))
    x, shares = (
        np.r_[values[steps[:1]], values[steps]],
        np.r_[0 * steps[:1], steps + 1] / len(values),
    )
    marks = slice(len(x) // 8, None, max(1, len(x) // 4))
    return ax.plot(x, shares, **{"drawstyle": "steps-post", "markevery": marks} | look)[0]


def _box(ax: "Axes", values: np.ndarray, place: int, look: Any) -> Any:
    low, first, median, third, high = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95])
    ax.vlines(place, low, high, color=look["color"], linewidth=1)
    ax.fill_between([place - 0.3, place + 0.3], first, third, color=look["color"], alpha=0.3, lw=0)
    ax.hlines(median, place - 0.3, place + 0.3, color=look["color"], linewidth=1)
    return ax.plot(place, median, **look | {"linestyle": ""})[0]
