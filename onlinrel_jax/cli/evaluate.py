"""Compare policies on a labelled table, with no study file."""

import argparse
import re

from onlinrel_jax.analysis.files import prepare_folder, save_in
from onlinrel_jax.analysis.report import report
from onlinrel_jax.cli.options import DEFAULT, add_engine_arguments, engine_options, number
from onlinrel_jax.cli.report import final_values
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.environments.classification import ClassificationBandit
from onlinrel_jax.policies.greedy import EpsilonGreedy, SquareCB
from onlinrel_jax.policies.linucb import LinUCB
from onlinrel_jax.policies.onlinrel import OnLinRel
from onlinrel_jax.policies.thompson import LinTS
from onlinrel_jax.policies.uniform import Uniform
from onlinrel_jax.runtime.simulate import simulate

_LONGEST_DEFAULT_HORIZON = 5000


def column(text: str) -> str | int:
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="FILE", help="delimited text, which may be gzipped; Parquet; or LIBSVM")
    add("--out", metavar="DIR", help="also write the result, the tables and the figures here")
    add("--horizon", type=number, help="the rounds (default: the rows, up to 5,000)")
    add("--seeds", type=number, default=32, help="orders of the rows" + DEFAULT)
    add("--root-seed", type=number, default=0, help="changes every draw" + DEFAULT)
    add_engine_arguments(parser)

    # These go to `from_file` under their own names, and only if they are given.
    add = parser.add_argument_group("the table", argument_default=argparse.SUPPRESS).add_argument
    add("--label", type=column, help="a column's name; or its position, which implies no header")
    for name, about in {
        "features": "to use",
        "drop": "not to use",
        "categorical": "of codes",
    }.items():
        add(f"--{name}", type=column, nargs="+", metavar="COLUMN", help=f"columns {about}")
    add("--missing", choices=("refuse", "mean"), help="what to do where a number is missing")
    add("--resample", action="store_true", help="draw rows with replacement")
    for step in ("one-hot", "standardize", "intercept", "normalize"):
        add(
            f"--no-{step}", dest=step.replace("-", "_"), action="store_false", help="skip that step"
        )
    add("--format", choices=("csv", "parquet", "libsvm"), help="if the file does not show it")
    add("--header", action="store_true", help="the first row holds names")
    add("--delimiter", help="if it is not a tab, a semicolon, a comma or space")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark")
    add("--skip-rows", type=int, metavar="N", help="lines to skip at the top")
    add("--na-values", nargs="+", metavar="TEXT", help="what means missing, beside ? and nothing")
    add("--multiline", action="store_true", help="quoted cells may run over several lines")
    add("--encoding", help="if it is not UTF-8")


def run(given: argparse.Namespace) -> None:
    settings = ClassificationBandit.file_settings()
    table = ClassificationBandit.from_file(
        **{k: x for k, x in vars(given).items() if k in settings}
    )
    out = None if given.out is None else prepare_folder(given.out)
    longest = min(len(table.rows), _LONGEST_DEFAULT_HORIZON)
    horizon = longest if given.horizon is None else given.horizon
    # A reward of 0 or 1 has a standard deviation of at most a half.
    policies: list[Policy] = [
        LinUCB(),
        OnLinRel(),
        LinTS(scale=0.5),
        SquareCB(),
        EpsilonGreedy(0.05),
        Uniform(),
    ]
    runs = {"seeds": given.seeds, "root_seed": given.root_seed}
    result = simulate(policies, table, horizon, **engine_options(given), **runs)
    print(f"\nRegret is the number of mistakes in {horizon:,.0f} rounds. No policy is tuned.")
    print(final_values(result))
    if out:
        save_in(out, result)
        report(out, result)
        print(f"\nWrote result.nc, the tables and the figures to {out}")
