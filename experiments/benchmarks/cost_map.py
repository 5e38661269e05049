"""The CPU time of a decision over d and K, beside the best NumPy script. Use an idle machine.

python experiments/benchmarks/cost_map.py [fresh] [fixed] [table] [network] [--shape D K]
"""

import argparse
import itertools
import time
from collections.abc import Callable
from functools import partial

import batched_numpy
import numpy as np
import xarray as xr
from own_policies import Network
from threadpoolctl import threadpool_limits

import onlinrel_jax as ol

GRID = list(itertools.product([2, 10, 32, 33, 100, 200], [2, 10, 100, 1000]))
SHAPES = {
    "fresh": GRID,
    "fixed": GRID,
    "table": [(10, 2), (10, 10), (50, 10)],
    "network": [(10, 10), (10, 100)],
}
SCRIPTS = {
    "fresh": batched_numpy.final_regret,
    "fixed": batched_numpy.on_fixed_arms,
    "table": batched_numpy.on_a_table,
    "network": batched_numpy.with_a_network,
}


def ours(kind: str, dim: int, arms: int) -> Callable[[int, int], xr.Dataset]:
    environment: ol.Environment = ol.LinearBandit(dim, arms, fixed_arms=kind == "fixed")
    if kind == "table":
        environment = ol.ClassificationBandit(
            *batched_numpy.table(dim, arms), standardize=False, intercept=False
        )
    play = partial(ol.simulate, Network() if kind == "network" else ol.LinUCB(), environment)
    return lambda horizon, runs: play(
        horizon, instances=runs, record=10, device="cpu", progress=False
    )


def nanoseconds(play: Callable[[int, int], object], horizon: int, runs: int) -> float:
    began = time.process_time()
    play(horizon, runs)
    return 1e9 * (time.process_time() - began) / (horizon * runs)


def race(kind: str, dim: int, arms: int, repeats: int) -> tuple[float, float, str]:
    """Each plays for some tenths of a second in turn, and NumPy with the batch that suits it."""
    script = partial(SCRIPTS[kind], dim, arms)
    guess = 100 + dim**2 / 2 + arms * dim * {"fixed": 0.3, "network": 60}.get(kind, 3 + dim / 30)
    runs = 256 if guess < 5000 else 128 if guess < 10_000 else 32 if guess < 300_000 else 2
    horizon = int(
        np.clip(
            (1e9 if kind == "network" else 3e8) / guess / runs, 500 if kind == "fixed" else 50, 5000
        )
    )
    batches = [n for n in (2, 8, 32, 128, 1024) if n * guess < 2e7]
    batch = min(batches, key=lambda n: nanoseconds(script, 40, n))
    rounds = int(np.clip(1e8 / guess / batch, 500 if kind == "fixed" else 50, 5000))
    backend = (play := ours(kind, dim, arms))(horizon, runs).attrs.get("backend", "")
    turns = [
        (nanoseconds(play, horizon, runs), nanoseconds(script, rounds, batch))
        for _ in range(repeats)
    ]
    return *np.median(turns, axis=0), backend


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(SHAPES))
    parser.add_argument("--shape", nargs=2, type=int, action="append", metavar=("D", "K"))
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    threadpool_limits(1)
    print("kind        d      K      ours ns     NumPy ns   ratio  back end")
    for kind in given.kinds:
        for dim, arms in given.shape or SHAPES[kind]:
            own, other, backend = race(kind, dim, arms, given.repeats)
            print(
                f"{kind:8}{dim:5}{arms:7}{own:13,.0f}{other:13,.0f}{other / own:8.1f}  {backend}",
                flush=True,
            )


if __name__ == "__main__":
    main()
