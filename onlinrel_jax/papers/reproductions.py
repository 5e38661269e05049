"""Published experiments, with the values that they should give. Nothing here is tuned to fit."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import pandas as pd
import xarray as xr
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.analysis.statistics.tables import summarize
from onlinrel_jax.core import random
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.environments.linear import LinearBandit
from onlinrel_jax.policies.forgetting import DiscountedLinUCB, SlidingWindowLinUCB
from onlinrel_jax.policies.linucb import GPUCB, OFUL, LinUCB
from onlinrel_jax.policies.thompson import LinTS
from onlinrel_jax.runtime.simulate import simulate


class Entry(NamedTuple):
    policy: Policy
    published: float
    independent: float  # From another program, written from the same description.
    independent_se: float


class Reproduction(NamedTuple):
    source: str
    environment: Environment
    horizon: int
    instances: int
    entries: dict[str, Entry]
    remark: str

    def run(self, **options: Any) -> xr.Dataset:
        policies = {label: entry.policy for label, entry in self.entries.items()}
        options = {"instances": self.instances} | options
        return simulate(policies, self.environment, self.horizon, **options)

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """`z` is the distance from the independent value, in standard errors of the difference."""
        table = pd.DataFrame(self.entries.values(), self.entries).drop(columns="policy")
        measured = summarize(result)
        table = table.assign(measured=measured["mean"], se=measured["se"])
        error = (table["se"] ** 2 + table["independent_se"] ** 2) ** 0.5
        z = (table["measured"] - table["independent"]) / error
        return table.assign(z=z, runs=measured["runs"]).rename_axis("policy")


def russo_van_roy() -> Reproduction:
    return Reproduction(
        source="Russo and Van Roy (2014), Learning to Optimize via Posterior Sampling, section 8",
        environment=LinearBandit(
            dim=10,
            arms=100,
            features="cube",
            fixed_arms=True,
            theta="gaussian",
            theta_scale=math.sqrt(10),
            noise_sd=1,
        ),
        horizon=1000,
        instances=5000,
        entries={
            "LinTS": Entry(LinTS(scale=1, ridge=0.1), 97.5, 96.7, 1.7),
            "GP-UCB": Entry(GPUCB(delta=1, ridge=0.1), 198.7, 194.8, 2.3),
            "OFUL": Entry(OFUL(delta=1, ridge=0.025, theta_bound="oracle"), 339.7, 335.7, 3.1),
        },
        remark="OFUL is told each instance's own ‖θ‖.",
    )


def russac() -> Reproduction:
    shared: dict[str, Any] = {"delta": 0.01, "ridge": 0.1}
    return Reproduction(
        source="Russac, Vernade and Cappé (2019), Weighted Linear Bandits for Non-Stationary "
        "Environments, abrupt case",
        environment=LinearBandit(
            features=_square_within_disc,
            theta=[(1, 0), (-1, 0), (0, 1), (0, -1)],
            change_after=[1000, 2000, 3000],
            noise_sd=1,
        ),
        horizon=6000,
        instances=512,
        entries={
            "LinUCB": Entry(LinUCB(alpha=_russac_alpha, ridge=0.1), 4170, 4162, 24),
            "Sliding window": Entry(SlidingWindowLinUCB(170, **shared), 740, 736, 4),
            "Discounted": Entry(DiscountedLinUCB(0.994117, **shared), 970, 1019, 8),
        },
        remark="The published values are read off a plot. The authors' code updates the discounted "
        "policy's W from V, which gives 959 ± 7; we follow their paper's rule.",
    )


def _square_within_disc(key: PRNGKeyArray) -> Array:
    vectors = 2 * random.uniform(key, (50, 2)) - 1
    return vectors / jnp.maximum(jnp.linalg.norm(vectors, axis=1, keepdims=True), 1)


def _russac_alpha(t: Array) -> Array:
    ridge, delta, dim = 0.1, 0.01, 2
    return ridge**0.5 + jnp.sqrt(2 * math.log(1 / delta) + dim * jnp.log1p(t / (ridge * dim)))


REPRODUCTIONS = {"russo-van-roy": russo_van_roy, "russac": russac}
