"""`simulate`: from policies and an environment to a Dataset of curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr
from tqdm import tqdm

from onlinrel_jax.backend.devices import find_workers
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.engine.replay import warn_if_exhausted
from onlinrel_jax.engine.symptoms import warn_of
from onlinrel_jax.runtime.collector import Collector
from onlinrel_jax.runtime.dataset import to_dataset
from onlinrel_jax.runtime.plan import check_memory
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.resolution import warn_of_rounding
from onlinrel_jax.runtime.simulation import Simulation
from onlinrel_jax.vetting.mistakes import Mistake


def simulate(
    policies: Mapping[str, Policy] | Sequence[Policy] | Policy,
    environment: Environment,
    horizon: int,
    *,
    instances: int | Sequence[int] = 1,
    seeds: int | Sequence[int] = 1,
    root_seed: int = 0,
    record: int | Sequence[int] = 200,
    traces: Sequence[str] = (),
    summary: bool = False,
    dtype: Any = "float32",
    device: str | None = None,
    progress: bool = True,
    tile: int | None = None,
) -> xr.Dataset:
    """Play every policy on the same arms and noise, on all cores or local GPUs.

    Args:
        policies: {label: policy}. A list, or one policy, is labelled by class.
        environment: the source of arms and rewards.
        horizon: the number of rounds, T.
        instances: how many problems (θ, fixed arms) to draw, or their indices.
        seeds: how many streams of arms and noise to play on each, or their indices.
        root_seed: changes every draw. A run's draws depend on nothing but this, its instance
            and its seed, so `instances=[7], seeds=[3]` replays one run of a large sweep.
        record: how many evenly spaced rounds to keep, or the rounds themselves. The horizon
            is always kept.
        traces: what else to keep at those rounds: "arm", "probability", "estimate", "width",
            "covered", "misses", "residual" or "stage" (see docs/results.md).
        summary: keep only each run's final values, and the mean and spread of the curves. A
            million runs then fit in memory, but only pointwise bands can be drawn.
        dtype: "float32" or "float64", for this call only.
        device: "cpu" for all cores, or "gpu" for all local GPUs. By default the GPUs, if any.
        progress: show a progress bar.
        tile: how many runs are computed together. By default it suits the device.

    Returns:
        `regret` (pseudo-regret), `realized_regret` and `reward`, all cumulative, over
        (policy, instance, seed, round). The attributes hold every setting. With `summary`,
        each is stored as three, such as `regret_final`, `regret_mean` and `regret_sd`.

    Raises:
        SettingError: before anything compiles, for a bad argument or a request too large.
        SimulationError: for a run that goes wrong, with its policy, instance, seed and round.

    Warns:
        PolicyWarning: if a policy's assumptions fail in a twentieth of its runs or more.

    Example:
        >>> import onlinrel_jax as ol
        >>> result = ol.simulate(ol.OnLinRel(), ol.LinearBandit(), 100, seeds=8, record=4)
        >>> result["regret"].shape, result["round"].values.tolist()
        ((1, 1, 8, 4), [25, 50, 75, 100])
    """
    request = Request.checked(
        policies, environment, horizon, instances, seeds, root_seed, record, traces, summary, dtype
    )
    try:
        simulation = Simulation(request, find_workers(device), tile)
    except Mistake as mistake:
        raise mistake.with_traceback(None) from None
    curves = simulation.piece_bytes() if summary else 0
    check_memory(
        request, request.result_bytes(request.points) + curves + simulation.plan.working_bytes
    )
    request.warn_of_drift()

    with progress_bar(request.runs * request.horizon, progress) as bar:
        if summary:
            collector = Collector(request, list(request.policies))
            for _, some_instances, some_seeds in collector.missing(simulation.piece_runs()):
                collector.add(simulation.play(some_instances, some_seeds, bar.update))
            arrays = collector.finish()
        else:
            arrays = dict(simulation.play(request.instances, request.seeds, bar.update).arrays)
    result = to_dataset(request, arrays, simulation.arms, simulation.dim)
    warn_if_exhausted(result)
    warn_of_rounding(request, result)
    warn_of({"": result.attrs["warnings"]})
    return result.assign_attrs(simulation.provenance())


def progress_bar(rounds: int, shown: bool) -> tqdm:
    return tqdm(total=rounds, unit=" rounds", unit_scale=True, disable=not shown)
