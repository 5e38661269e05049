"""OnLinRel among the tuned baselines: the tables and the figure of docs/field.md.

python experiments/field.py --out field

Use an idle machine, since it also times the policies.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import onlinrel_jax as ol
from onlinrel_jax.analysis.plots.styles import style

HORIZON, DIMS = 2000, (5, 10, 20, 50)
TUNING, HELD_OUT = range(64), range(1000, 1256)
STEPS = 3.0 ** np.arange(-5, 2)
# Each family, the setting that governs its exploration, and the values that are tried.
FAMILIES = {
    "OnLinRel": (ol.OnLinRel, "width_scale", STEPS),
    "LinRel": (ol.LinRel, "width_scale", STEPS),
    "LinUCB": (ol.LinUCB, "alpha", STEPS),
    "BayesUCB": (ol.BayesUCB, "noise_scale", STEPS),
    "RandUCB": (ol.RandUCB, "alpha", 10 * STEPS),
    "LinTS": (ol.LinTS, "scale", STEPS),
    "IDS": (partial(ol.IDS, samples=40), "noise_scale", STEPS),
    "SquareCB": (ol.SquareCB, "gamma_scale", 30 / STEPS),
}
PROBLEMS = {f"d = {dim}": ol.LinearBandit(dim) for dim in DIMS}
PROBLEMS["d = 5, fixed arms"] = ol.LinearBandit(fixed_arms=True)


def standing(environment: ol.Environment) -> pd.DataFrame:
    """Each family's best setting on some instances, judged and timed on others."""
    play = partial(ol.simulate, environment=environment, horizon=HORIZON, record=1, device="cpu")
    tried = {
        f"{family} {value}": kind(**{setting: value})
        for family, (kind, setting, values) in FAMILIES.items()
        for value in values
    }
    regret = ol.summarize(play(tried, instances=TUNING))["mean"]
    best = regret.groupby(lambda label: label.split()[0], sort=False).idxmin()
    result = play(
        {family: tried[label] for family, label in best.items()}, instances=HELD_OUT, timed=True
    )
    return ol.summarize(result)[["mean", "se"]].assign(
        setting=[float(label.split()[1]) for label in best],
        ns=1e9 * result["seconds_per_decision"].values,
    )


def draw(table: pd.DataFrame, path: Path) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.3), layout="constrained")
    for index, family in enumerate(FAMILIES):
        own = table.xs(family, level=1).iloc[: len(DIMS)]
        look = style(index) | {"lw": 2.5 if family == "OnLinRel" else 1}
        axes[0].errorbar(DIMS, own["mean"], own["se"], **look)
        axes[1].plot(DIMS, own["ns"], label=family, **look)
    titles = f"Regret at round {HORIZON:,}, ± 1 se", "Nanoseconds a decision"
    for ax, title in zip(axes, titles, strict=True):
        ax.set(xscale="log", yscale="log", xlabel="d", ylabel=title)
        ax.set_xticks(DIMS, map(str, DIMS))
        ax.set_xticks([], minor=True)
    figure.legend(loc="outside right upper", frameon=False, handlelength=3)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("field"))
    (out := parser.parse_args().out).mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", ol.PolicyWarning)  # OnLinRel's, on the fixed arms.
    table = pd.concat({name: standing(x) for name, x in PROBLEMS.items()}, names=["problem"])
    table.to_csv(out / "field.csv")
    print(table.to_string(float_format="{:.4g}".format))
    draw(table, out / "field.png")


if __name__ == "__main__":
    main()
