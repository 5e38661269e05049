"""`simulate`: from policies and an environment to a Dataset of curves."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from onlinrel_jax.backend.devices import find_workers, on_device
from onlinrel_jax.core.checks import check_flag
from onlinrel_jax.core.defaults import FLOAT32, DefaultNumber
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.metric import Metric
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.engine.symptoms import warn_of
from onlinrel_jax.metrics.ledgers import warn_if_exhausted
from onlinrel_jax.runtime.collector import Collector
from onlinrel_jax.runtime.dataset import to_dataset
from onlinrel_jax.runtime.plan import check_memory, in_units
from onlinrel_jax.runtime.progress import ProgressBar
from onlinrel_jax.runtime.request import POINTS, Request
from onlinrel_jax.runtime.resolution import check_resolution
from onlinrel_jax.runtime.resuming import CALL, Resumption, call_of
from onlinrel_jax.runtime.simulation import Simulation
from onlinrel_jax.runtime.states import States
from onlinrel_jax.runtime.timing import seconds_per_decision
from onlinrel_jax.vetting.mistakes import Mistake

_ZERO, _ONE = map(DefaultNumber, (0, 1))


def simulate(
    policies: Mapping[str, Policy] | Sequence[Policy] | Policy,
    environment: Environment,
    horizon: int,
    *,
    instances: int | Sequence[int] = _ONE,
    seeds: int | Sequence[int] = _ONE,
    root_seed: int = _ZERO,
    record: int | Sequence[int] = POINTS,
    traces: Sequence[str] = (),
    summary: bool = False,
    dtype: Any = FLOAT32,
    device: str | None = None,
    progress: bool = True,
    tile: int | None = None,
    metrics: Mapping[str, Metric | str] | Sequence[Metric | str] = (),
    until: int | None = None,
    keep_states: bool = False,
    resume: xr.Dataset | None = None,
    timed: bool = False,
    backend: str | None = None,
    history: bool = False,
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
        dtype: "float32" or "float64", for this call only. If it is not given, it is float32 up to
            100,000 rounds, and float64 beyond.
        device: "cpu" for all cores, or "gpu" for all local GPUs. By default the GPUs, if any.
        progress: show a progress bar.
        tile: how many runs are computed together. By default it suits the device.
        metrics: what to record beside the sums: {label: `Metric`}, or a list of metrics
            and the names "simple_regret", "best_arm_error", "switches", "stopping_time",
            "stopped" and "rounds_played" (see docs/metrics.md).
        until: play only up to this round. The policies are still told the horizon.
        keep_states: keep each run's last state in the result, for `resume` and `saved_state`.
        resume: a result with states, to go on from. Its runs, root seed, dtype and what it records
            are the defaults. What comes back has all rounds, as if there had been no break.
        timed: play the policies apart, and add `seconds_per_decision`: each one's own time to
            choose and learn, on one core or GPU, with runs computed in tiles as usual.
        backend: "native" or "xla", which is what compiles the rounds. By default it is the one
            that suits the work. The attributes `backend` and `backend_reason` say which, and why.
        history: keep every round, with its `arm`, what that `paid`, all arms' `probabilities`,
            and the `features`. It changes no run (see docs/trials.md).

    Returns:
        `regret` (pseudo-regret), `realized_regret` and `reward`, all cumulative, over
        (policy, instance, seed, round). An environment with its own `respond` gives no
        `realized_regret`. The attributes hold every setting. With `summary`, each is
        stored as `regret_final`, `regret_mean`, `regret_sd` and `regret_skew` are.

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
    arguments: dict[str, Any] = {
        "instances": instances,
        "seeds": seeds,
        "root_seed": root_seed,
        "record": record,
    }
    arguments |= {"traces": traces, "dtype": dtype, "metrics": metrics, "history": history}
    with on_device(device):
        earlier = None if resume is None else Resumption(resume)
        arguments = earlier.completed(arguments) if earlier else arguments
        check_flag("keep_states", keep_states)
        check_flag("timed", timed)
        if summary and (keep_states or earlier or until is not None):
            raise SettingError("summary cannot be used with until, keep_states or resume")
        try:
            request = Request.checked(
                policies, environment, horizon, **arguments, summary=summary, until=until
            )
            if timed and environment.responds():
                raise SettingError("timed needs an environment without its own respond")
            request = dataclasses.replace(request, played=earlier.played if earlier else 0)
            simulation = Simulation(
                request, find_workers(device), tile, timed=timed, backend=backend
            )
        except Mistake as mistake:
            raise mistake.with_traceback(None) from None
        result = played(simulation, progress, keep_states, earlier)
        result = result.assign(seconds_per_decision(simulation)) if timed else result
        warn_if_exhausted(result)
        check_resolution(request, result)
    warn_of({"": result.attrs["warnings"]})
    return result.assign_attrs(simulation.provenance())


def played(
    simulation: Simulation,
    progress: bool,
    keep_states: bool = False,
    earlier: Resumption | None = None,
) -> xr.Dataset:
    request, plan = simulation.request, simulation.plan
    resumed = earlier.states(simulation) if earlier else None
    if request.played >= request.until:
        raise SettingError(
            f"resume has reached round {request.played:,}, so nothing is left to play"
        )
    beside = (
        simulation.piece_bytes()
        if request.summary
        else 2 * keep_states * request.runs * plan.state_bytes
    )
    size = request.result_bytes(request.points)
    check_memory(request, size + beside + plan.working_bytes)
    if request.history and progress:
        print(f"With its history, the result will take {in_units(size)}.", file=sys.stderr)

    request.warn_of_drift()
    kept = States(list(request.policies), request.runs, request.until) if keep_states else None
    with ProgressBar(request.runs * (request.until - request.played), progress) as bar:
        if request.summary:
            collector = Collector(request, list(request.policies))
            for _, instances, seeds in collector.missing(simulation.piece_runs()):
                collector.add(simulation.play(instances, seeds, bar.advance))
            arrays = collector.finish()
        else:
            runs = request.instances, request.seeds
            arrays = dict(simulation.play(*runs, bar.advance, resumed=resumed, kept=kept).arrays)
    result = to_dataset(request, arrays, simulation.arms, simulation.dim)
    result = earlier.joined(request, result) if earlier else result
    if kept:
        result = result.assign(kept.variables(len(request.instances), len(request.seeds)))
        result.attrs[CALL] = call_of(simulation)
    return result
