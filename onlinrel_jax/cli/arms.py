"""Estimate what each arm of a finished trial pays, from its file."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

from onlinrel_jax.analysis.files import prepare_folder
from onlinrel_jax.analysis.table_files import FORMATS, save_table
from onlinrel_jax.cli.options import DEFAULT, add_file_arguments, column, number
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.trials import logs
from onlinrel_jax.trials.arms import ALLOCATIONS, METHODS, TEXTBOOK, estimate_arms

_NOT_OF_THE_FILE = ("command", "out", "versus", "path")
_OF_ANALYSIS = ("method", "level", "allocation", "decay", "batch", "reward_range", "contextual")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="FILE", help="a row for each participant: text, Parquet or Excel")
    add("--method", choices=METHODS, default="weighted", help="the estimator" + DEFAULT)
    add(
        "--versus",
        metavar="ARM",
        help="the control (default: the first in sorted order)",
    )
    add("--level", type=float, default=0.95, help="the level of each interval" + DEFAULT)
    add("--out", metavar="DIR", help="also write the tables here")

    add = parser.add_argument_group("the columns", argument_default=argparse.SUPPRESS).add_argument
    for name, about in {
        "arm": "the arm that was given (default: arm)",
        "reward": "the outcome (default: reward)",
        "propensity": "the given arm's probability, which is enough for two arms",
        "order": "numbers or times, if the rows are not in order",
        "available": "the arms on offer, as 0,2",
        "wave": "for the method batched",
    }.items():
        add(f"--{name}", type=column, metavar="COLUMN", help=about)
    add("--categorical", type=column, nargs="+", metavar="COLUMN", help="to take as it is written")
    about = "those of all arms: a pattern (default: probability_{}), or ARM=COLUMN for each"
    add("--probabilities", nargs="+", metavar="COLUMNS", help=about)
    add("--arms", nargs="+", metavar="LABEL", help="all arms, in the order in which to show them")

    add = parser.add_argument_group("the method", argument_default=argparse.SUPPRESS).add_argument
    add("--allocation", choices=ALLOCATIONS, help="of the weights (default: two-point)")
    add("--decay", type=float, help="the power of the round by which the floor fell (default: 0.7)")
    add("--batch", type=number, help="the rows in a wave, in place of --wave")
    add("--reward-range", type=float, nargs=2, metavar=("LEAST", "MOST"), help="for anytime")
    about = "whether arms were chosen by a context (default: if the probabilities jump)"
    add("--contextual", action=argparse.BooleanOptionalAction, help=about)
    add_file_arguments(parser)


def run(given: argparse.Namespace) -> None:
    flags = {k: x for k, x in vars(given).items() if k not in _NOT_OF_THE_FILE}
    analysis = {name: flags.pop(name) for name in _OF_ANALYSIS if name in flags}
    if "probabilities" in flags:
        flags["probabilities"] = _probabilities(flags["probabilities"])
    trial = logs.of_file(given.path, **flags)
    if trial.runs.size > 1:
        raise SettingError(f"{given.path} holds {trial.runs.size:,} runs: use ol.estimate_arms")
    versus = trial.labels[0] if given.versus is None else given.versus
    values, differences = (estimate_arms(trial, versus=x, **analysis) for x in (None, versus))
    tables = {"arms": _table(values), "differences": _table(differences)}
    tables["arms"].insert(1, "plays", trial.tally(slice(1)).plays[0, 0])
    tables["differences"].insert(1, "versus", differences.attrs["versus"])
    out = None if given.out is None else prepare_folder(given.out)

    print(f"{len(trial.rounds):,} rows, by the method {given.method!r}", end=", ")
    print(f"with {100 * given.level:g}% intervals that each hold alone")
    for table in tables.values():
        print("", table.to_string(index=False, float_format="{:.4g}".format, na_rep="-"), sep="\n")
    if given.versus is None:
        print("\n--versus names another arm as the control.")
    if given.method in TEXTBOOK:
        print("\nThese intervals take no account of adapting, and may be too narrow.")
    if values.attrs["contextual"] and "contextual" not in analysis:
        print("\nThe arms may have been chosen by a context, and the weights allow for that.")
        print("If they were not, --no-contextual gives narrower intervals.")
    if out:
        for name, table in tables.items():
            for suffix in FORMATS:
                save_table(table.assign(level=given.level), Path(out, name + suffix))
        print(f"\nWrote the tables to {out}")


def _probabilities(words: list[str]) -> Any:
    if all("=" in word for word in words):
        return {label: column(name) for label, name in (word.split("=", 1) for word in words)}
    return words[0] if len(words) == 1 else list(map(column, words))


def _table(found: Any) -> pd.DataFrame:
    return found.to_dataframe().reset_index()[["arm", *found]]
