"""Reproduce a published result, and print it beside the measured one."""

import argparse
import textwrap

from onlinrel_jax.analysis.files import prepare_folder, save_figure, save_in
from onlinrel_jax.analysis.plots.curves import regret_figure
from onlinrel_jax.analysis.statistics.bands import band
from onlinrel_jax.analysis.table_files import save_table
from onlinrel_jax.cli.options import DEFAULT, add_engine_arguments, engine_options, number
from onlinrel_jax.papers.reproductions import REPRODUCTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", choices=REPRODUCTIONS, help="the paper")
    add("--out", metavar="DIR", help="also write the result, the table and the figure here")
    add("--instances", type=number, help="runs (default: 5,000 for russo-van-roy, 512 for russac)")
    add("--root-seed", type=number, default=0, help="changes every draw" + DEFAULT)
    add_engine_arguments(parser)


def run(given: argparse.Namespace) -> None:
    from matplotlib.figure import Figure  # Here, because importing it takes half a second.

    paper = REPRODUCTIONS[given.name]()
    out = None if given.out is None else prepare_folder(given.out)
    instances = paper.instances if given.instances is None else given.instances
    result = paper.run(instances=instances, root_seed=given.root_seed, **engine_options(given))
    table = paper.table(result)
    print(f"{paper.source}\nMean regret at round {paper.horizon}, with standard errors\n")
    print(table.rename_axis(None).to_string(float_format="{:.1f}".format, na_rep="-"), end="\n\n")
    print("z: measured less independent, in standard errors of that difference.")
    print(textwrap.fill(paper.remark, 100))
    if out:
        save_in(out, result)
        save_table(table.reset_index(), out / f"{given.name}.csv")
        save_figure(regret_figure(band(result), Figure), out / given.name)
        print(f"Wrote result.nc and {given.name}.csv, .png and .pdf to {out}")
