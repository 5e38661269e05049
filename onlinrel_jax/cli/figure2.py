"""Reproduce the paper's Figure 2, with error bars."""

import argparse
import math

import xarray as xr

from onlinrel_jax.analysis.files import prepare_folder, save_figure, save_in
from onlinrel_jax.analysis.statistics.bands import band, check_band
from onlinrel_jax.analysis.statistics.tables import summarize
from onlinrel_jax.analysis.table_files import save_table
from onlinrel_jax.cli.options import (
    DEFAULT,
    add_band_arguments,
    add_engine_arguments,
    engine_options,
    number,
)
from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.defaults import FLOAT32
from onlinrel_jax.environments.distributions import NOISES, VECTORS
from onlinrel_jax.environments.linear import LinearBandit
from onlinrel_jax.papers.figure2 import figure2_policies, open_choices, paper_settings, plot_figure2
from onlinrel_jax.policies.staged import EXPLORE
from onlinrel_jax.runtime.simulate import simulate

_FLAGS = {"noise": "--noise, --noise-variance, --noise-sd", "width_scale": "--width-scale"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", default="out", help="where to write" + DEFAULT)
    add_engine_arguments(parser)

    add = parser.add_argument_group("given by the paper").add_argument
    add("--dim", type=number, default=5, help="d, the length of the features" + DEFAULT)
    add("--horizon", type=number, default=5000, help="T, the number of rounds" + DEFAULT)
    add("--delta", type=float, default=0.1, help="δ, the chance that bounds fail" + DEFAULT)

    group = parser.add_argument_group("left open by the paper")
    add = group.add_argument
    add("--arms", type=number, default=10, help="K, the number of arms" + DEFAULT)
    add("--features", choices=VECTORS, default="sphere", help="how arms are drawn" + DEFAULT)
    add("--fixed-arms", action="store_true", help="draw arms once an instance, not every round")
    add("--theta", choices=VECTORS, default="sphere", help="how θ is drawn" + DEFAULT)
    add("--theta-scale", type=float, default=1.0, help="multiplies θ" + DEFAULT)
    add("--noise", choices=NOISES, default="gaussian", help="the kind of noise" + DEFAULT)
    add("--noise-df", type=float, default=3.0, help="degrees of freedom of student noise" + DEFAULT)
    size = group.add_mutually_exclusive_group().add_argument
    size("--noise-variance", type=float, default=0.1, help="the paper's 'variance σ'" + DEFAULT)
    size("--noise-sd", type=float, help="its other reading: σ as a standard deviation")
    add("--explore", choices=EXPLORE, default="widest", help="SupLinRel's wide arm" + DEFAULT)

    add = parser.add_argument_group("beyond the paper").add_argument
    add("--residual", action="store_true", help="add OnLinRel's residual to its width")
    add("--width-scale", type=float, default=1.0, help="multiplies β in all policies" + DEFAULT)

    add = parser.add_argument_group("runs").add_argument
    add("--instances", type=number, default=512, help="problems to draw" + DEFAULT)
    add("--seeds", type=number, default=1, help="runs on each problem" + DEFAULT)
    add("--root-seed", type=number, default=0, help="changes every draw" + DEFAULT)
    add("--record", type=number, default=200, help="points on each curve" + DEFAULT)
    add("--dtype", choices=("float32", "float64"), default=FLOAT32, help="precision" + DEFAULT)
    add_band_arguments(parser)


def run(given: argparse.Namespace) -> None:
    from matplotlib.figure import Figure  # Here, because importing it takes half a second.

    check_number("--noise-variance", given.noise_variance, at_least=0)
    check_band(given.level, given.band)
    policies = figure2_policies(given.delta, given.width_scale, given.residual, given.explore)
    environment = LinearBandit(
        given.dim,
        given.arms,
        features=given.features,
        theta=given.theta,
        theta_scale=given.theta_scale,
        fixed_arms=given.fixed_arms,
        noise=given.noise,
        noise_sd=math.sqrt(given.noise_variance) if given.noise_sd is None else given.noise_sd,
        noise_df=given.noise_df,
    )
    out = prepare_folder(given.out)
    result = simulate(
        policies,
        environment,
        given.horizon,
        instances=given.instances,
        seeds=given.seeds,
        root_seed=given.root_seed,
        record=given.record,
        dtype=given.dtype,
        **engine_options(given),
    )

    shown: dict = {"level": given.level, "kind": given.band, "metric": given.metric}
    save_in(out, result)
    save_table(summarize(result, **shown).reset_index(), out / "summary.csv")
    save_figure(plot_figure2(result, figure=Figure, **shown), out / "figure2")
    print(_report(result, shown))
    print(f"Wrote figure2.png, figure2.pdf, result.nc and summary.csv to {out}")


def _report(result: xr.Dataset, shown: dict) -> str:
    table = summarize(result, **shown)[["mean", "se", "low", "high"]].rename_axis(None)
    choices = {_FLAGS.get(name, f"--{name}"): text for name, text in open_choices(result).items()}
    width = max(map(len, choices.values()))
    attrs = result.attrs
    return "\n".join(
        [
            f"{result[shown['metric']].attrs['long_name'].capitalize()}, {paper_settings(result)}",
            table.to_string(float_format="{:9.2f}".format, na_rep="-"),
            f"low, high: {band(result, **shown).attrs['description']}",
            "",
            "Choices that the paper leaves open:",
            *(f"  {text:{width}}  {flags}" for flags, text in choices.items()),
            "",
            f"Compile time {attrs['compile_seconds']:.1f} s, run time {attrs['run_seconds']:.1f} s "
            f"({attrs['workers']} × {attrs['device']}, {attrs['dtype']})",
        ]
    )
