"""Time and peak memory of summary mode, as the runs and the horizon grow tenfold.

python experiments/benchmarks/scale.py
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

import onlinrel_jax as ol

SIZES = [(100_000, 500), (1_000_000, 500), (100_000, 5000)]


def measure(runs: int, horizon: int) -> dict[str, float]:
    result = ol.simulate(
        ol.OnLinRel(), ol.LinearBandit(), horizon, instances=runs, summary=True, progress=False
    )
    ol.summarize(result)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "runs": runs,
        "horizon": horizon,
        "run s": result.attrs["run_seconds"],
        "ns a decision": 1e9 * result.attrs["run_seconds"] / (runs * horizon),
        "peak GB": peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024),
    }


def main() -> None:
    # A new process for each size, since a peak of memory cannot be reset.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as one:
        table = pd.DataFrame([one.submit(measure, *size).result() for size in SIZES])
    for column in ("run s", "peak GB"):
        table[f"{column} ratio"] = table[column] / table[column][0]
    print(table.to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
