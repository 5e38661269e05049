"""Flags that several commands share."""

import argparse
import re
from typing import Any

from onlinrel_jax.analysis.statistics.bands import BANDS
from onlinrel_jax.backend.devices import DEVICES
from onlinrel_jax.core.result import METRICS
from onlinrel_jax.data.formats.source import FORMATS

DEFAULT = " (default: %(default)s)"


def number(text: str) -> int | float:
    """A count may be typed as 1e5. Whoever receives it checks that it is whole."""
    return int(text) if text.lstrip("-").isdecimal() else float(text)


def column(text: str) -> str | int:
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else text


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the file", argument_default=argparse.SUPPRESS).add_argument
    add("--format", choices=FORMATS, help="if the file's name does not show it")
    add("--header", action="store_true", help="the first row holds names")
    add("--delimiter", help="if it is not a tab, a semicolon, a comma or space")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark")
    add("--skip-rows", type=int, metavar="N", help="lines to skip at the top")
    add("--na-values", nargs="+", metavar="TEXT", help="what means missing, beside ? and nothing")
    add("--multiline", action="store_true", help="quoted cells may run over several lines")
    add("--encoding", help="if it is not UTF-8")
    add("--sheet", help="of a workbook (default: the one with the columns)")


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
