"""Memory and memory maps over many different compilations in one process. Linux only."""

import argparse
from pathlib import Path

import psutil

import onlinrel_jax as ol


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compilations", type=int, default=500)
    given = parser.parse_args()
    print("compilations     GB    maps")
    for count in range(1, given.compilations + 1):
        # A new shape and a new function in turn, as in a sweep and in a notebook.
        if count % 2:
            policy, environment = ol.OnLinRel(), ol.LinearBandit(2 + count % 7, 2 + count // 7)
        else:
            policy, environment = ol.LinUCB(alpha=lambda t, n=count: n / t), ol.LinearBandit()
        ol.simulate(policy, environment, 20, instances=32, device="cpu", progress=False)
        if count in (1, 10, 25) or count % 50 == 0:
            maps = len(Path("/proc/self/maps").read_text().splitlines())
            gigabytes = psutil.Process().memory_info().rss / 1e9
            print(f"{count:12}  {gigabytes:5.2f}  {maps:6,}", flush=True)


if __name__ == "__main__":
    main()
