"""Exports one simulated run as a log."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from onlinrel_jax.core import random
from onlinrel_jax.core.checks import as_count, check_kind
from onlinrel_jax.core.defaults import FLOAT32
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.metric import Latest, Metric, Step
from onlinrel_jax.core.policy import Policy, Problem, one_arm
from onlinrel_jax.core.precision import dtype_name
from onlinrel_jax.runtime.redraw import Redrawer
from onlinrel_jax.runtime.simulate import simulate


class _Matches(Metric):
    """How many of some choices fall on the played arm, with the real choice among them.

    Counting that one keeps their share above 0, and leaves the weight 1/p nearly unbiased.
    """

    samples: int = eqx.field(static=True)

    def init(self, problem: Problem) -> Array:
        return jnp.ones(())

    def update(self, state: Array, step: Step) -> Array:
        keys = random.split(step.key, self.samples - 1)
        arms = jax.vmap(lambda key: step.policy.select(step.state, step.offer, key).arm)(keys)
        return jnp.asarray(1 + (arms == step.choice.arm).sum(), float)


class _Paid(Latest):
    def value(self, step: Step) -> Array:
        one_arm(step.choice, "a log")
        return step.reward


def export_log(
    policy: Policy,
    environment: Environment,
    horizon: int,
    *,
    instance: int = 0,
    seed: int = 0,
    root_seed: int = 0,
    dtype: Any = FLOAT32,
    samples: int = 1000,
) -> pd.DataFrame:
    """Play one run as `simulate` would, and return it as a log.

    The columns are `arm`, `reward` and `propensity`; `available`, if some arms are not always on
    offer; then `arm0_x0`, `arm0_x1` and so on for each arm's features, or `x0`, `x1` and so on if
    arms share them.

    Uniform, EpsilonGreedy, SquareCB and Logistic know their propensities. For any other policy, a
    propensity is the played arm's share of that many `samples` of its choice. So it is 1 for a
    deterministic policy, whose log says nothing of other choices and cannot be replayed.
    """
    check_kind("policy", policy, Policy)
    check_kind("environment", environment, Environment)
    redrawer, samples = (
        Redrawer(environment, root_seed, dtype_name(dtype, as_count("horizon", horizon))),
        as_count("samples", samples, least=2),
    )
    instance, seed = as_count("instance", instance, least=0), as_count("seed", seed, least=0)
    options: dict[str, Any] = {"instances": [instance], "seeds": [seed], "root_seed": root_seed}
    options |= {"dtype": dtype, "record": horizon, "progress": False}

    def played(**more: Any) -> dict[Any, np.ndarray]:
        run = simulate(
            policy, environment, horizon, traces=["arm", "probability"], **options, **more
        )
        return {name: x.values.ravel() for name, x in run.items()}

    length: dict[str, Any] = {"length": "rounds_played", "paid": _Paid()}  # It may stop early.
    run = played(metrics=length)
    if np.isnan(run["probability"]).any():
        run = played(metrics=length | {"matches": _Matches(samples)}, tile=1)
        run["probability"] = run["matches"].astype(float) / samples
    rounds = int(run["length"][-1])
    arms, drawn = run["arm"][:rounds], redrawer.rounds(instance, seed, rounds)

    columns: dict[str, Any] = {"arm": arms, "reward": run["paid"][:rounds]}
    columns["propensity"] = run["probability"][:rounds]
    if not np.all(offered := np.asarray(drawn.available)):
        columns["available"] = [f"{np.flatnonzero(row).tolist()}" for row in offered]
    _, count, dim = drawn.features.shape
    prefixes = [""] if environment.arms_share_features() else [f"arm{k}_" for k in range(count)]
    for arm, prefix in enumerate(prefixes):
        columns |= {f"{prefix}x{j}": drawn.features[:, arm, j] for j in range(dim)}
    frame = pd.DataFrame(columns)
    frame.attrs["arms"] = count
    return frame
