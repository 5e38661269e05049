"""Tunes a policy's continuous settings with optax.

An argmax has no gradient, so the gradient of mean regret is estimated from pairs of opposite
perturbations. All of them meet the same arms and noise, in one batch, so most noise cancels.
"""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import block_diag

from onlinrel_jax.analysis.statistics.tables import summarize
from onlinrel_jax.backend.devices import keeps_to_its_device
from onlinrel_jax.core.checks import as_count, check_kind, check_number
from onlinrel_jax.core.defaults import FLOAT32
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError, SimulationError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.core.result import STOPPED_AFTER
from onlinrel_jax.runtime.simulate import simulate
from onlinrel_jax.search.descent import FIRST_SEARCH_INDEX, Move, damped_sgd, descend
from onlinrel_jax.search.scales import Space
from onlinrel_jax.search.stopping import stopped_early
from onlinrel_jax.vetting.tracer import tracing_once

_NEIGHBOURS = (-5, -1.5, -0.4, -0.1, 0.1, 0.4, 1.5, 5)  # Distances on a setting's scale.
_NOTABLE_SHARE = 0.03
_MOST_DIRECTIONS = 8  # In which an array's neighbours lie.


@dataclasses.dataclass(frozen=True, repr=False)
class Tuned:
    """What `tune` found.

    Attributes:
        policy, settings: the answer. An array, tuple or list is a NumPy array in `settings`.
        result: the policies "start" and "tuned", on instances that tuning never saw.
        history: a row a step, with the settings and the mean regret of their perturbations. An
            array has a column for each element, as "weights[0]".
    """

    policy: Policy
    settings: dict[str, Any]
    result: xr.Dataset
    history: pd.DataFrame

    def __repr__(self) -> str:
        settings = _shown(self.settings)
        table = summarize(self.result)[["mean", "se", "runs"]].rename_axis(None)
        return f"{type(self.policy).__name__}({settings})\nRegret on held-out instances:\n{table}"


@keeps_to_its_device
@tracing_once()
def tune(
    policy: Policy,
    environment: Environment,
    horizon: int,
    over: str | Sequence[str] | Mapping[str, tuple[float, float] | None],
    *,
    optimizer: Any = None,
    learning_rate: Any = None,
    steps: int = 100,
    pairs: int = 4,
    spread: float = 0.5,
    instances: int = 256,
    held_out: int = 1024,
    root_seed: int = 0,
    dtype: Any = FLOAT32,
    device: str | None = None,
    progress: bool = True,
) -> Tuned:
    """Move some of a policy's settings to lower its mean regret at the horizon.

    Args:
        policy: where to start.
        environment, horizon, root_seed, dtype, device, progress: as in `simulate`.
        over: the names of positive settings; or {name: (low, high)} for an open range, such as
            {"delta": (0, 1)}, with None for a positive one. docs/tuning.md gives the scales.
            A setting may be an array of floats, or a path such as "policies.0.alpha".
        optimizer: an optax factory, which is given `learning_rate`, or a built optimiser. It
            descends the logarithm of mean regret. By default SGD, with no step longer than 0.5,
            and shorter ones for a setting that has turned back.
        learning_rate: a number or an optax schedule. By default 0.1, or 10 for the default SGD.
        steps: how many steps to take. The answer is the average of the last third. With the
            default optimiser and rate, it takes as many again from a clearly better setting, if it
            then sees one.
        pairs: opposite perturbations in a step. A large array needs more.
        spread: their standard deviation on each setting's scale. It shrinks to a tenth.
        instances: fresh instances in a step.
        held_out: instances on which the start and the answer are then compared.

    Warns:
        UserWarning: if it has not settled, or a setting near the answer has clearly less regret.
    """
    check_kind("policy", policy, Policy)
    check_kind("environment", environment, Environment)
    if environment.log():
        raise SettingError("environment is a log, which has no regret to lower")
    space = Space(policy, over)
    steps, pairs = as_count("steps", steps), as_count("pairs", pairs, most=500)
    instances = as_count("instances", instances, most=(FIRST_SEARCH_INDEX - 2) // steps)
    held_out = as_count("held_out", held_out, most=FIRST_SEARCH_INDEX)
    check_number("spread", spread, above=0)
    if not (learning_rate is None or callable(learning_rate)):
        check_number("learning_rate", learning_rate, above=0)
    # A start may lie on a plateau, which only a look far around it shows.
    descents = 2 if optimizer is None and learning_rate is None else 1
    to_check_on = range(FIRST_SEARCH_INDEX, FIRST_SEARCH_INDEX + held_out)
    if optimizer is None:
        # An element often turns back only because the others' perturbations drown its slope.
        optimizer = damped_sgd(learning_rate or 10.0, np.sqrt(np.repeat(space.sizes, space.sizes)))
    elif callable(optimizer):
        optimizer = optimizer(learning_rate or 0.1)

    def play(policies: dict[str, Policy], **runs: Any) -> xr.Dataset:
        shared = {"root_seed": root_seed, "dtype": dtype, "device": device, "progress": False}
        return simulate(policies, environment, horizon, **shared, **runs)

    def regrets_at(points: Any, instances: Any) -> np.ndarray:
        """[point, instance]"""
        trials = enumerate(map(space.settings_at, points))
        policies = {f"{number}: {_shown(x)}": space.policy_with(x) for number, x in trials}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Once is enough.
            result = play(policies, instances=instances, record=1)
        if (result[STOPPED_AFTER] < horizon).any():
            raise stopped_early(type(policy).__name__, "regret at the horizon cannot tune it")
        return result["regret"].values[:, :, 0, 0]

    def mean_regrets(step: int, trials: np.ndarray) -> np.ndarray:
        first = FIRST_SEARCH_INDEX + step * instances
        return regrets_at(trials, range(first, first + instances)).mean(1)

    limits = np.transpose([scale.limits for scale in space.scales])
    point: Any = space.start
    moves: list[Move] = []
    for _ in range(descents):
        moves += descend(
            point,
            mean_regrets,
            unit_of=np.mean,  # So it descends the logarithm.
            allowed=lambda point: point.clip(*limits),
            optimizer=optimizer,
            steps=steps,
            pairs=pairs,
            spread=spread,
            seed=as_count("root_seed", root_seed, least=0, most=2**64 - 1),
            progress=progress,
        )
        last_third = np.array([move.after for move in moves[2 * steps // 3 - steps :]])
        directions = _directions(last_third.mean(0) - point, space.sizes)
        rival = _rival_of(last_third, directions, lambda points: regrets_at(points, to_check_on))
        if not (rival and rival.is_better):
            break
        point = rival.point.clip(*limits)
    if rival:
        warnings.warn(rival.warning(space.settings_at(rival.point)), stacklevel=4)  # 2 decorators.
    history = [space.numbers_at(move.before) | {"regret": move.losses.mean()} for move in moves]
    settings = space.settings_at(last_third.mean(0))
    tuned = space.policy_with(settings)
    result = play({"start": policy, "tuned": tuned}, instances=held_out)
    return Tuned(tuned, settings, result, pd.DataFrame(history).rename_axis("step"))


class _Rival(NamedTuple):
    """A point whose regret shows that a descent has not settled."""

    point: np.ndarray
    regret: float
    of_answer: float

    @property
    def is_better(self) -> bool:
        return self.regret < self.of_answer

    def warning(self, settings: dict[str, Any]) -> str:
        sign, cure = "was still among its last steps, with", "raise steps, or lower learning_rate"
        if self.is_better:
            sign, cure = "has", "start from there, or raise steps"
        place = _shown(settings)
        return (
            f"tuning has not settled: {place} {sign} a regret of {self.regret:.4g}, and the "
            f"answer has {self.of_answer:.4g}: {cure}"
        )


def _shown(settings: dict[str, Any]) -> str:
    def brief(value: Any) -> str:
        formatter: Any = {"all": "{:.4g}".format}
        text = np.array2string(np.array(value), separator=", ", formatter=formatter, threshold=12)
        return " ".join(text.split())

    return ", ".join(f"{name}={brief(value)}" for name, value in settings.items())


def _directions(travelled: np.ndarray, sizes: list[int]) -> np.ndarray:
    """[direction, number]: each number alone, but for those of a large array.

    They move together: all one way, the way that they have come, and a block at a time.
    """
    blocks = []
    for way in np.split(travelled, np.cumsum(sizes)[:-1]):
        rows: Any = np.eye(len(way))
        if len(way) > _MOST_DIRECTIONS:
            parts = [x.sum(0) for x in np.array_split(rows, _MOST_DIRECTIONS - 2)]
            rows = [rows.sum(0), way / (abs(way).max() or 1), *parts]
        blocks.append(rows)
    return block_diag(*blocks)


def _rival_of(
    path: np.ndarray, directions: np.ndarray, regrets_at: Callable[[Any], np.ndarray]
) -> _Rival | None:
    """Play the answer beside its neighbours, and beside outer points of the path."""
    answer = path.mean(0)
    neighbours = answer + np.kron(directions, np.reshape(_NEIGHBOURS, (-1, 1)))
    fifth = len(path) // 5  # A stray step or two is no sign of trouble.
    outer = path[(path @ directions.T).argsort(0)[[fifth, -1 - fifth]].ravel()]
    points = np.vstack([neighbours, outer])
    try:
        own, *others = regrets_at([answer, *points])
    except SimulationError:  # A neighbour may be so far off that the policy diverges.
        own, *others = (_unless_it_fails(regrets_at, x, answer) for x in [answer, *points])
    differences = np.array(others) - own
    mean, error = differences.mean(1), differences.std(1) / np.sqrt(len(own))
    clear = abs(mean) > np.maximum(_NOTABLE_SHARE * own.mean(), 3 * error)
    if (better := clear & (mean < 0)).any():
        index = np.where(better, mean, 0).argmin()
    elif clear[len(neighbours) :].any():
        index = len(neighbours) + clear[len(neighbours) :].argmax()
    else:
        return None
    return _Rival(points[index], own.mean() + mean[index], own.mean())


def _unless_it_fails(regrets_at: Callable[[Any], np.ndarray], point: Any, instead: Any) -> Any:
    try:
        return regrets_at([point])[0]
    except SimulationError:
        return regrets_at([instead])[0]
