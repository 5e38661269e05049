"""How often 95% intervals hold the true mean, and how much wider than Student's they are.

Each experiment draws its instances from 8,000, whose mean is the truth.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import onlinrel_jax as ol

EXPERIMENTS = 4000


def coverage(population: xr.DataArray, instances: int) -> dict[str, float]:
    generator, truth = np.random.default_rng(instances), population.mean("instance").values
    drawn = generator.choice(population.values, (EXPERIMENTS, instances))
    sizes = {"policy": EXPERIMENTS, "instance": instances, "seed": 1, "round": len(truth)}
    coords = {dim: np.arange(1, size + 1) for dim, size in sizes.items()}
    experiments = xr.Dataset({population.name: (list(sizes), drawn[:, :, None])}, coords)

    def holds(band: xr.Dataset) -> np.ndarray:
        return ((band["low"] <= truth) & (truth <= band["high"])).values

    band = ol.band(experiments, metric=population.name)
    whole = ol.band(experiments, metric=population.name, kind="simultaneous")
    last = drawn[..., -1]
    student = stats.t.ppf(0.975, instances - 1) * stats.sem(last, axis=1)
    return {
        "Student": (abs(last.mean(1) - truth[-1]) <= student).mean(),
        "pointwise": holds(band)[:, -1].mean(),
        "width": (band["high"] - band["low"])[:, -1].mean().item() / (2 * student.mean()),
        "simultaneous": holds(whole).all(1).mean(),
    }


if __name__ == "__main__":
    policies = {"LinUCB": ol.LinUCB(), "LinUCB(alpha=0.3)": ol.LinUCB(alpha=0.3)}
    options = {"instances": 8000, "record": 20, "metrics": ["best_arm_error"]}
    fixed = ol.simulate(policies, ol.LinearBandit(fixed_arms=True), 2000, **options).isel(seed=0)
    fresh = ol.simulate(ol.OnLinRel(), ol.LinearBandit(), 2000, **options).isel(seed=0)
    populations = {
        "OnLinRel, fresh arms": fresh["regret"][0],
        "LinUCB, fixed arms": fixed["regret"][0],
        "LinUCB(alpha=0.3), fixed arms": fixed["regret"][1],
        "The difference of those two": fixed["regret"][1] - fixed["regret"][0],
        "LinUCB's best-arm error": fixed["best_arm_error"][0],
    }
    for name, population in populations.items():
        table = pd.DataFrame({n: coverage(population, n) for n in (5, 10, 20, 50, 100)})
        print(f"\n{name}, with mean {population[:, -1].mean():.4g}\n{table.round(3)}")
