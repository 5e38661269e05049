"""Exports one simulated run as a log."""

from typing import Any

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import as_count, check_kind
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.runtime.redraw import Redrawer
from onlinrel_jax.runtime.simulate import simulate


def export_log(
    policy: Policy,
    environment: Environment,
    horizon: int,
    *,
    instance: int = 0,
    seed: int = 0,
    root_seed: int = 0,
    dtype: Any = "float32",
) -> pd.DataFrame:
    """Play one run as `simulate` would, and return it as a log for `LoggedBandit`.

    The columns are `arm`, `reward` and `propensity`; then `arm0_x0`, `arm0_x1` and so on for each
    arm's features, or `x0`, `x1` and so on if arms share them. The policy must know its
    probabilities, as Uniform, EpsilonGreedy, SquareCB and Logistic do.
    """
    check_kind("policy", policy, Policy)
    check_kind("environment", environment, Environment)
    redrawer = Redrawer(environment, root_seed, dtype)
    instance, seed = as_count("instance", instance, least=0), as_count("seed", seed, least=0)
    options = {"instances": [instance], "seeds": [seed], "root_seed": root_seed, "dtype": dtype}
    traces = ["arm", "probability"]
    run = simulate(
        policy, environment, horizon, record=horizon, traces=traces, progress=False, **options
    )
    arms, propensities = (run[name].values.ravel() for name in traces)
    if np.isnan(propensities).any():
        raise SettingError(f"{type(policy).__name__} does not know its probabilities")
    if (propensities == 1).any() and run.attrs["arms"] > 1:
        raise SettingError(
            f"{type(policy).__name__} gives some arms no chance, so a replay would be biased"
        )
    drawn = redrawer.rounds(instance, seed, len(arms))
    if not np.all(drawn.available):
        raise SettingError("a log cannot hold rounds in which some arms are unavailable")

    _, count, dim = drawn.features.shape
    prefixes = [""] if environment.arms_share_features() else [f"arm{k}_" for k in range(count)]
    features = {
        f"{prefix}x{j}": drawn.features[:, k, j]
        for k, prefix in enumerate(prefixes)
        for j in range(dim)
    }
    rewards = drawn.rewards[np.arange(len(arms)), arms]
    return pd.DataFrame({"arm": arms, "reward": rewards, "propensity": propensities} | features)
