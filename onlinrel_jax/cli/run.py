"""Run a study file. Run it again to go on after an interruption."""

import argparse

from onlinrel_jax.cli.options import DEFAULT, add_engine_arguments, engine_options
from onlinrel_jax.cli.report import final_values
from onlinrel_jax.core.result import WINNER
from onlinrel_jax.study.study import Study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("study", metavar="STUDY.toml", help="the study file")
    add("--out", metavar="DIR", default="out", help="where to write" + DEFAULT)
    add("--dry-run", action="store_true", help="only show the runs, memory and disk needed")
    add("--scheduler", metavar="ADDRESS", help="simulate on this Dask scheduler's workers")
    add_engine_arguments(parser)


def run(given: argparse.Namespace) -> None:
    study = Study.from_file(given.study)
    if given.dry_run:
        print(study.cost(given.out, device="cpu" if given.scheduler else given.device))
        return
    result = study.run(given.out, client=given.scheduler, **engine_options(given))
    attrs = result.attrs
    print(final_values(result))
    if WINNER in result.coords:
        print(f"\nPicked on other instances\n{result[WINNER].to_series().to_string(max_rows=80)}")
    print(f"\nSimulated {attrs['new_runs']:,} new runs")
    print(f"Compile time {attrs['compile_seconds']:.1f} s, run time {attrs['run_seconds']:.1f} s")
    print(f"Wrote result.nc, the tables and the figures to {given.out}")
