"""Picks each family's best setting on some instances, and judges the winners on others."""

import dataclasses
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from onlinrel_jax.analysis.statistics.problems import swept_dims
from onlinrel_jax.analysis.statistics.runs import Runs, is_better_high, members_of
from onlinrel_jax.analysis.statistics.tables import summarize
from onlinrel_jax.core.checks import as_count, check_choice, check_kind
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import PolicyWarning, SettingError
from onlinrel_jax.core.labels import Label
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.core.result import ON_REQUEST, RUN_DIMS
from onlinrel_jax.runtime.request import Request, with_labels
from onlinrel_jax.runtime.simulate import simulate
from onlinrel_jax.search.descent import FIRST_SEARCH_INDEX
from onlinrel_jax.search.stopping import stopped_early

Families = dict[str, list[str]]  # The labels of each.


@dataclasses.dataclass(frozen=True, repr=False)
class Picked:
    """What `pick_best` found.

    Attributes:
        policies: each family's winner.
        labels: each family's winner, by its label in `trials`.
        result: the winners, labelled by family, on instances that played no part in picking them.
        trials: every setting, on the instances by which the winners were picked.
        metric: what they were picked by.
    """

    policies: dict[str, Policy]
    labels: dict[str, str]
    result: xr.Dataset
    trials: xr.Dataset
    metric: str

    def __repr__(self) -> str:
        table = summarize(self.result, metric=self.metric)
        table = table.filter(["mean", "se", "runs", "censored", "stopped"])
        table.insert(0, "winner", pd.Series(self.labels))
        return f"The winners' {self.metric} on held-out instances:\n{table.rename_axis(None)}"


def pick_best(
    policies: Mapping[str, Any] | Sequence[Any],
    environment: Environment,
    horizon: int,
    *,
    instances: int = 128,
    held_out: int = 512,
    metric: str = "regret",
    higher_is_better: bool | None = None,
    **options: Any,
) -> Picked:
    """Pick each family's best setting on some instances, and play the winners on others.

    A winner was also lucky on the instances that picked it, and a large grid more so than a small
    one. Only the held-out ones give a fair comparison.

    Args:
        policies: a list of grids and single policies; or {family: grid or policy}; or grids joined
            with `|`, where a label's family is what stands before its bracket.
        environment, horizon: as in `simulate`.
        instances: how many to pick on.
        held_out: how many to judge on.
        metric: what to pick by, at the horizon. It must be one number a run.
        higher_is_better: by default true only of "reward", "stopped" and "covered".
        options: those of `simulate`, such as `seeds`.

    Warns:
        UserWarning: if a winner lies at the edge of its grid.

    Example:
        >>> import onlinrel_jax as ol
        >>> grids = [ol.grid(ol.LinUCB, alpha=[0, 100, 1000]), ol.Uniform()]
        >>> ol.pick_best(grids, ol.LinearBandit(), 100).labels
        {'LinUCB': 'LinUCB(alpha=0)', 'Uniform': 'Uniform'}
    """
    check_kind("environment", environment, Environment)
    members, families = _by_family(policies)
    trial_instances = instances_to_pick_on(environment, instances)
    held_out = as_count("held_out", held_out, most=FIRST_SEARCH_INDEX)
    if metric in ON_REQUEST:
        options.setdefault("metrics", [metric])
    asked = {name: options[name] for name in ("metrics", "traces") if name in options}
    check_metric(metric, Request.checked(members, environment, horizon, **asked).metrics)

    with warnings.catch_warnings(action="ignore", category=PolicyWarning):  # The winners' matter.
        trials = simulate(members, environment, horizon, instances=trial_instances, **options)
    labels = winners(trials, families, metric, higher_is_better)
    for edge in edges(labels, families):
        warnings.warn(edge, stacklevel=2)
    best = {family: members[label] for family, label in labels.items()}
    result = simulate(best, environment, horizon, instances=held_out, **options)
    return Picked(best, labels, result, trials, metric)


def check_metric(metric: str, labels: Collection[str]) -> None:
    """A dict's members, such as "fit.error", are known only from the result."""
    if not any(members_of(label, [metric]) for label in labels):
        check_choice("metric", metric, labels)


def instances_to_pick_on(environment: Environment, count: Any) -> range:
    if environment.log():
        raise SettingError(
            "environment is a log, which would both pick the winners and judge them: split its "
            "rows, and replay each part"
        )
    count = as_count("instances", count, most=FIRST_SEARCH_INDEX - 2)
    return range(FIRST_SEARCH_INDEX, FIRST_SEARCH_INDEX + count)


def winners(
    trials: xr.Dataset, families: Families, metric: str, higher_is_better: bool | None
) -> dict[str, str]:
    """The label of each family's best, in a result without swept dimensions."""
    if axes := swept_dims(trials, metric):
        raise SettingError(
            f"the metric {metric!r} is an array over {', '.join(axes)}, which puts the settings "
            "in no one order: pick by a metric that is one number a run"
        )
    runs = Runs.of(trials, metric).at(None)
    sign = -1 if is_better_high(metric, higher_is_better) else 1
    losses = sign * runs.mean_and_error()[0].to_series()
    stopped = [label for x in runs.stopped().values() for label in x["policy"].values[x > 0]]
    for family, labels in families.items():
        if len(labels) == 1:
            continue
        if early := [label for label in labels if label in stopped]:
            raise stopped_early(early[0], f"{metric} at the horizon cannot pick a setting")
        if losses[labels].isna().all():
            raise SettingError(f"no setting of {family} has a mean {metric}: raise the horizon")
        if runs.censored():  # A run that has not stopped takes the horizon at least.
            least = runs.curves.clip(max=runs.curves["round"].item()).mean(RUN_DIMS).to_series()
            unknown = least[labels][losses[labels].isna()]
            if len(unknown) and (sign < 0 or unknown.min() < losses[labels].min()):
                raise SettingError(
                    f"{unknown.idxmin()} has not stopped in every run, and may yet have the best "
                    f"mean {metric}: raise the horizon"
                )
    return {family: losses[labels].fillna(np.inf).idxmin() for family, labels in families.items()}


def edges(labels: dict[str, str], families: Families) -> Iterator[str]:
    for family, label in labels.items():
        others = [Label.parsed(x).settings for x in families[family]]
        for name, value in Label.parsed(label).settings.items():
            values = {x[name] for x in others if isinstance(x.get(name), float)}
            if len(values) < 2 or isinstance(value, str):
                continue
            # Below 0 there is nothing to try.
            if value == max(values) or (value == min(values) and value != 0):
                side = "larger" if value == max(values) else "smaller"
                yield f"the winner {label} lies at the edge of its grid: try a {side} {name}"


def _by_family(given: Any) -> tuple[dict[str, Policy], Families]:
    """Every policy by its label, and the families."""
    is_named = isinstance(given, Mapping)
    entries = (
        given.items()
        if is_named
        else ((None, x) for x in (given if isinstance(given, list | tuple) else [given]))
    )
    members: dict[str, Policy] = {}
    families: Families = {}
    for name, entry in entries:
        is_grid = isinstance(entry, Mapping)
        for label, policy in with_labels(
            entry if is_grid or name is None else {name: entry}
        ).items():
            family = Label.parsed(label).family
            if is_grid and name is not None:
                label = name + label.removeprefix(family) if label != family else f"{name}: {label}"
                family = name
            if label in members:
                raise SettingError(f"two policies have the label {label!r}: name their families")
            members[label] = policy
            families.setdefault(family, []).append(label)
    return members, families
