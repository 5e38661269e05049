"""Sixteen policies, untuned, on five kinds of problem: the table of docs/choosing.md.

python experiments/choosing.py
"""

import pandas as pd

import onlinrel_jax as ol

NAMES = """OnLinRel LinRel SupLinRel LinUCB SupLinUCB OFUL GPUCB LinTS LangevinTS Greedy
    EpsilonGreedy SquareCB DiscountedLinUCB SlidingWindowLinUCB Logistic Uniform"""
PROBLEMS = {
    "Fresh arms": ol.LinearBandit(),
    "Fixed arms": ol.LinearBandit(fixed_arms=True),
    "θ jumps": ol.LinearBandit(change_after=[2500]),
    "Delay 100": ol.LinearBandit(delay=100),
    "Clicks": ol.LinearBandit(theta_scale=3, noise="bernoulli", link="logistic"),
}


def final_regret(environment: ol.LinearBandit) -> pd.Series:
    kinds = [
        getattr(ol, x) for x in NAMES.split() if x != "Logistic" or environment.link != "linear"
    ]
    table = ol.summarize(ol.simulate([kind() for kind in kinds], environment, 5000, instances=256))
    digits = (table["se"] < 1).astype(int)
    cells = zip(table["mean"], table["se"], digits, strict=True)
    return pd.Series([f"{mean:.{n}f} ± {se:.{n}f}" for mean, se, n in cells], table.index)


if __name__ == "__main__":
    columns = {name: final_regret(environment) for name, environment in PROBLEMS.items()}
    print(pd.concat(columns, axis=1).to_string(na_rep="-"))
