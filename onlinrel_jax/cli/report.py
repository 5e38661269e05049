"""Redraw the tables and figures of a folder's result.nc, without simulating."""

import argparse
from pathlib import Path
from typing import Any

import xarray as xr

from onlinrel_jax.analysis.files import load
from onlinrel_jax.analysis.report import report
from onlinrel_jax.analysis.statistics.runs import Runs, main_metric
from onlinrel_jax.analysis.statistics.tables import summarize
from onlinrel_jax.analysis.text import metric_name, round_name
from onlinrel_jax.cli.options import add_band_arguments
from onlinrel_jax.core.errors import SettingError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="the folder that holds result.nc")
    add("--baseline", metavar="LABEL", help="the policy that the others are compared with")
    add("--heatmap", nargs=2, metavar=("X", "Y"), help="the heat map's two swept settings")
    add_band_arguments(parser, metrics=None)  # Any that the result holds.
    parser.set_defaults(metric=None)


def run(given: argparse.Namespace) -> None:
    try:
        result = load(given.folder / "result.nc")
    except FileNotFoundError as error:
        raise SettingError(f"{error}: finish the study with onlinrel run") from error
    shown = {
        "level": given.level,
        "kind": given.band,
        "metric": given.metric or main_metric(result),
    }
    written = report(given.folder, result, baseline=given.baseline, heatmap=given.heatmap, **shown)
    print(final_values(result, **shown))
    print(f"\nWrote to {given.folder}: {', '.join(path.name for path in written)}")


def final_values(result: xr.Dataset, **shown: Any) -> str:
    shown.setdefault("metric", main_metric(result))
    table = summarize(result, **shown)
    metric, band, level = table.iloc[0][["metric", "band", "level"]]
    numbers = table.filter(["mean", "se", "low", "high", "stopped"]).to_string(
        float_format="{:9.2f}".format, na_rep="-", max_rows=80
    )
    kind = "no band" if band == "none" else f"{100 * level:g}% {band} band"
    title = f"{metric_name(metric)} at {round_name(table)}"
    return f"{title}\n{numbers}\nlow, high: {kind}; {Runs.of(result, metric)}"
