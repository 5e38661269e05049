"""Inference after adaptive experiments. The values are those of an independent program."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from scipy.special import ndtri

from onlinrel_jax.analysis.plots.agreement import plot_agreement
from onlinrel_jax.analysis.plots.layout import NewFigure
from onlinrel_jax.core import random
from onlinrel_jax.core.checks import as_count
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.normal import Normal
from onlinrel_jax.core.policy import Choice, Feedback, IndexPolicy, Offer, Policy, Problem
from onlinrel_jax.core.wrapper import Wrapper
from onlinrel_jax.environments.linear import LinearBandit
from onlinrel_jax.papers.reproduction import Reproduction, Value, compared
from onlinrel_jax.policies.beta import BetaTS
from onlinrel_jax.policies.steering import Floor
from onlinrel_jax.policies.uniform import Uniform
from onlinrel_jax.runtime.progress import in_steps
from onlinrel_jax.runtime.simulate import simulate
from onlinrel_jax.trials.arms import estimate_arms

_TRIALS_AT_ONCE, _PASSES = 2560, 5
_ESTIMATORS: dict[str, dict[str, Any]] = {
    "mean": {"method": "mean"},
    "AIPW": {"method": "aipw"},
    "constant": {"allocation": "constant"},
    "two-point": {"allocation": "two-point"},
}
# For each of those in turn: the bias, the RMSE and the coverage.
_NO_SIGNAL = -0.035, 0.090, 0.830, 0.003, 0.125, 0.875, -0.018, 0.081, 0.881, -0.006, 0.076, 0.886
_LOW_SIGNAL = -0.055, 0.125, 0.872, 0.001, 0.245, 0.841, -0.018, 0.143, 0.861, 0.008, 0.124, 0.878
_HIGH_SIGNAL = -0.003, 0.172, 0.862, 0.002, 0.284, 0.806, 0.007, 0.230, 0.826, 0.029, 0.200, 0.853


class TrialCase(NamedTuple):
    """Figures that are means over trials, of what `outcomes` finds in their histories."""

    name: str
    quantity: str
    designs: dict[str, Policy]
    environment: Environment
    horizon: int
    instances: int
    outcomes: Callable[[xr.Dataset], dict[str, xr.DataArray]]
    independent: dict[str, Value]

    def run(self, instances: Any = None, progress: bool = True, **options: Any) -> xr.Dataset:
        """The last round of each trial, with its outcomes."""
        count, parts = as_count("instances", self.instances if instances is None else instances), []
        for first in in_steps(range(0, count, _TRIALS_AT_ONCE), progress):
            options["instances"] = range(first, min(first + _TRIALS_AT_ONCE, count))
            runs = simulate(
                self.designs,
                self.environment,
                self.horizon,
                history=True,
                progress=False,
                **options,
            )
            last = runs[["regret", "reward"]].isel(round=[-1])
            found = self.outcomes(runs)
            parts.append(last.assign({k: x.expand_dims("round", -1) for k, x in found.items()}))
        return xr.concat(parts, "instance")

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        rows = {}
        for label in self.independent:
            design, _, outcome = label.rpartition(": ")
            values = result[outcome].sel(policy=design or next(iter(self.designs))).values.ravel()
            mean, se = values.mean(), values.std(ddof=1) / len(values) ** 0.5
            is_root = outcome.endswith("RMSE")
            rows[label] = (
                *((mean**0.5, se / (2 * mean**0.5)) if is_root else (mean, se)),
                len(values),
            )
        own = pd.DataFrame.from_dict(rows, "index", columns=["mean", "se", "runs"])
        # Where the other program's error is not stated, it is ours at its number of trials.
        errors = own["se"] * (own["runs"] / self.instances) ** 0.5
        references = {
            label: (Value(), Value(x.mean, errors[label] if math.isnan(x.se) else x.se))
            for label, x in self.independent.items()
        }
        return compared(references, own)

    @staticmethod
    def drawn(cases: Any, results: list[xr.Dataset], figure: NewFigure) -> Any:
        return plot_agreement(
            {x.name: x.table(own) for x, own in zip(cases, results, strict=True)}, figure
        )


def z_test() -> Reproduction:
    def rejects(runs: xr.Dataset) -> dict[str, xr.DataArray]:
        z = estimate_arms(runs, "mean", versus=0)["z"].sel(arm=1, drop=True)
        return {"rejects": (abs(z) > ndtri(0.975)).astype(float)}

    def case(name: str, means: list[float], *shares: float) -> TrialCase:
        arms = LinearBandit(features=np.eye(2), theta=means, noise="bernoulli")
        designs = {"Thompson": BetaTS(), "Uniform": Uniform()}
        values = {f"{k}: rejects": Value(x, 0.002) for k, x in zip(designs, shares, strict=True)}
        quantity = "Share of trials in which Wald's test rejects at 5%"
        return TrialCase(name, quantity, designs, arms, 785, 40_000, rejects, values)

    return Reproduction(
        "A z-test after Thompson sampling, on two Bernoulli arms",
        [case("equal", [0.5, 0.5], 0.132, 0.052), case("unequal", [0.45, 0.55], 0.561, 0.807)],
        "A trial has 785 participants. The means are 0.5 and 0.5, or 0.45 and 0.55.",
    )


def adaptive_weights() -> Reproduction:
    def case(name: str, means: list[float], *numbers: float) -> TrialCase:
        def outcomes(runs: xr.Dataset) -> dict[str, xr.DataArray]:
            found: dict[str, xr.DataArray] = {}
            for label, how in _ESTIMATORS.items():
                first = estimate_arms(runs, **how).sel(arm=0, drop=True)
                error = first["estimate"] - means[0]
                found |= {f"{label} bias": error, f"{label} RMSE": error**2}
                found[f"{label} coverage"] = (abs(error) < ndtri(0.95) * first["se"]).astype(float)
            return found

        labels = [f"{k} {x}" for k in _ESTIMATORS for x in ("bias", "RMSE", "coverage")]
        values = {label: Value(x) for label, x in zip(labels, numbers, strict=True)}
        arms = LinearBandit(features=np.eye(3), theta=means, noise="uniform", noise_sd=3**-0.5)
        quantity = "The first arm's estimate and its 90% normal interval"
        return TrialCase(
            name, quantity, {"Thompson": hadad()}, arms, 1000, 10_000, outcomes, values
        )

    return Reproduction(
        "Hadad, Hirshberg, Zhan, Wager and Athey (2021), Confidence Intervals for Policy "
        "Evaluation in Adaptive Experiments, as their code has it",
        [
            case("no-signal", [1, 1, 1], *_NO_SIGNAL),
            case("low-signal", [0.9, 1, 1.1], *_LOW_SIGNAL),
            case("high-signal", [0.5, 1, 1.5], *_HIGH_SIGNAL),
        ],
        "The means are 1, 1 and 1; 0.9, 1 and 1.1; or 0.5, 1 and 1.5. The intervals are the "
        "paper's, without our correction for few plays.",
    )


def hadad() -> Policy:
    """The design of their three-armed experiments."""
    return _AfterPasses(Floor(_OwnVariances(), 1 / 3, samples=20, decay=0.7))


class _OwnVariances(IndexPolicy):
    """Thompson sampling from the prior N(0, 1), with each arm's sample variance for its noise."""

    def init(self, problem: Problem, key: PRNGKeyArray) -> Array:
        return jnp.zeros((3, problem.arms))

    def arm_probabilities(self, sums: Array, offer: Offer) -> Normal:
        plays = jnp.maximum(sums[0], 1)
        variance = jnp.maximum(sums[2] / plays - (sums[1] / plays) ** 2, 1e-12)
        return Normal(sums[1] / (plays + variance), jnp.diag((plays / variance + 1) ** -0.5))

    def scores(self, sums: Array, offer: Offer, key: PRNGKeyArray) -> Array:
        means, loadings = self.arm_probabilities(sums, offer)
        return means + loadings @ random.normal(key, means.shape)

    def update(self, sums: Array, feedback: Feedback) -> Array:
        powers = jnp.stack([1, feedback.reward, feedback.reward**2])
        return sums + jnp.outer(powers, jnp.arange(sums.shape[1]) == feedback.arm)


class _AfterPasses(Wrapper):
    """Plays the arms in turn at first, and logs that as uniform play."""

    inner: Policy

    def select(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
        choice, arms = self.inner.select(state, offer, key), len(offer.available)
        is_opening = offer.round <= _PASSES * arms
        return dataclasses.replace(
            choice,
            arm=jnp.where(is_opening, (offer.round - 1) % arms, choice.arm),
            probabilities=jnp.where(is_opening, 1 / arms, choice.probabilities),  # type: ignore[arg-type]
        )
