"""A log of past decisions, replayed by rejection sampling."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.checks import as_array, check_flag
from onlinrel_jax.core.component import Notes
from onlinrel_jax.core.environment import Log, Round
from onlinrel_jax.core.errors import SettingError, at
from onlinrel_jax.core.needs import Need
from onlinrel_jax.data import columns, frames
from onlinrel_jax.data.columns import Column, as_list, find_column
from onlinrel_jax.data.files import FileFormat, read_table
from onlinrel_jax.data.logs import checked_arms, checked_propensities, signs_of_bias
from onlinrel_jax.environments import tables
from onlinrel_jax.environments.tables import TableBandit


class LoggedBandit(TableBandit):
    """Replays a log (Li, Chu, Langford and Wang, 2011), in a new order for each seed.

    A row is accepted if the policy picks the logged arm, and then with probability p_min/p, where
    p is the row's propensity. Accepted rows are distributed as the policy's own play would be,
    provided that rows are independent and that every arm had a chance in each. A rejected row
    changes nothing. About rows × p_min rounds are accepted, whatever the policy.

    Args:
        arm, reward: for each row, the arm that was played (numbers or words) and what it paid.
        propensity: the probability with which that arm was chosen.
        features: a DataFrame or an array [rows, columns], which is encoded as for
            `ClassificationBandit`, and gives policies one model for each arm; or an array
            [rows, arms, dim], which is used as it is. By default there is only an intercept.
        uniform: declare that all arms were equally likely, in place of propensities.
        arms: the labels of all arms, or their number if they count from 0. By default, those
            played, where whole numbers must leave no gap.
        delay, batch: hold feedback back, as in every `Environment`. They count accepted rounds.
        encoding: as for `ClassificationBandit`.
    """

    rows: np.ndarray
    played: np.ndarray
    rewards: np.ndarray
    acceptance: np.ndarray
    arms: int = eqx.field(static=True)

    def __init__(
        self,
        arm: Any,
        reward: Any,
        propensity: Any = None,
        features: Any = None,
        *,
        uniform: bool = False,
        arms: Any = None,
        delay: int = 0,
        batch: int = 1,
        **encoding: Any,
    ) -> None:
        check_flag("uniform", uniform)
        if uniform == (propensity is not None):
            raise SettingError(
                "propensity is needed, or else uniform, to declare that all arms were equally "
                "likely; but not both"
            )
        frames.check_aligned(arm=arm, reward=reward, propensity=propensity, features=features)
        if frames.ndim(arm) != 1 or not len(arm):
            raise SettingError("arm must hold a value for each row, and there must be some")
        by_arm = frames.ndim(features) == 3
        if features is None or by_arm:
            table = pd.DataFrame(index=pd.Series(arm).index)
        else:
            table = frames.as_table("features", features)
        arm, reward = (
            frames.as_outcome("arm", arm, table),
            frames.as_outcome("reward", reward, table),
        )
        self.played, labels = checked_arms(arm, arms)
        self.rewards = columns.required_numbers(reward).to_numpy(copy=True)
        given = None if uniform else frames.as_column("propensity", propensity, table)
        propensities = checked_propensities(given, self.played, labels)
        self.acceptance = propensities.min() / propensities
        self.arms, self.delay, self.batch = len(labels), delay, batch

        steps = tables.encoding_of(encoding)
        if by_arm:
            self.rows = as_array("features", features, rows=len(arm), arms=len(labels), dim=None)
            names = [str(index) for index in range(self.rows.shape[2])]
            record = {"steps": [], "text_columns": [], "missing_cells": {}, "features": names}
        else:
            self.rows, record = steps.apply(table)
        about = {"rows": len(arm), "arms_are": "arms", "arms": labels}
        rounds = float(len(arm) * propensities.min())
        doubts = [
            f"{x}. A replay will be biased"
            for x in signs_of_bias(propensities, self.played, labels)
        ]
        for doubt in doubts:
            warnings.warn(doubt, stacklevel=4)
        remarks = [f"a replay accepts about {rounds:,.0f} rounds", *doubts]
        self.notes = Notes(about | record | {"expected_rounds": rounds, "remarks": remarks})

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        arm: Column,
        reward: Column,
        propensity: Column | None = None,
        features: Sequence[Column] = (),
        arm_features: str | None = None,
        verbose: bool = True,
        **options: Any,
    ) -> "LoggedBandit":
        """Read delimited text, which may be gzipped, or Parquet, and print what was read.

        Args:
            path: the file.
            arm, reward, propensity: columns, by name, which implies a header, or by position.
            features: the columns that describe a round.
            arm_features: in place of those, how the names of each arm's own columns begin, with
                {} for its label. For a log from `export_log`, "arm{}_".
            verbose: print the rows, features and arms.
            options: those of the constructor, and of the file's format. See docs/data.md.
        """
        how, options = tables.split_options(options, FileFormat, cls.file_settings())
        categorical = as_list(options.pop("categorical", ()))
        given = {"arm": arm, "reward": reward, "propensity": propensity}
        with at(path):
            table, remarks = read_table(path, arm, [arm, *categorical], how)
            names = {k: find_column(table, k, x) for k, x in given.items() if x is not None}
            shown, _ = frames.feature_table(table, features, (), list(names.values()), categorical)
            if arm_features is not None:
                if len(shown.columns):
                    raise SettingError("features and arm_features cannot both be given")
                labels = checked_arms(table[names["arm"]], options.get("arms"))[1]
                shown = _by_arm(table.drop(columns=list(names.values())), arm_features, labels)
            bandit = cls(**{k: table[x] for k, x in names.items()}, features=shown, **options)
        return bandit.reported(remarks, verbose)

    def arms_share_features(self) -> bool:
        return self.rows.ndim == 2 or bool((self.rows == self.rows[:, :1]).all())

    def unmet_needs(self) -> set[Need]:
        unmet = {
            Need.FIXED_ARMS: (self.rows != self.rows[0]).any(),
            Need.UNIT_REWARDS: self.rewards.min() < 0 or self.rewards.max() > 1,
        }
        return {need for need in unmet if unmet[need]}

    def log(self) -> Log:
        return Log(len(self.rows), self.record["expected_rounds"], self.rewards)

    def draw(self, order: Array, round: Int[Array, ""], key: PRNGKeyArray) -> Round:
        row = tables.shuffled(round - 1, len(self.rows), order)
        features = jnp.broadcast_to(self.rows[row], (self.arms, self.rows.shape[-1]))
        rewards = jnp.full(self.arms, self.rewards[row])
        logged = jnp.arange(self.arms) == self.played[row]
        kept = random.uniform(key) < self.acceptance[row]
        return Round(features, rewards, rewards, accepts=logged & kept)


def _by_arm(table: pd.DataFrame, pattern: str, labels: list[Any]) -> np.ndarray:
    if not isinstance(pattern, str):
        raise SettingError(f"arm_features must be a pattern such as 'arm{{}}_', not {pattern!r}")

    def endings(label: Any) -> list[str]:
        prefix = pattern.replace("{}", str(label))
        return [x.removeprefix(prefix) for x in map(str, table.columns) if x.startswith(prefix)]

    shared = endings(labels[0])
    if "{}" not in pattern or not shared or any(set(endings(x)) != set(shared) for x in labels):
        raise SettingError(f"arm_features {pattern!r} must match the same columns for every arm")
    names = [pattern.replace("{}", str(label)) + ending for label in labels for ending in shared]
    numbers = np.column_stack([columns.required_numbers(table[name]) for name in names])
    return numbers.reshape(len(table), len(labels), len(shared))
