"""How often 95% bands hold the true mean of OnLinRel's regret, by the number of instances."""

import numpy as np
import pandas as pd

import onlinrel_jax as ol

EXPERIMENTS = 1000


def coverage(instances: int, truth: np.ndarray) -> dict[str, float]:
    runs = EXPERIMENTS * instances
    result = ol.simulate(ol.OnLinRel(), ol.LinearBandit(), 1000, instances=runs, record=20)
    covered: dict[str, list[bool]] = {"pointwise": [], "simultaneous": []}
    for first in range(0, runs, instances):
        one = result.isel(instance=slice(first, first + instances))
        for kind, rounds in [("pointwise", -1), ("simultaneous", slice(None))]:
            band = ol.band(one, kind=kind).isel(policy=0)
            inside = (band["low"].values <= truth) & (truth <= band["high"].values)
            covered[kind].append(inside[rounds].all())
    return {kind: np.mean(hits) for kind, hits in covered.items()}


if __name__ == "__main__":
    many = ol.simulate(
        ol.OnLinRel(), ol.LinearBandit(), 1000, instances=500_000, record=20, root_seed=1
    )
    truth = ol.band(many)["mean"].values[0]
    print(pd.DataFrame({count: coverage(count, truth) for count in (5, 20, 100, 512)}))
