"""10,000 trials of 1,000 rounds with histories and intervals, beside NumPy. Use an idle machine.

python experiments/benchmarks/trials.py [NAME ...]
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import numpy_trials
from numpy_trials import DRAWS, NOISE_SD, THREE, TWO

import onlinrel_jax as ol

HORIZON, TRIALS = 1000, 10_000
THOMPSON, NOISE = ol.LinTS(NOISE_SD, NOISE_SD**2), {"noise": "uniform", "noise_sd": NOISE_SD}
DESIGNS = {
    "three_arms": (ol.Floor(THOMPSON, 1 / 3, DRAWS, decay=0.7), THREE, NOISE),
    "two_normal_arms": (ol.Floor(THOMPSON), TWO, NOISE),
    "two_beta_arms": (ol.Floor(ol.BetaTS()), TWO, {"noise": "bernoulli"}),
}


def timed(work: Callable[[], np.ndarray]) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the first arm's mean standard error, which shows the same work."""
    began, cpu = time.perf_counter(), time.process_time()
    errors = work()
    return time.perf_counter() - began, time.process_time() - cpu, errors.mean()


def race(name: str, repeats: int) -> str:
    design, means, noise = DESIGNS[name]
    arms = ol.LinearBandit(features=np.eye(len(means)), theta=means, **noise)

    def ours() -> np.ndarray:
        options = {"seeds": TRIALS, "history": True, "device": "cpu", "progress": False}
        return ol.estimate_arms(ol.simulate(design, arms, HORIZON, **options))["se"].values[..., 0]

    def script() -> np.ndarray:
        return numpy_trials.intervals(*getattr(numpy_trials, name)(HORIZON, TRIALS))[1, 0]

    first = timed(ours)[0]
    own, other = np.median([(timed(ours), timed(script)) for _ in range(repeats)], axis=0)
    seconds = f"{first:9.2f}{own[0]:8.2f}{other[0]:9.2f}"
    ratios = f"{other[0] / own[0]:7.1f}{other[1] / own[1]:8.1f}"
    return f"{name:16}{seconds}{ratios}{own[2]:9.4f}{other[2]:9.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(DESIGNS))
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    print("design            first s  ours s  NumPy s  ratio  in CPU   our se  NumPy's")
    for name in given.names:
        print(race(name, given.repeats), flush=True)


if __name__ == "__main__":
    main()
