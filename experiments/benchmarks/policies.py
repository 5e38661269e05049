"""What each built-in policy costs, beside LinUCB. Run it on an otherwise idle machine.

python experiments/benchmarks/policies.py
"""

import argparse

import jax
import pandas as pd
from baselines import PROBLEM_OF

import onlinrel_jax as ol
from onlinrel_jax.policies.catalog import POLICIES as BUILT_IN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help="policies to time beside LinUCB; default: all that baselines.py does not",
    )
    for name, default in {"dim": 5, "arms": 10, "horizon": 5000, "runs": 1024}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    clicks = ol.LinearBandit(given.dim, given.arms, noise="bernoulli", link="logistic")
    gaussian = ol.LinearBandit(given.dim, given.arms)

    def play(kind: type, environment: ol.Environment) -> dict:
        options = {"instances": given.runs, "progress": False}
        return ol.simulate(kind(), environment, given.horizon, **options).attrs

    rows = []
    for kind in BUILT_IN.values():
        if kind.__name__ not in (given.names or BUILT_IN.keys() - PROBLEM_OF):
            continue
        environment = clicks if kind is ol.Logistic else gaussian
        jax.clear_caches()
        compile_seconds = play(kind, environment)["compile_seconds"]
        # The two take turns, so that a slow spell of the machine falls on both.
        for _ in range(given.repeats):
            own, linucb = (play(x, environment)["run_seconds"] for x in (kind, ol.LinUCB))
            rows.append((kind.__name__, compile_seconds, own, own / linucb))
    table = pd.DataFrame(rows, columns=["policy", "compile s", "wall s", "times LinUCB"])
    print(table.groupby("policy", sort=False).median().to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
