"""Searches for the instance on which a policy does worst."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from onlinrel_jax.analysis.statistics.tables import compare, summarize
from onlinrel_jax.backend.devices import find_workers, keeps_to_its_device
from onlinrel_jax.core.checks import as_count, check_kind, check_number
from onlinrel_jax.core.defaults import FLOAT32
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.core.result import STOPPED_AFTER
from onlinrel_jax.environments.linear import LinearBandit
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.simulate import simulate
from onlinrel_jax.runtime.simulation import Simulation
from onlinrel_jax.search.descent import FIRST_SEARCH_INDEX, Move, descend
from onlinrel_jax.search.instances import PARTS, InstanceSpace
from onlinrel_jax.search.stopping import stopped_early

_SHORTLIST, _CLOSER_LOOK = 32, 32  # Instances, and the seeds on which each is then played.
_SCOUTS_A_START = 4


@dataclasses.dataclass(frozen=True, repr=False)
class WorstCase:
    """What `worst_case` found.

    Attributes:
        environment: the instance, as a `LinearBandit`.
        result: its runs, on seeds that the search never saw.
        regret, se: the policy's mean regret in those, less that of `against`, and its error.
        random_regret, random_se: the same on the worst of the random instances.
        history: a row a step, with the mean regret around each start.
    """

    environment: LinearBandit
    result: xr.Dataset
    regret: float
    se: float
    random_regret: float
    random_se: float
    history: pd.DataFrame

    def __repr__(self) -> str:
        labels = " less ".join(self.result["policy"].values)
        return (
            f"Regret of {labels}, on {self.result.sizes['seed']:,} held-out seeds:\n"
            f"the worst case found  {self.regret:.4g} ± {self.se:.2g}\n"
            f"the worst random one  {self.random_regret:.4g} ± {self.random_se:.2g}"
        )


@keeps_to_its_device
def worst_case(
    policy: Policy,
    environment: LinearBandit,
    horizon: int,
    against: Policy | None = None,
    *,
    over: str | Sequence[str] = PARTS,
    instances: int = 2000,
    starts: int = 4,
    steps: int = 100,
    pairs: int = 32,
    seeds: int = 2,
    spread: float = 0.2,
    optimizer: Any = None,
    held_out: int = 1024,
    root_seed: int = 0,
    dtype: Any = FLOAT32,
    device: str | None = None,
    progress: bool = True,
) -> WorstCase:
    """Search θ and the arms for the most mean regret, within the norms that the environment draws.

    It plays many random instances, and moves the worst few uphill as `tune` moves settings
    downhill. The search is local, so the true worst case may be worse still.

    Args:
        policy, horizon, root_seed, dtype, device, progress: as in `simulate`.
        environment: gives the sizes, the norms, the noise and the random instances.
        against: seek the most regret beyond this policy's.
        over: what to move: "theta", "features" or both. Arms that are moved are fixed arms.
        instances: how many random ones to begin with.
        starts: how many to move side by side. They are the worst of four times as many random
            ones, after a first and rougher climb with as many steps.
        steps, pairs, seeds: each step plays that many opposite perturbations of every start, all
            on the same fresh seeds.
        spread: their standard deviation, as a share of a vector's norm. It shrinks to a tenth.
        optimizer: a built optax optimiser. By default Adam, at a rate that falls from 0.1.
        held_out: the seeds on which the answer is then played.
    """
    import optax  # Here, because importing it takes half a second.

    policies = _labelled(policy, against)
    instances, starts = (
        as_count("instances", instances),
        as_count("starts", starts, most=_SHORTLIST),
    )
    steps, pairs, seeds = (
        as_count(*x, most=10_000) for x in {"steps": steps, "pairs": pairs, "seeds": seeds}.items()
    )
    held_out = as_count("held_out", held_out, least=2, most=FIRST_SEARCH_INDEX)
    check_number("spread", spread, above=0)
    root_seed = as_count("root_seed", root_seed, least=0, most=2**64 - 1)
    space = InstanceSpace(
        environment, [over] if isinstance(over, str) else over, instances, root_seed
    )
    shared: dict[str, Any] = {"root_seed": root_seed, "dtype": dtype}
    request = Request.checked(
        policies, space.stage(), horizon, 2 * pairs * starts, seeds, record=1, **shared
    )
    jury = _Jury(Simulation(request, find_workers(device)), space)

    shortlist = jury.ranked(space.random_points, seeds)[:_SHORTLIST]
    worst_random = jury.ranked(shortlist, _CLOSER_LOOK)

    def climb(first: np.ndarray) -> list[Move]:
        def allowed(points: np.ndarray) -> np.ndarray:
            return np.where(space.movable, space.nearest(points), first)

        moves = descend(
            first,
            lambda step, trials: -jury.regrets(allowed(trials), seeds),
            unit_of=lambda losses: losses.std(0),
            allowed=allowed,
            optimizer=optimizer or optax.adam(optax.exponential_decay(0.1, steps, 0.1)),
            steps=steps,
            pairs=max(1, pairs * starts // len(first)),
            spread=spread,
            seed=root_seed,
            progress=progress,
        )
        # An optimiser's float32 has rounded what may not move.
        return [move._replace(after=allowed(move.after)) for move in moves]

    # A start's own regret says little of the summit above it, so many are tried roughly first.
    scouts = climb(worst_random[: _SCOUTS_A_START * starts])[-1].after
    moves = climb(jury.ranked(scouts, 2 * _CLOSER_LOOK)[:starts])
    # A start may have climbed and then fallen, so earlier points are candidates too.
    passed = [move.after for move in moves[:: -max(1, steps // 8)]]
    worst = jury.ranked(np.vstack([*passed, scouts, worst_random[:starts]]), 2 * _CLOSER_LOOK)[0]

    found, rival = space.environment_at(worst), space.environment_at(worst_random[0])
    shared |= {"seeds": held_out, "device": device, "progress": False}
    result = simulate(policies, found, horizon, **shared)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Once is enough.
        at_random = simulate(policies, rival, horizon, **shared)
    history = pd.DataFrame([-move.losses.mean(0) for move in moves])
    history = history.rename_axis(index="step", columns="start")
    return WorstCase(found, result, *_excess(result), *_excess(at_random), history)


class _Jury:
    """Plays many instances in one batch. All meet the same noise, which is new in each call."""

    def __init__(self, simulation: Simulation, space: InstanceSpace) -> None:
        self._simulation, self._space, self._seed = simulation, space, FIRST_SEARCH_INDEX

    def regrets(self, points: np.ndarray, seeds: int) -> np.ndarray:
        listed = points.reshape(-1, points.shape[-1])
        own, self._seed = range(self._seed, self._seed + seeds), self._seed + seeds
        planted = self._space.instances(listed)
        piece = self._simulation.play([0] * len(listed), own, lambda _: None, planted=planted)
        if STOPPED_AFTER in piece.arrays:
            played = piece.arrays[STOPPED_AFTER].min((1, 2, 3))
            if played.min() < self._simulation.request.horizon:
                label = piece.policies[played.argmin()]
                raise stopped_early(label, "regret at the horizon cannot show its worst case")
        first, *others = piece.arrays["regret"][..., -1].mean(2)
        return (first - sum(others)).reshape(points.shape[:-1])

    def ranked(self, points: np.ndarray, seeds: int) -> np.ndarray:
        """The worst first."""
        return points[np.argsort(-self.regrets(points, seeds), kind="stable")]


def _labelled(policy: Policy, against: Policy | None) -> dict[str, Policy]:
    check_kind("policy", policy, Policy)
    name = type(policy).__name__
    if against is None:
        return {name: policy}
    check_kind("against", against, Policy)
    other = type(against).__name__
    return {name: policy, f"the other {other}" if other == name else other: against}


def _excess(result: xr.Dataset) -> tuple[float, float]:
    if result.sizes["policy"] == 1:
        return tuple(summarize(result).iloc[0][["mean", "se"]])
    return tuple(compare(result).iloc[0][["difference", "se"]])
