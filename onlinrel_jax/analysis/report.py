"""All the tables and figures of a result, written to a folder."""

import contextlib
import itertools
import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from onlinrel_jax.analysis.files import PathLike, load, prepare_folder, replacing, save_figure
from onlinrel_jax.analysis.paper_table import paper_table
from onlinrel_jax.analysis.plots.curves import plot_regret
from onlinrel_jax.analysis.plots.distributions import plot_distribution
from onlinrel_jax.analysis.plots.layout import TooLargeToDraw
from onlinrel_jax.analysis.plots.sweeps import (
    plot_differences,
    plot_heatmap,
    plot_sweep,
)
from onlinrel_jax.analysis.statistics.grids import policy_axes, summary_table
from onlinrel_jax.analysis.statistics.problems import swept_dims
from onlinrel_jax.analysis.statistics.runs import main_metric, members_of, metrics_in
from onlinrel_jax.analysis.statistics.tables import compare
from onlinrel_jax.analysis.table_files import FORMATS, save_table
from onlinrel_jax.core.result import is_censored

_MOST_POLICIES_IN_ALL_PAIRS = 5
_MOST_CELLS = 500  # Of a table for print.
_MANIFEST = ".report.json"


def report(
    folder: PathLike,
    result: xr.Dataset | None = None,
    *,
    level: float = 0.95,
    kind: str = "pointwise",
    metric: str | None = None,
    baseline: str | None = None,
    heatmap: tuple[str, str] | None = None,
) -> list[Path]:
    """Write the tables and figures of `result` to a folder, and return their paths.

    Files of the folder's previous report that this one lacks are removed, so none is stale.

    Args:
        folder: where to write.
        result: by default, the folder's result.nc.
        level, kind, metric: as in `band`. The metric is by default regret, or for a log reward,
            and then each of `simulate`'s `metrics` gets files too, as switches.summary.csv.
        baseline: the policy that the others are compared with. By default all pairs are
            compared, or, among more than five policies, each with the first.
        heatmap: the two swept settings of the heat map. By default, the first two.
    """
    result = load(Path(folder) / "result.nc") if result is None else result
    options: dict[str, Any] = {
        "level": level,
        "kind": kind,
        "baseline": baseline,
        "heatmap": heatmap,
    }
    tables, drawings = _contents(result, metric or main_metric(result), "", **options)
    for name in [] if metric else _asked_for(result):
        more_tables, more_drawings = _contents(result, name, f"{name}.", **options)
        tables, drawings = tables | more_tables, drawings | more_drawings

    figures = {}
    for name, draw in drawings.items():
        try:
            figures[name] = draw()
        except TooLargeToDraw as error:
            warnings.warn(f"{name}.png is left out: {error}", stacklevel=2)

    folder, written = prepare_folder(folder), []
    for (name, table), suffix in itertools.product(tables.items(), FORMATS):
        written.append(folder / f"{name}{suffix}")
        save_table(table, written[-1])
    if tables["summary"]["runs"].max() > 1 and len(tables["summary"]) <= _MOST_CELLS:
        printed = paper_table(result, metric=metric or main_metric(result), level=level)
        for suffix in (".md", ".tex"):
            written.append(folder / f"table{suffix}")
            printed.save(written[-1])
    for name, figure in figures.items():
        written += save_figure(figure, folder / name)
    _remove_stale(folder, [path.name for path in written])
    return written


def _asked_for(result: xr.Dataset) -> list[str]:
    labels = json.loads(result.attrs.get("metrics", "{}"))
    return [name for label in labels for name in members_of(label, metrics_in(result))]


def _contents(
    result: xr.Dataset,
    metric: str,
    prefix: str,
    *,
    level: float,
    kind: str,
    baseline: str | None,
    heatmap: tuple[str, str] | None,
) -> tuple[dict[str, Any], dict[str, Callable[[], Any]]]:
    """One metric's tables, and what draws its figures, by the names of their files."""
    from matplotlib.figure import Figure  # Here, because importing it takes half a second.

    shown: dict[str, Any] = {"level": level, "kind": kind, "metric": metric}
    tables, drawings = {"summary": summary_table(result, **shown)}, {}
    labels = tables["summary"]["policy"].unique().tolist()
    if baseline is None and len(labels) > _MOST_POLICIES_IN_ALL_PAIRS:
        baseline = labels[0]
    paired: dict[str, Any] = {"level": level, "metric": metric, "baseline": baseline}

    if not is_censored(metric):  # It has no mean until the last run stops.
        drawings["curve" if prefix else metric] = partial(_curves, result, figure=Figure, **shown)
    for axis in (axes := swept_dims(result, metric) + policy_axes(result)):
        drawings[f"sweep-{axis}"] = partial(plot_sweep, result, axis, figure=Figure, **shown)
    if pair := heatmap or _first_pair(axes, tables["summary"]):
        drawings["heatmap"] = partial(plot_heatmap, result, *pair, metric=metric, figure=Figure)
    if len(labels) > 1:
        tables["differences"] = compare(result, **paired)
        drawings["differences"] = partial(plot_differences, result, figure=Figure, **paired)
    if "censored" in tables["summary"] and tables["summary"]["censored"].any():
        drawings = {}  # They would leave out the policies that are slowest to stop.
    if tables["summary"]["mean"].isna().all():  # As when every policy has stopped.
        drawings = {name: x for name, x in drawings.items() if name in ("curve", metric)}
    if is_censored(metric):
        drawings["distribution"] = partial(plot_distribution, result, metric=metric, figure=Figure)
    return {prefix + k: x for k, x in tables.items()}, {prefix + k: x for k, x in drawings.items()}


def _curves(result: xr.Dataset, metric: str, **options: Any) -> Any:
    panels = result if swept_dims(result, metric) else {"": result}
    return plot_regret(panels, metric=metric, **options)[0].figure


def _first_pair(axes: list[str], table: Any) -> tuple[str, str] | None:
    """The first two swept settings that some policy has both of."""
    pairs = itertools.combinations(axes, 2)
    return next((pair for pair in pairs if len(table.dropna(subset=list(pair)))), None)


def _remove_stale(folder: Path, written: list[str]) -> None:
    manifest = folder / _MANIFEST
    with contextlib.suppress(OSError, ValueError, TypeError):  # None yet, or a damaged one.
        for name in set(json.loads(manifest.read_bytes())) - set(written):
            (folder / Path(name).name).unlink(missing_ok=True)
    with replacing(manifest) as scratch:
        scratch.write_text(json.dumps(written), encoding="utf-8")
