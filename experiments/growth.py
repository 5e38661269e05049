"""How regret grows with T and with d, as fitted exponents, beside the paper's d√T.

python experiments/growth.py --out out/growth
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import onlinrel_jax as ol

CLAIMED = {"horizon": 0.5, "dim": 1.0}
POLICIES = {
    "LinRel": {},
    "OnLinRel": {},
    "OnLinRel with residual": {"kind": "OnLinRel", "residual": True},
    "SupLinRel": {},
}
SWEEPS = {
    "horizon": {"horizon": [1000, 4000, 16000, 64000]},
    "dim": {"environment.dim": [5, 10, 20, 40]},
}


def exponents(result: xr.Dataset, axis: str) -> pd.DataFrame:
    """The slope of log mean regret on log `axis`, with a 95% bootstrap interval over instances.

    A power law need not fit, so the slopes of the first and the last step are shown as well.
    """
    finals = result["regret_final"].mean("seed").transpose("instance", axis, "policy").values
    x = np.log(result[axis].values)

    def slope(sample: np.ndarray) -> np.ndarray:
        return np.polyfit(x, np.log(sample.mean(0)), 1)[0]

    generator = np.random.default_rng(0)
    slopes = [slope(generator.choice(finals, len(finals))) for _ in range(2000)]
    low, high = np.quantile(slopes, [0.025, 0.975], axis=0)
    steps = np.diff(np.log(finals.mean(0)), axis=0) / np.diff(x)[:, None]
    columns = {"exponent": slope(finals), "low": low, "high": high, "d√T": CLAIMED[axis]}
    return pd.DataFrame(columns | {"first": steps[0], "last": steps[-1]}, result["policy"].values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/growth")
    parser.add_argument("--instances", type=int, default=256)
    given = parser.parse_args()
    for axis, sweep in SWEEPS.items():
        settings = {"horizon": 5000, "instances": given.instances, "summary": True}
        result = ol.Study(settings | {"policies": POLICIES, "sweep": sweep}).run(given.out / axis)
        means = ol.summarize(result)["mean"].unstack(sort=False)
        print(f"\nMean regret by {axis}\n{means.round(1)}\n\n{exponents(result, axis).round(3)}")


if __name__ == "__main__":
    main()
