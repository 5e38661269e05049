"""The layout of a result, which the engine writes and the analysis reads."""

FORMAT_VERSION = 1
DIMS = ("policy", "instance", "seed", "round")
METRICS = {
    "regret": "cumulative regret",
    "realized_regret": "cumulative realized regret",
    "reward": "cumulative reward",
}
