"""How often the intervals of `estimate_arms` cover, beside the normal ones that the paper uses.

python experiments/trial_coverage.py
"""

import numpy as np
from scipy.special import ndtri

import onlinrel_jax as ol
from onlinrel_jax.papers.inference import hadad

TRIALS, HORIZON, LEVEL = 10_000, 1000, 0.9
UNIFORM, CLICKS = {"noise": "uniform", "noise_sd": 3**-0.5}, {"noise": "bernoulli"}
SETTINGS = [
    (hadad(), [1, 1, 1], UNIFORM),
    (hadad(), [0.9, 1, 1.1], UNIFORM),
    (hadad(), [0.5, 1, 1.5], UNIFORM),
    (ol.Floor(ol.BetaTS(), 1 / 2, decay=0.7), [0.45, 0.55], CLICKS),
    (ol.Floor(ol.BetaTS(), 1 / 3, 20, decay=0.7), [0.3, 0.5, 0.7], CLICKS),
    (ol.Floor(ol.BetaTS(), 0.05), [0.05, 0.1], CLICKS),
    (ol.Floor(ol.BetaTS(), 1 / 3, 20, decay=0.7), [0.05, 0.1, 0.2], CLICKS),
]


def percents(covered: np.ndarray) -> str:
    return ", ".join(f"{100 * x:.1f}" for x in covered.reshape(TRIALS, -1).mean(0))


print("means | the paper's | ours | ours, for the differences from the first arm")
for design, means, noise in SETTINGS:
    arms = ol.LinearBandit(features=np.eye(len(means)), theta=means, **noise)
    runs = ol.simulate(design, arms, HORIZON, seeds=TRIALS, history=True, progress=False)
    own, gaps = (ol.estimate_arms(runs, level=LEVEL, versus=x) for x in (None, 0))
    normal = abs(own["estimate"] - means) <= ndtri((1 + LEVEL) / 2) * own["se"]
    truths = means, np.subtract(means[1:], means[0])
    ours = ((x["low"] <= y) & (x["high"] >= y) for x, y in zip((own, gaps), truths, strict=True))
    print(means, *(percents(x.values) for x in (normal, *ours)), sep=" | ", flush=True)
