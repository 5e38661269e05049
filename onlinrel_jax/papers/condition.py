"""A Monte-Carlo estimate of the constant c in the paper's Condition 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from onlinrel_jax.analysis.statistics.runs import Runs
from onlinrel_jax.backend.devices import keeps_to_its_device
from onlinrel_jax.core.checks import check_kind
from onlinrel_jax.core.defaults import FLOAT32
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.core.result import DIMS, STOPPED_AFTER
from onlinrel_jax.runtime.redraw import Redrawer
from onlinrel_jax.runtime.simulate import simulate


@dataclass(frozen=True, repr=False)
class ConditionEstimate:
    """What `estimate_c` found."""

    c: float
    se: float  # NaN for one run.
    result: xr.Dataset  # Each block's norm, as the metric "c" at the block's last round.

    def __repr__(self) -> str:
        return (
            f"c = {self.c:.6f} ± {self.se:.2g} (one standard error), from "
            f"{Runs.of(self.result, 'c')}.\nIt covers only the play observed. Condition 1 asks "
            "for a c that holds for every policy, history and round, which can only be larger."
        )


@keeps_to_its_device
def estimate_c(
    policy: Policy,
    environment: Environment,
    horizon: int,
    *,
    instances: Any = 64,
    seeds: Any = 1,
    root_seed: int = 0,
    dtype: Any = FLOAT32,
    device: str | None = None,
    progress: bool = True,
) -> ConditionEstimate:
    """The mean spectral norm of a product of d consecutive P = I − z zᵀ/‖z‖², in a policy's play.

    The played features z are cut into blocks of d rounds. The mean covers only the play observed,
    and Condition 1 bounds it for every policy, history and round. So an estimate near 1 shows that
    Theorem 1 says little, and a smaller one proves nothing. The arguments are as in `simulate`.

    Example:
        >>> import onlinrel_jax as ol
        >>> estimate = ol.estimate_c(ol.Uniform(), ol.LinearBandit(dim=2), 2000)
        >>> round(estimate.c, 2)  # 2/π
        0.64
    """
    check_kind("policy", policy, Policy)
    check_kind("environment", environment, Environment)
    redrawer = Redrawer(environment, root_seed, dtype)
    options = {"instances": instances, "seeds": seeds, "root_seed": root_seed, "dtype": dtype}
    options |= {"device": device, "progress": progress}
    played = simulate(policy, environment, horizon, record=horizon, traces=["arm"], **options)
    dim, arms = played.attrs["dim"], played["arm"]
    if horizon < dim:
        raise SettingError(f"horizon must be at least dim, {dim}, to hold one block of rounds")
    if (played[STOPPED_AFTER] < horizon).any():
        raise SettingError("policy stopped before the horizon: use one that plays on, or lower it")
    norms = [
        [
            block_norms(redrawer.rounds(instance, seed, len(own)).features[range(len(own)), own])
            for seed, own in zip(arms["seed"].values, by_seed, strict=True)
        ]
        for instance, by_seed in zip(arms["instance"].values, arms.values[0], strict=True)
    ]
    ends = arms.isel(round=slice(dim - 1, None, dim))
    result = xr.Dataset({"c": (DIMS, np.array([norms]))}, ends.coords, played.attrs)
    mean, error = Runs(result["c"].mean("round")).mean_and_error()
    return ConditionEstimate(mean.item(), error.item(), result)


def block_norms(features: Any) -> np.ndarray:
    """‖P_d ⋯ P_1‖ for each whole block of d rows. A zero row projects nothing away."""
    rounds, dim = features.shape
    features = features[: rounds - rounds % dim].astype(float)
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    blocks = (features / np.where(lengths > 0, lengths, 1)).reshape(-1, dim, dim)
    product = np.eye(dim)
    for unit in blocks.swapaxes(0, 1):
        product = product - unit[:, :, None] * (unit[:, None, :] @ product)
    return np.linalg.svdvals(product)[:, 0]
