"""The layout of a result, which the engine writes and the analysis reads."""

FORMAT_VERSION = 1
DIMS = ("policy", "instance", "seed", "round")
RUN_DIMS = ("instance", "seed")
METRICS = {
    "regret": "cumulative regret",
    "realized_regret": "cumulative realized regret",
    "reward": "cumulative reward",
}
TRACES = {
    "arm": "the arm played in this round",
    "probability": "the probability with which it was chosen",
    "estimate": "the played arm's estimate",
    "width": "the played arm's width",
    "covered": "whether every arm's interval held its mean",
    "misses": "rounds so far in which an interval missed its mean",
    "residual": "the norm of the played arm's residual",
    "stage": "the stage that decided",
}
HISTORY = {
    "arm": TRACES["arm"],
    "paid": "the reward of this round",
    "probabilities": "each arm's probability in this round",
    "features": "what the policy was shown",
    "available": "whether the arm was on offer",
}
OF_ARM = "of_arm"  # A history's dimension for the arms, since "arm" is the one that was played.
ON_REQUEST = {
    "simple_regret": "simple regret",
    "best_arm_error": "best-arm error",
    "switches": "switches of arm",
    "stopping_time": "stopping time",
    "stopped": "share of runs that have stopped",
    "rounds_played": "rounds played",
}
# A metric whose variables have this attribute is infinite in a run that is censored.
CENSORED = "censored"
RATES = ("best_arm_error", "stopped", "covered")  # A run's value is 0 or 1.
# A coordinate over the runs: the last round of one that stopped early, and otherwise infinity.
STOPPED_AFTER = "stopped_after"
# A metric with this attribute still describes a run that has stopped, as its recommendation does.
OUTLASTS_STOPPING = "outlasts_stopping"
# The attributes of a kept state's variable: its policy's label, and its path in the state.
STATE_OF, LEAF = "state_of", "leaf"
AXES = "axes"  # The attribute that names the further dimensions of a metric which reads an array.

# In summary mode each metric is stored as these variables, such as "regret_final".
SUMMARY_DIMS = {
    "final": ("policy", "instance", "seed"),
    "mean": ("policy", "round"),
    "sd": ("policy", "round"),
    "skew": ("policy", "round"),
}
# A policy's swept setting is a coordinate along "policy", with this before its name.
POLICY_AXIS = "policy_"
WINNER = "winner"  # After a study's [pick_best], a coordinate with the label of each family's.
# The replay of a log has these beside "reward", and no regret.
ACCEPTED, LOG_ERROR = "accepted", "log_error"
SECONDS = "seconds_per_decision"  # Over policy, in a result that was timed.


def attributes_of(metric: str) -> dict[str, str]:
    described = {"long_name": (METRICS | TRACES | HISTORY | ON_REQUEST).get(metric, metric)}
    return described | ({CENSORED: "inf"} if is_censored(metric) else {})


def is_censored(metric: object) -> bool:
    return metric == "stopping_time"
