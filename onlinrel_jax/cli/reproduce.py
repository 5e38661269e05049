"""Reproduce a published result, and print it beside the measured one."""

import argparse
import textwrap
from pathlib import Path

import pandas as pd
import xarray as xr

from onlinrel_jax.analysis.files import prepare_folder, save_figure, save_in
from onlinrel_jax.analysis.table_files import save_table
from onlinrel_jax.cli.options import DEFAULT, add_engine_arguments, engine_options, number
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.papers.reproduction import RULE, Case
from onlinrel_jax.papers.reproductions import REPRODUCTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", choices=REPRODUCTIONS, help="the experiment")
    add("--all", action="store_true", help="run them all, and print one table")
    add("--out", metavar="DIR", help="also write the result, the table and the figure here")
    add("--instances", type=number, help="runs (default: each experiment's own)")
    add("--root-seed", type=number, default=0, help="changes every draw" + DEFAULT)
    add_engine_arguments(parser)


def run(given: argparse.Namespace) -> None:
    if given.all == (given.name is not None):
        raise SettingError(f"give either --all or one name of: {', '.join(REPRODUCTIONS)}")
    out = None if given.out is None else prepare_folder(given.out)
    if given.all:
        _run_all(given, out)
    else:
        _run_one(given, out)


def _run_one(given: argparse.Namespace, out: Path | None) -> None:
    paper, table = REPRODUCTIONS[given.name](), _reproduced(given.name, given, out)
    is_published = table["published"].notna().any()
    table = table if is_published else table.drop(columns=["published", "published_se", "agrees"])
    print(textwrap.fill(paper.source, 100))
    for case in paper.cases:
        print(f"\n{case.quantity}{case.name and ', '}{case.name}, with standard errors")
        print(_printed(table[table["case"] == case.name].drop(columns="case")))
    print("\nz: measured less independent, in standard errors of that difference.")
    print(
        *(textwrap.fill(text, 100) for text in (*[RULE] * int(is_published), paper.remark)),
        sep="\n",
    )
    if out:
        print(f"Wrote result.nc and {given.name}.csv, .png and .pdf to {out}")


def _run_all(given: argparse.Namespace, out: Path | None) -> None:
    tables = {
        name: _reproduced(name, given, out and prepare_folder(out / name)) for name in REPRODUCTIONS
    }
    table = pd.concat(tables, names=["name", None]).reset_index("name")
    names = (table["name"] + " " + table["case"]).str.strip()
    print(_printed(table.assign(name=names).drop(columns=["case", "z", "runs"])), end="\n\n")
    verdicts = table["agrees"][table["agrees"] != "unknown"]
    print(f"{(verdicts == 'yes').sum()} of {len(verdicts)} published values agree.")
    print(textwrap.fill(RULE, 100))
    near = table["z"].dropna().abs() <= 3
    print(f"{near.sum()} of {len(near)} are within 3 standard errors of an independent program's.")
    if out:
        save_table(table, out / "all.csv")
        print(f"Wrote all.csv, and a folder for each experiment, to {out}")


def _reproduced(name: str, given: argparse.Namespace, out: Path | None) -> pd.DataFrame:
    cases = REPRODUCTIONS[name]().cases
    options = {"root_seed": given.root_seed} | engine_options(given)
    options |= {} if given.instances is None else {"instances": given.instances}
    results = [case.run(**options) for case in cases]
    tables = (x.table(own).assign(case=x.name) for x, own in zip(cases, results, strict=True))
    table = pd.concat(tables).reset_index()
    if out:
        for case, result in zip(cases, results, strict=True):
            save_in(prepare_folder(out / case.name), result)
        save_table(table, out / f"{name}.csv")
        _draw(cases, results, out / name)
    return table


def _draw(cases: list[Case], results: list[xr.Dataset], path: Path) -> None:
    from matplotlib.figure import Figure  # Here, because importing it takes half a second.

    save_figure(cases[0].drawn(cases, results, Figure), path)


def _printed(table: pd.DataFrame) -> str:
    shown = table.copy()
    errors = {"published": "published_se", "independent": "independent_se", "measured": "se"}
    for mean, error in errors.items():
        if mean in table:
            shown[mean] = list(map(_with_error, table[mean], shown.pop(error)))
    return shown.to_string(index=False, float_format="{:.1f}".format, na_rep="-")


def _with_error(mean: float, error: float) -> str:
    digits = 3 if abs(mean) < 1 else 2 if mean < 20 else 1 if mean < 10_000 else 0
    return " ± ".join(f"{x:.{digits}f}" for x in (mean, error) if not pd.isna(x)) or "-"
