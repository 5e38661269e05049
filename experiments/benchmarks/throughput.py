"""OnLinRel's decisions a second, for 100 to a million runs, on the CPU and on any GPU.

python experiments/benchmarks/throughput.py
"""

import argparse
import time

import jax
import pandas as pd

import onlinrel_jax as ol


def decisions_a_second(device: str, runs: int, horizon: int) -> float:
    """The best of three calls, timed whole. The first also compiles."""
    options = {"instances": runs, "record": 10, "device": device, "progress": False}
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        ol.simulate(ol.OnLinRel(), ol.LinearBandit(), horizon, **options)
        seconds.append(time.perf_counter() - began)
    return runs * horizon / min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--horizon", type=int, default=1000)
    parser.add_argument("--runs", type=int, nargs="+", default=[10**n for n in range(2, 7)])
    given = parser.parse_args()
    devices = list(dict.fromkeys(["cpu", jax.default_backend()]))
    print(f"JAX {jax.__version__} on {[jax.devices(x)[0].device_kind for x in devices]}")
    table = pd.DataFrame(
        {x: [decisions_a_second(x, runs, given.horizon) for runs in given.runs] for x in devices},
        pd.Index(given.runs, name="runs"),
    )
    print(table.to_string(float_format="{:.3g}".format))
    if "gpu" in table:
        print("The GPU is ahead at these runs:", table.query("gpu > cpu").index.tolist())


if __name__ == "__main__":
    main()
