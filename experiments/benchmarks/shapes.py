"""The CPU time of a decision on papers' shapes, beside another checkout. Use an idle machine.

git worktree add ../released acca00c
python experiments/benchmarks/shapes.py ../released [WORK ...]
"""

import argparse
import multiprocessing
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

# The policy, d, K, whether the arms are fixed, the horizon and the runs.
WORKS = {
    "figure2": ("figure2", 5, 10, False, 5000, 1024),
    "linucb-fixed": ("LinUCB", 10, 100, True, 2000, 512),
    "lints-fixed": ("LinTS", 10, 100, True, 2000, 512),
    "oful-fixed": ("OFUL", 10, 100, True, 2000, 512),
    "onlinrel-fixed": ("OnLinRel", 10, 100, True, 2000, 512),
    "own-fixed": ("OwnLinUCB", 10, 100, True, 2000, 512),
    "linucb-1000": ("LinUCB", 20, 1000, True, 1000, 32),
    "linucb-fresh": ("LinUCB", 20, 100, False, 500, 128),
    "onlinrel-fresh": ("OnLinRel", 20, 100, False, 500, 128),
}


def use(checkout: str) -> None:
    sys.path.insert(0, checkout)
    warnings.simplefilter("ignore", UserWarning)  # OnLinRel warns of fixed arms.


def play(work: str) -> tuple[float, float]:
    """Nanoseconds a round, and the mean regret."""
    import own_policies

    import onlinrel_jax as ol

    name, dim, arms, fixed, horizon, runs = WORKS[work]
    kind = (
        ol.figure2_policies
        if name == "figure2"
        else getattr(own_policies, name, None) or getattr(ol, name)
    )
    environment, began = ol.LinearBandit(dim, arms, fixed_arms=fixed), time.process_time()
    result = ol.simulate(kind(), environment, horizon, instances=runs, device="cpu", progress=False)
    return 1e9 * (time.process_time() - began) / (horizon * runs), result["regret"][
        ..., -1
    ].mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout")
    parser.add_argument("works", nargs="*", default=list(WORKS))
    parser.add_argument("--repeats", type=int, default=5)
    given, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    checkouts = str(Path(__file__).parents[2]), given.checkout
    processes = [ProcessPoolExecutor(1, spawn, use, (x,)) for x in checkouts]
    print("work               ours ns  other ns  ratio   mean regrets")
    for work in given.works:
        # They take turns, and the first turn compiles.
        turns = [
            [x.submit(play, work).result() for x in processes] for _ in range(given.repeats + 1)
        ]
        (own, regret), (other, other_regret) = np.median(turns[1:], axis=0)
        print(
            f"{work:16}{own:10,.0f}{other:10,.0f}{other / own:7.2f}",
            f"  {regret:.2f}, {other_regret:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
