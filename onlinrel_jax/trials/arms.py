"""`estimate_arms`: what each arm pays, from trials whose allocation adapted to the rewards."""

import dataclasses
import os
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from onlinrel_jax.core.checks import as_count, check_choice, check_flag, check_number, shown
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.columns import as_list
from onlinrel_jax.data.levels import places_of
from onlinrel_jax.environments.logged import LoggedBandit
from onlinrel_jax.trials import logs, means, sequences, weighted
from onlinrel_jax.trials.contexts import is_contextual
from onlinrel_jax.trials.records import Trials

TEXTBOOK = ("mean", "ipw", "aipw")
METHODS = ("weighted", "batched", "anytime", *TEXTBOOK)
ALLOCATIONS = ("two-point", "constant")


def estimate_arms(
    runs: xr.Dataset | pd.DataFrame | LoggedBandit | str | os.PathLike[str],
    method: str = "weighted",
    level: float = 0.95,
    *,
    versus: Any = None,
    allocation: str = "two-point",
    decay: float = 0.7,
    batch: int | None = None,
    rounds: Any = None,
    reward_range: tuple[float, float] | None = None,
    contextual: bool | None = None,
    **columns: Any,
) -> xr.Dataset:
    """Each arm's mean reward, or its difference from one arm's, with an interval.

    Args:
        runs: a result of `simulate` with `history=True`; or a real trial, as a file, a DataFrame or
            a `LoggedBandit`.
        method: one whose interval holds after adapting: "weighted" (the adaptively weighted AIPW
            of Hadad and others, 2021), "batched" (batched OLS, for waves) or "anytime" (a
            confidence sequence, for a trial that may stop at any time). Or a textbook one, whose
            interval may not: "mean", "ipw" or "aipw". docs/trials.md compares them.
        level: that of each interval.
        versus: an arm, such as the control. The answer is then each other arm less this one.
        allocation: how "weighted" spreads its variance over the rounds: "two-point" or "constant".
        decay: for "two-point", the α of a floor that falls as t^−α. With 0 it is "constant".
        batch: for "batched", the rounds in a wave. By default the environment's.
        rounds: for "anytime", the rounds after which to give the interval. By default the last.
        reward_range: for "anytime", the least and the most that a reward can be. Without it,
            rewards other than 0 and 1 are taken to be normal, and refused if clearly skewed.
        contextual: whether arms were chosen by a context that also tells of the reward. By default,
            whether the features change. Of a log without features, it is assumed if the
            probabilities change from row to row.
        columns: for a file or a DataFrame, its `arm`, `reward`, `probabilities`, `propensity`,
            `order`, `wave` and `available`, the labels of all `arms`, and the options of the
            file's format.

    Returns:
        `estimate`, its standard error `se`, and the interval's `low` and `high`, over the
        dimensions of the runs and `arm`. With `versus` there is also `z`, which is beyond the
        normal quantile of `level` just when the interval leaves out 0. An arm that was never played
        has no estimate, and an interval without ends.

    Raises:
        SettingError: if the method needs probabilities, and they are missing, zero or wrong.

    Example:
        >>> import onlinrel_jax as ol
        >>> arms = ol.LinearBandit(features=[(1, 0), (0, 1)], theta=[0.3, 0.5], noise="bernoulli")
        >>> runs = ol.simulate(ol.Floor(ol.BetaTS()), arms, 500, seeds=64, history=True)
        >>> ol.estimate_arms(runs)["low"].dims
        ('policy', 'instance', 'seed', 'arm')
    """
    check_choice("method", method, METHODS)
    check_number("level", level, above=0, below=1)
    check_choice("allocation", allocation, ALLOCATIONS)
    check_number("decay", decay, at_least=0, below=1)
    if rounds is not None and method != "anytime":
        raise SettingError("rounds is for method 'anytime': the others allow only one look")
    trials = _as_trials(runs, columns)
    if batch is not None:
        waves = (trials.rounds - 1) // as_count("batch", batch)
        trials = dataclasses.replace(trials, waves=waves - waves[0])
    if contextual is None:
        contextual = method not in TEXTBOOK and is_contextual(trials)
    check_flag("contextual", contextual)
    trials = dataclasses.replace(trials, contextual=contextual)
    base = None if versus is None else _place_of("versus", versus, trials.labels)
    looks = None if rounds is None else _looks(rounds, trials)
    estimator: Any = {
        "weighted": partial(weighted.adaptively_weighted, decay=decay * (allocation != "constant")),
        "mean": means.sample_mean,
        "ipw": partial(weighted.inverse_propensity, augmented=False),
        "aipw": partial(weighted.inverse_propensity, augmented=True),
        "batched": means.batched_ols,
        "anytime": partial(sequences.confidence_sequence, looks=looks, limits=reward_range),
    }[method]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # For arms without plays.
        found = estimator(trials, level, base)
        arrays = {"estimate": found.estimate, "se": found.se}
        arrays |= {"low": found.centre - found.below, "high": found.centre + found.above}
        if base is not None:
            arrays["z"] = found.distance_from_zero() * ndtri((1 + level) / 2)

    axes = ({} if looks is None else {"round": looks}) | {"arm": trials.labels}
    dims, shape = (*trials.runs.dims, *axes), (*trials.runs.shape, *map(len, axes.values()))
    variables = {name: (dims, x.reshape(shape)) for name, x in arrays.items()}
    about = {"method": method, "level": level, "contextual": int(contextual)}
    answer = xr.Dataset(variables, {**trials.runs.coords, **axes}, about)
    if base is None:
        return answer
    return answer.drop_isel(arm=base).assign_attrs(versus=trials.labels[base])


def _place_of(name: str, label: Any, labels: list[Any]) -> int:
    if (found := places_of([label], labels)[0]) is None:
        raise SettingError(f"{name} must be one of the arms {shown(labels)}, not {shown(label)}")
    return found


def _as_trials(runs: Any, columns: dict[str, Any]) -> Trials:
    if isinstance(runs, str | os.PathLike):
        return logs.of_file(runs, **columns)
    for name in columns:
        known = logs.COLUMNS if isinstance(runs, pd.DataFrame) else ()
        if name not in known:
            raise SettingError(f"estimate_arms has no setting {name!r} for a {type(runs).__name__}")
    if isinstance(runs, Trials):
        return runs
    if isinstance(runs, pd.DataFrame):
        return logs.of_frame(runs, **columns)
    if isinstance(runs, LoggedBandit):
        return logs.of_logged(runs)
    if isinstance(runs, xr.Dataset):
        return Trials.of_history(runs)
    raise SettingError(
        "runs must be a result of simulate, or a log as a file, a DataFrame or a LoggedBandit, not "
        f"{type(runs).__name__}"
    )


def _looks(rounds: Any, trials: Trials) -> np.ndarray:
    first, last = map(int, trials.rounds[[0, -1]])
    looks = [as_count("each of rounds", x, least=first, most=last) for x in as_list(rounds)]
    if not looks:
        raise SettingError("rounds is empty")
    return np.unique(looks)
