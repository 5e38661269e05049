"""Both back ends beside hand-written C, which needs `cc`. Use an idle machine.

python experiments/benchmarks/limits.py
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import onlinrel_jax as ol

WORKS = {
    "fresh_arms": (ol.OnLinRel(), ol.LinearBandit()),
    "fixed_arms": (ol.LinUCB(), ol.LinearBandit(10, 100, fixed_arms=True)),
}
HORIZON, RUNS, FEW = 5000, 1024, 16
Timed = Callable[[], tuple[float, float]]  # CPU nanoseconds a decision, and the mean regret.


def in_c(work: str, folder: Path, hashes_a_pair: int) -> Timed:
    """At the width of vector that is fastest here."""

    def play(program: Path) -> tuple[float, float]:
        printed = subprocess.check_output([program, str(HORIZON), str(RUNS)]).split()
        return float(printed[0]), float(printed[1])

    source, programs = Path(__file__).parent / "limits" / f"{work}.c", []
    for lanes in 4, 8, 16, 32:
        programs.append(program := folder / f"{work}-{lanes}-{hashes_a_pair}")
        options = f"-O3 -march=native -ffp-contract=fast -fno-math-errno -Wno-psabi -DLANES={lanes}"
        options += f" -DHASHES_A_PAIR={hashes_a_pair}"
        subprocess.run(["cc", *options.split(), source, "-o", program, "-lm"], check=True)
    return partial(play, min(programs, key=play))


def ours(work: str, backend: str, runs: int, horizon: int) -> tuple[float, float]:
    began = time.process_time()
    result = ol.simulate(*WORKS[work], horizon, instances=runs, backend=backend, progress=False)
    return 1e9 * (time.process_time() - began) / (horizon * runs), result["regret"][..., -1].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    for work in WORKS:
        with tempfile.TemporaryDirectory() as folder:
            plays = {"C": in_c(work, Path(folder), 1)}
            plays["C, with a hash for each draw"] = in_c(work, Path(folder), 2)
            for runs, horizon in (RUNS, HORIZON), (FEW, HORIZON), (FEW, 20 * HORIZON):
                for backend in "native", "xla":
                    name = f"{backend}, {runs:,} runs of {horizon:,}"
                    plays[name] = partial(ours, work, backend, runs, horizon)
            # They take turns, and the first turn compiles.
            turns = [[play() for play in plays.values()] for _ in range(repeats + 1)]
        table = pd.DataFrame(np.median(turns[1:], axis=0), list(plays), ["CPU ns", "mean regret"])
        table["times C"] = table["CPU ns"] / table["CPU ns"]["C"]
        print(f"\n{work}\n{table.to_string(float_format='{:.1f}'.format)}", flush=True)


if __name__ == "__main__":
    main()
