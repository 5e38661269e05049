"""`simulate`: from policies and an environment to a Dataset of curves."""

import json
import platform
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr

from onlinrel_jax.core.checks import as_count, check_choice
from onlinrel_jax.core.component import describe
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.core.result import DIMS, FORMAT_VERSION, METRICS
from onlinrel_jax.core.version import __version__
from onlinrel_jax.engine import keys, request
from onlinrel_jax.engine.packing import dtype_name, pack, pack_in_groups, precision
from onlinrel_jax.engine.plan import Plan, free_memory, in_units, make_plan
from onlinrel_jax.engine.protocol import check_kind
from onlinrel_jax.engine.step import Setup
from onlinrel_jax.engine.tiles import Job

TRACES = {"arm": "the arm played in this round"}
_LONGEST_FLOAT32_HORIZON = 10**6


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
    dtype: Any = "float32",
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
        traces: what else to keep at those rounds. "arm" is the arm played, and with
            `record=horizon` gives every choice.
        dtype: "float32" or "float64", for this call only.
        progress: show a progress bar.
        tile: how many runs are computed together. By default it suits the device.

    Returns:
        `regret` (pseudo-regret), `realized_regret` and `reward`, all cumulative, over
        (policy, instance, seed, round). The attributes hold every setting.

    Raises:
        SettingError: before anything compiles, for a bad argument or a request too large.
        SimulationError: for a run that goes wrong, with its policy, instance, seed and round.

    Example:
        >>> import onlinrel_jax as ol
        >>> result = ol.simulate(ol.OnLinRel(), ol.LinearBandit(), 100, seeds=8, record=4)
        >>> result["regret"].shape, result["round"].values.tolist()
        ((1, 1, 8, 4), [25, 50, 75, 100])
    """
    policies = request.labelled(policies)
    check_kind("environment", environment, Environment)
    horizon = as_count("horizon", horizon)
    environment.check_horizon(horizon)
    instances, seeds = request.indices("instances", instances), request.indices("seeds", seeds)
    root, dtype = keys.root_words(root_seed), dtype_name(dtype)
    tile = None if tile is None else as_count("tile", tile)
    traces = [traces] if isinstance(traces, str) else traces
    for trace in traces:
        check_choice("traces", trace, TRACES)
    kinds = dict.fromkeys(METRICS, np.float64) | dict.fromkeys(traces, np.int32)
    runs, points = len(instances) * len(seeds), request.record_count(record, horizon)

    with precision(dtype):
        groups, rows = pack_in_groups(list(policies.values()), dtype)
        setup = Setup(groups, pack(environment, dtype))
        plan = make_plan(setup, horizon, runs, tile)
        _check_result_fits(len(policies), runs, points, kinds, plan)
        rounds = request.recorded_rounds(record, horizon)
        _warn_of_float32_drift(dtype, horizon)
        shape = (len(policies), len(instances), len(seeds), len(rounds))
        outputs = {name: np.empty(shape, kind) for name, kind in kinds.items()}
        seconds = Job(
            setup=setup,
            labels=list(policies),
            rows=rows,
            root=root,
            instances=np.repeat(instances, len(seeds)),
            seeds=np.tile(seeds, len(instances)),
            rounds=rounds,
            dtype=dtype,
            plan=plan,
            outputs={name: x.reshape(len(policies), runs, -1) for name, x in outputs.items()},
        ).run(progress)

    return xr.Dataset(
        {name: (DIMS, x, {"long_name": (METRICS | TRACES)[name]}) for name, x in outputs.items()},
        coords=dict(
            zip(DIMS, map(np.array, (list(policies), instances, seeds, rounds)), strict=True)
        ),
        attrs={
            "format_version": FORMAT_VERSION,
            "policies": json.dumps(describe(policies)),
            "environment": json.dumps(describe(environment)),
            "horizon": horizon,
            "root_seed": int(root_seed),
            "dtype": dtype,
            **_provenance(plan),
            **seconds,
        },
    )


def _check_result_fits(policies: int, runs: int, points: int, kinds: dict, plan: Plan) -> None:
    point_bytes = sum(np.dtype(kind).itemsize for kind in kinds.values())
    needed, free = policies * runs * points * point_bytes + plan.working_bytes, free_memory()
    if needed > free:
        raise SettingError(
            f"{policies} policies × {runs:,} runs × {points:,} recorded rounds need "
            f"{in_units(needed)} of memory, and {in_units(free)} is free: "
            "lower record, instances or seeds"
        )


def _warn_of_float32_drift(dtype: str, horizon: int) -> None:
    if dtype == "float32" and horizon > _LONGEST_FLOAT32_HORIZON:
        warnings.warn(
            f"past {_LONGEST_FLOAT32_HORIZON:,} rounds, float32 rounds off much of what a round "
            "adds to a policy's state: use dtype float64",
            stacklevel=3,
        )


def _provenance(plan: Plan) -> dict[str, Any]:
    return {
        "device": plan.workers[0].device_kind,
        "workers": len(plan.workers),
        "tile": plan.tile,
        "onlinrel_jax_version": __version__,
        "jax_version": jax.__version__,
        "numpy_version": np.__version__,
        "python_version": platform.python_version(),
    }
