"""Flags that several commands share."""

import argparse
from typing import Any

from onlinrel_jax.analysis.statistics.bands import BANDS
from onlinrel_jax.backend.devices import DEVICES
from onlinrel_jax.core.result import METRICS

DEFAULT = " (default: %(default)s)"


def number(text: str) -> int | float:
    """A count may be typed as 1e5. Whoever receives it checks that it is whole."""
    return int(text) if text.lstrip("-").isdecimal() else float(text)


def add_band_arguments(parser: argparse.ArgumentParser, metrics: Any = METRICS) -> None:
    add = parser.add_argument_group("figures and tables").add_argument
    add("--band", choices=BANDS, default="pointwise", help="the kind of band" + DEFAULT)
    add("--level", type=float, default=0.95, help="the level of the band" + DEFAULT)
    add("--metric", choices=metrics, default="regret", help="what to show (default: regret)")


def add_engine_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", choices=DEVICES, help="where to simulate (default: the GPUs, if any)")
    add("--no-progress", dest="progress", action="store_false", help="hide the progress bar")


def engine_options(given: argparse.Namespace) -> dict[str, Any]:
    return {"device": given.device, "progress": given.progress}
