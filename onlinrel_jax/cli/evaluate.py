"""Compare policies on a labelled table or on a log, with no study file."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

from onlinrel_jax.agent.agent import Agent
from onlinrel_jax.analysis.files import prepare_folder, save_figure, save_in
from onlinrel_jax.analysis.plots.values import plot_values
from onlinrel_jax.analysis.report import report
from onlinrel_jax.analysis.table_files import FORMATS as TABLE_FORMATS
from onlinrel_jax.analysis.table_files import save_table
from onlinrel_jax.cli.options import (
    DEFAULT,
    add_engine_arguments,
    add_file_arguments,
    column,
    engine_options,
    number,
)
from onlinrel_jax.cli.report import final_values
from onlinrel_jax.core.checks import check_choice, check_number
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.environments.classification import ClassificationBandit
from onlinrel_jax.environments.logged import COMBINATIONS, LoggedBandit
from onlinrel_jax.offline.breakdown import ALL, Breakdown
from onlinrel_jax.offline.evaluation import Evaluation
from onlinrel_jax.offline.judging import LOGGED
from onlinrel_jax.offline.reward_models import MODELS
from onlinrel_jax.policies.catalog import POLICIES
from onlinrel_jax.runtime.simulate import simulate

_LONGEST_DEFAULT_HORIZON = 5000
_USUAL_POLICIES = ("LinUCB", "OnLinRel", "LinTS", "SquareCB", "EpsilonGreedy", "Uniform")
# A reward of 0 or 1 has a standard deviation of at most a half.
_SETTINGS = {"LinTS": {"scale": 0.5}, "EpsilonGreedy": {"epsilon": 0.05}}
_OF_ESTIMATES = ("clip", "model", "folds", "samples", "reward_range", "adaptive")
_SHOWN: dict[str, Any] = {"float_format": "{:.4g}".format, "na_rep": "-"}
_SIGNS_OF_A_LOG = ("arm", "reward", "propensity", "probabilities", "uniform", "log")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "path", metavar="FILE", help="delimited text, Parquet, Excel, ARFF, LIBSVM or Vowpal Wabbit"
    )
    add("--out", metavar="DIR", help="also write the tables and the figures here")
    add("--policies", nargs="+", default=_USUAL_POLICIES, metavar="NAME", help="see onlinrel list")
    add("--root-seed", type=number, default=0, help="changes every draw" + DEFAULT)
    add_engine_arguments(parser)

    def group(title: str) -> Any:
        """Its flags are passed on under their own names, and only if they are given."""
        return parser.add_argument_group(title, argument_default=argparse.SUPPRESS).add_argument

    columns = {"type": column, "nargs": "+", "metavar": "COLUMN"}
    add = group("a labelled table")
    add("--label", type=column, help="a column's name; or its position, which implies no header")
    add("--label-separator", metavar="TEXT", help="what stands between the labels of one row")
    add("--rewards", **columns, help="in place of a label, what each arm pays")
    add("--drop", **columns, help="columns not to use")
    add("--resample", action="store_true", help="draw rows with replacement")
    add("--horizon", type=number, default=None, help="the rounds (default: the rows, up to 5,000)")
    add("--seeds", type=number, default=32, help="orders of the rows" + DEFAULT)

    add = group("a log")
    for name, about in {
        "arm": "the arm that was played",
        "reward": "what it paid",
        "propensity": "the probability with which it was chosen",
        "available": "the arms on offer, as 0,2",
        "position": "the arm's place in a list (default: a column of that name)",
    }.items():
        add(f"--{name}", type=column, metavar="COLUMN", help=about)
    add("--probabilities", metavar="PATTERN", help="the columns of all arms', as probability_{}")
    about = "whether the log's policy learnt as it went (default: if its choices drift)"
    add("--adaptive", action=argparse.BooleanOptionalAction, help=about)
    add("--no-position", dest="position", action="store_false", help="ignore such a column")
    add("--log", action="store_true", help="it is Vowpal Wabbit's log, which names its own columns")
    add("--uniform", action="store_true", help="all arms on offer were equally likely")
    add("--arms", nargs="+", metavar="LABEL", help="all arms, if some are never played")
    add("--arm-features", **columns, help="a pattern such as arm{}_, or the columns arm by arm")
    add("--combine", choices=COMBINATIONS, help="how to use features of both rounds and arms")
    add("--agents", nargs="+", metavar="FILE", help="also judge these files of Agent.save")
    add("--clip", type=float, help="the largest weight that a row may have")
    add("--model", choices=MODELS, help="of the rewards (default: logistic for 0 and 1)")
    add("--folds", type=number, help="the parts that the log is dealt into (default: 5)")
    add("--samples", type=number, help="choices drawn in each row to find a probability")
    add("--reward-range", type=float, nargs=2, metavar=("LEAST", "MOST"), help="of one reward")
    add("--level", type=float, help="the level of the intervals (default: 0.95)")

    add = group("the features")
    add("--features", **columns, help="columns to use (default: all of a table's, none of a log's)")
    add("--categorical", **columns, help="columns of codes, to take as they are written")
    add("--missing", choices=("refuse", "mean"), help="what to do where a number is missing")
    width = {"type": number, "metavar": "N"}
    add("--hash-features", **width, help="hash LIBSVM's or Vowpal Wabbit's into N columns")
    add("--hash-arm-features", **width, help="the same for those of each arm")
    for step in ("one_hot", "standardize", "intercept", "normalize"):
        flag = f"--{step.replace('_', '-')}"
        add(flag, action=argparse.BooleanOptionalAction, help="take that step (default), or not")
    add_file_arguments(parser)


def run(given: argparse.Namespace) -> None:
    flags = vars(given)
    is_log = any(name in flags for name in _SIGNS_OF_A_LOG)
    of_log = {*LoggedBandit.file_settings(), *_OF_ESTIMATES, "agents", "level"}
    of_table = set(ClassificationBandit.file_settings())
    misplaced = set(flags) & (of_table - of_log if is_log else of_log - of_table)
    if is_log and (given.horizon is not None or given.seeds != 32):
        misplaced.add("seeds" if given.horizon is None else "horizon")
    if misplaced:
        owner = "a labelled table, and not for a log" if is_log else "a log, which needs --arm"
        raise SettingError(f"--{min(misplaced).replace('_', '-')} is for {owner}")
    for name in given.policies:
        check_choice("each of --policies", name, POLICIES)
    policies = {name: POLICIES[name](**_SETTINGS.get(name, {})) for name in given.policies}
    (_on_log if is_log else _on_table)(policies, given)


def _read(kind: Any, flags: dict[str, Any]) -> Any:
    return kind.from_file(**{k: x for k, x in flags.items() if k in kind.file_settings()})


def _on_table(policies: dict[str, Policy], given: argparse.Namespace) -> None:
    table = _read(ClassificationBandit, vars(given))
    out = None if given.out is None else prepare_folder(given.out)
    longest = min(len(table.rows), _LONGEST_DEFAULT_HORIZON)
    horizon = longest if given.horizon is None else given.horizon
    runs = {"seeds": given.seeds, "root_seed": given.root_seed}
    result = simulate(policies, table, horizon, **engine_options(given), **runs)
    meaning = "the reward that is lost" if "rewards" in given else "the number of mistakes"
    print(f"\nRegret is {meaning} in {horizon:,.0f} rounds. No policy is tuned.")
    print(final_values(result))
    if out:
        save_in(out, result)
        report(out, result)
        print(f"\nWrote result.nc, the tables and the figures to {out}")


def _on_log(policies: dict[str, Any], given: argparse.Namespace) -> None:
    flags = dict(vars(given))
    check_number("level", level := flags.get("level", 0.95), above=0, below=1)
    if len(flags.get("arm_features", ())) == 1:  # A pattern.
        (flags["arm_features"],) = flags["arm_features"]
    agents = {path: Agent.load(path) for path in flags.get("agents", ())}
    log = _read(LoggedBandit, flags)
    out = None if given.out is None else prepare_folder(given.out)
    options = {name: flags[name] for name in _OF_ESTIMATES if name in flags}
    found = Evaluation.of(
        {LOGGED: LOGGED} | policies | agents, log, seed=given.root_seed, **options
    )
    tables = _tables(found, level)
    values, gains = (x.drop(columns="level") for x in tables.values())
    values = values.round({"effective_sample_size": 0}).astype({"effective_sample_size": int})
    gains = gains[gains["estimator"] == "dr"][
        ["policy", "difference", "se", "low", "high", "p_adjusted"]
    ]
    each = "a position" if log.positions.labels else "a round"
    print(f"\nReward {each}, with {100 * level:g}% intervals. No policy is tuned.")
    if found.adaptive:
        print("The log is adaptive, so each has learnt from its start, and is judged on the rest.")
    else:
        print("Each has learnt from a part of the log, and is judged on other rows.")
    print(values.set_index(["policy", "estimator"]).to_string(**_SHOWN))
    print("\nGain over the log's own policy, doubly robust, with intervals that all hold together")
    print(gains.to_string(index=False, **_SHOWN))
    by_position = _tables(Breakdown(found), level) if log.positions.labels else {}
    if by_position:
        _print_positions(by_position["values"])
    if out:
        _write(out, tables, by_position)


def _tables(found: Evaluation | Breakdown, level: float) -> dict[str, pd.DataFrame]:
    return {
        "values": found.values(level).reset_index(),
        "differences": found.differences(level, LOGGED, "holm"),
    }


def _print_positions(values: pd.DataFrame) -> None:
    values = values[(values["estimator"] == "dr") & (values["position"] != ALL)]
    values = values.set_index(["position", "policy"])[["mean", "se", "low", "high"]]
    print(
        "\nReward at each position, doubly robust. Policies fill them in the order of their choice."
    )
    print(values.to_string(**_SHOWN))


def _write(
    out: Path, tables: dict[str, pd.DataFrame], by_position: dict[str, pd.DataFrame]
) -> None:
    from matplotlib.figure import Figure  # Here, because importing it takes half a second.

    for name, table in (tables | {f"{k}_by_position": x for k, x in by_position.items()}).items():
        for suffix in TABLE_FORMATS:
            save_table(table, Path(out, name + suffix))
    for name, table in tables.items():
        save_figure(plot_values(table, figure=Figure), Path(out, name))
    print(f"\nWrote the tables and the figures to {out}")
