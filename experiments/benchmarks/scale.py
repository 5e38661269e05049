"""Time and peak memory of summary mode, as the runs and the horizon grow tenfold.

python experiments/benchmarks/scale.py
"""

import pandas as pd
from processes import in_new_process, peak_gigabytes

import onlinrel_jax as ol

SIZES = [(100_000, 500), (1_000_000, 500), (100_000, 5000)]


def measure(runs: int, horizon: int) -> dict[str, float]:
    result = ol.simulate(
        ol.OnLinRel(), ol.LinearBandit(), horizon, instances=runs, summary=True, progress=False
    )
    ol.summarize(result)
    return {
        "runs": runs,
        "horizon": horizon,
        "run s": result.attrs["run_seconds"],
        "ns a decision": 1e9 * result.attrs["run_seconds"] / (runs * horizon),
        "peak GB": peak_gigabytes(),
    }


def main() -> None:
    table = pd.DataFrame([in_new_process(measure, *size) for size in SIZES])
    for column in ("run s", "peak GB"):
        table[f"{column} ratio"] = table[column] / table[column][0]
    print(table.to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
