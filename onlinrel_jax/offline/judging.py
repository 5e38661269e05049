"""Goes through a log fold by fold, and keeps of each row only what the estimators need."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from onlinrel_jax.core.checks import as_count, is_number
from onlinrel_jax.core.errors import SettingError, at
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.environments.logged import LoggedBandit
from onlinrel_jax.offline.estimators import Judged
from onlinrel_jax.offline.folds import folds_in_time, folds_of, in_blocks
from onlinrel_jax.offline.positions import OfRows
from onlinrel_jax.offline.reward_models import as_reward_model
from onlinrel_jax.offline.targets import as_target
from onlinrel_jax.runtime.request import with_labels

LOGGED = "logged"
_SAMPLES_IN_ALL, _MOST_SAMPLES = 2_000_000, 1000
_FEWEST_ROWS = 20  # For a model of an adaptive log's beginning.


def is_several(policies: Any) -> bool:
    is_list = isinstance(policies, list | tuple) and any(isinstance(x, Policy) for x in policies)
    # A dict of numbers is one policy: each arm's probability.
    return is_list or (isinstance(policies, Mapping) and not _are_numbers(policies))


def _are_numbers(policies: Mapping[Any, Any]) -> bool:
    return bool(policies) and all(map(is_number, policies.values()))


def labelled(policies: Any) -> dict[str, Any]:
    if not isinstance(policies, Mapping) or _are_numbers(policies):
        return with_labels(policies) if is_several(policies) else {"policy": policies}
    if not (policies and all(isinstance(label, str) for label in policies)):
        raise SettingError("policies must be {label: policy}, with text for labels, and not empty")
    return dict(policies)


def judge(
    policies: dict[str, Any],
    log: LoggedBandit,
    model: Any,
    folds: Any,
    samples: Any,
    seed: Any,
    adaptive: bool,
) -> dict[str, Judged]:
    count, seed = len(log.played), as_count("seed", seed, least=0)
    folds = as_count("folds", folds, least=2)
    usual = min(max(_SAMPLES_IN_ALL // count, 1), _MOST_SAMPLES)
    samples = usual if samples is None else as_count("samples", samples)
    if count < folds:
        raise SettingError(f"the log has only {count:,} row(s), which cannot fill {folds:,} folds")
    if wrong := log.record.get("contradiction"):
        raise SettingError(f"no value can be estimated from this log: {wrong}")
    fit, targets = as_reward_model(model, log, adaptive * max(count // 32, _FEWEST_ROWS)), {}
    for label, policy in policies.items():
        if not (isinstance(policy, str) and policy == LOGGED):
            with at(repr(label)) if len(policies) > 1 else nullcontext():
                targets[label] = as_target(policy, log, samples, seed)

    # The log's own policy has weights of 1, and needs no model.
    ones, predicted = np.ones(count), np.empty(count)
    judged = {x: Judged(ones, log.rewards, log.rewards, 0 * ones, ones) for x in policies}
    judged |= {x: Judged(0 * ones, predicted, 0 * ones, 0 * ones, ones.copy()) for x in targets}
    had_no_chance = _had_no_chance(log)
    dealt = folds_in_time(count, folds) if adaptive else folds_of(count, folds, seed)
    for fold in dealt if targets else ():
        predict, ready = fit(fold), {label: target(fold) for label, target in targets.items()}
        for rows in in_blocks(fold.judged, log):
            logged, rewards = (np.arange(len(rows)), log.played[rows]), predict(rows)
            predicted[rows] = rewards[logged]
            for label, target in ready.items():
                own, chances = judged[label], target.probabilities(rows)
                own.weight[rows] = chances[logged] / log.propensities[rows]
                own.expected[rows] = np.einsum("ra,ra->r", chances, rewards)
                own.unexplored[rows] = chances.sum(1, where=had_no_chance(rows)).round(9)
                own.emphasis[rows] = ~np.isin(rows, target.learnt_from) if adaptive else 1
    if targets and not np.isfinite(predicted + sum(x.expected for x in judged.values())).all():
        raise SettingError("model predicts a reward that is not finite")
    return judged


def _had_no_chance(log: LoggedBandit) -> OfRows:
    """A mask [rows, arms], as far as the log shows it."""
    places, never_played = log.positions.places, np.ones((log.positions.length, log.arms), bool)
    never_played[places, log.played] = False

    def of_rows(rows: np.ndarray) -> np.ndarray:
        is_certain = np.isclose(log.propensities[rows, None], 1, 0, 1e-9)
        mask = never_played[places[rows]] | is_certain & (
            np.arange(log.arms) != log.played[rows, None]
        )
        return mask if (known := log.notes.probabilities) is None else mask | (known[rows] == 0)

    return of_rows
