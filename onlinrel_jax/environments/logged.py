"""A log of past decisions, and its replay by rejection sampling."""

import dataclasses
import os
import re
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.checks import check_choice, check_flag
from onlinrel_jax.core.component import Notes
from onlinrel_jax.core.environment import Log, Round
from onlinrel_jax.core.errors import SettingError, at
from onlinrel_jax.core.needs import Need
from onlinrel_jax.data import columns, frames, hashing, log_features, logs
from onlinrel_jax.data.columns import Column, as_list
from onlinrel_jax.data.files import read_table
from onlinrel_jax.data.formats.source import FileFormat
from onlinrel_jax.data.log_columns import log_arguments
from onlinrel_jax.data.matching import for_rows, rows_in_one_order
from onlinrel_jax.data.positions import Positions, positions_of
from onlinrel_jax.data.probabilities import PATTERN, with_propensities
from onlinrel_jax.data.prospects import prospects
from onlinrel_jax.environments import tables
from onlinrel_jax.environments.tables import TableBandit

COMBINATIONS = ("per_arm", "product")
_FEWEST_ROUNDS = 20
_ESTIMATORS = "ol.estimate_value, or the command onlinrel evaluate, can still use this log"


@dataclasses.dataclass(eq=False, repr=False)
class LogNotes(Notes):
    """With what is needed outside the rounds of a replay, which no result keeps."""

    content: dict[str, Any]
    propensities: np.ndarray
    probabilities: np.ndarray | None  # [rows, arms]
    positions: Positions
    replayed_rewards: np.ndarray
    row_labels: pd.Index | None
    unasked_rescaling: list[str]


class LoggedBandit(TableBandit):
    """A log of past decisions, for `estimate_value`, or for `simulate` to replay.

    In a replay (Li, Chu, Langford and Wang, 2011), a row is accepted if the policy picks the logged
    arm, and then with probability p_min/p, where p is the row's propensity. Accepted rows are
    distributed as the policy's own play would be, provided that rows are independent and that every
    arm on offer had a chance. About rows × p_min rounds are accepted, whatever the policy.

    Args:
        arm, reward: for each row, the arm that was played (numbers or words) and what it paid.
        propensity: the probability with which that arm was chosen.
        features: what describes a round: a DataFrame or an array [rows, columns]. It is encoded as
            for `ClassificationBandit`, and gives policies one model for each arm. By default there
            is only an intercept. An array [rows, arms, dim] is taken for `arm_features`.
        arm_features: what describes each arm: an array [rows, arms, dim], or [arms, dim] if that
            never changes. It is used as it is, and alone it gives policies one model for all arms.
            A DataFrame, a DataArray or a dict is matched to the arms by its labels.
        combine: what to do with both. "per_arm" gives each arm a model of its own features and
            then the round's. "product" gives one model of every product of the two.
        hash_features, hash_arm_features: hash `features` or `arm_features`, which are then sparse,
            into this many columns.
        available: the arms on offer: a list of labels for each row, or a mask [rows, arms]. A
            DataFrame's columns are the arms' labels.
        probabilities: those of all arms, [rows, arms]. They may stand in for `propensity`.
        position: for each row, the place in a list at which its arm was shown, counted from 0 or 1.
            The propensity is then that of the arm at that position. See docs/logs.md.
        replay_position: replay only the rows at this position. By default a policy's arm is shown
            at whichever position the row has.
        uniform: declare that all arms on offer were equally likely, in place of propensities.
        arms: the labels of all arms, or their number if they count from 0. By default, those
            played or on offer, where whole numbers must leave no gap.
        shuffle: replay in a new order for each seed. Otherwise the rows come in the log's order.
        delay, batch: hold feedback back, as in every `Environment`. They count accepted rounds.
        encoding: as for `ClassificationBandit`.
    """

    notes: LogNotes = eqx.field(static=True)
    rows: np.ndarray  # The features of each round; or if there are none, of each round's arms.
    played: np.ndarray
    rewards: np.ndarray
    acceptance: np.ndarray
    arms: int = eqx.field(static=True)
    arm_rows: np.ndarray | None  # If there are both.
    offered: np.ndarray | None
    combine: str = eqx.field(static=True)
    shuffle: bool = eqx.field(static=True)

    def __init__(
        self,
        arm: Any,
        reward: Any,
        propensity: Any = None,
        features: Any = None,
        *,
        arm_features: Any = None,
        combine: str = "per_arm",
        hash_features: int | None = None,
        hash_arm_features: int | None = None,
        available: Any = None,
        probabilities: Any = None,
        position: Any = None,
        replay_position: int | None = None,
        uniform: bool = False,
        arms: Any = None,
        shuffle: bool = True,
        delay: int = 0,
        batch: int = 1,
        **encoding: Any,
    ) -> None:
        check_flag("uniform", uniform)
        check_flag("shuffle", shuffle)
        check_choice("combine", combine, COMBINATIONS)
        if uniform == (propensity is not None or probabilities is not None):
            raise SettingError(
                "propensity is needed, or else uniform, to declare that all arms were equally "
                "likely; but not both"
            )
        of_rows = {"arm": arm, "reward": reward, "propensity": propensity, "features": features}
        of_rows |= {"available": available, "position": None if position is False else position}
        aligned, row_labels = rows_in_one_order(**of_rows)
        arm, reward, propensity, features, available, position = aligned.values()
        if frames.ndim(arm) != 1 or not len(arm):
            raise SettingError("arm must hold a value for each row, and there must be some")
        if frames.ndim(features) == 3 and arm_features is None:
            features, arm_features = None, features
        blank = pd.DataFrame(index=pd.Series(arm).index)
        table = frames.as_features(
            "features", blank if features is None else features, hash_features
        )
        arm_features = hashing.hashed_if_asked("hash_arm_features", hash_arm_features, arm_features)

        plays = logs.checked_plays(frames.as_outcome("arm", arm, table), arms, available)
        reward = frames.as_outcome("reward", reward, table)
        given = None if propensity is None else frames.as_column("propensity", propensity, table)
        if probabilities is not None:
            probabilities = for_rows("probabilities", probabilities, row_labels, plays.labels)
            probabilities, given = with_propensities(probabilities, given, plays, table.index)
        propensities = logs.checked_propensities(given, plays)
        self.played, self.offered, self.arms = plays.played, plays.offered, len(plays.labels)
        self.rewards = columns.required_numbers(reward).to_numpy(copy=True)
        positions = positions_of(position, table, propensities, plays)
        self.acceptance, of_replay = prospects(propensities, plays, positions, replay_position)
        self.combine, self.shuffle, self.delay, self.batch = combine, shuffle, delay, batch
        arm_features = for_rows(
            "arm_features", arm_features, row_labels, plays.labels, columns=None
        )
        self.rows, self.arm_rows, record = log_features.encoded(
            table, arm_features, self.arms, combine, tables.encoding_of(encoding)
        )
        record |= hashing.record_of(hash_features, hash_arm_features)
        about = {"rows": len(table), "arms_are": "arms", "arms": plays.labels}
        unasked = [x for x in ("standardize", "normalize") if x in {*record["steps"]} - {*encoding}]
        record, replayed = about | record | of_replay, self.rewards[self.acceptance > 0]
        self.notes = LogNotes(
            record, propensities, probabilities, positions, replayed, row_labels, unasked
        )

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        arm: Column | None = None,
        reward: Column | None = None,
        propensity: Column | None = None,
        features: Sequence[Column] = (),
        arm_features: str | Sequence[Any] | None = None,
        available: Column | None = None,
        position: Column | None = None,
        verbose: bool = True,
        **options: Any,
    ) -> "LoggedBandit":
        """Read a file, and print what was read. docs/files.md lists the formats.

        Args:
            path: the file. For one of Vowpal Wabbit's, no column need be named.
            arm, reward, propensity: columns, by name, which implies a header, or by position.
            features: the columns that describe a round.
            arm_features: how the names of each arm's own columns begin, with {} for its label, as
                "arm{}_" for a log from `export_log`. Or for each arm a list of its columns, by
                name or position.
            available: the column that lists the arms on offer, as "0,2". Or a pattern such as
                "offered_{}", if each arm has a column of 0 and 1.
            position: the column with the arm's place in a list, or False for none. By default it is
                one that is called so and has no other use, and estimates then warn of that.
            verbose: print the rows, features and arms.
            options: those of the constructor, and of the file's format. `probabilities` is a
                pattern such as "probability_{}", or {arm: column}.
        """
        how, options = tables.split_options(options, FileFormat, cls.file_settings())
        as_text = [arm, available, *as_list(options.get("categorical", ()))]
        given = options | {"arm": arm, "reward": reward, "propensity": propensity}
        given |= {"features": as_list(features) or None, "arm_features": arm_features}
        given |= {"available": available, "position": position}
        named = {"features": features, "categorical": options.get("categorical")}
        hashing.check_no_columns_named(how.hash_features, **named, arm_features=arm_features)
        if how.hash_arm_features and options.get("combine", "product") == "product":
            log_features.check_products(how.hash_arm_features, how.hash_features or 1)
        with at(path):
            table, remarks, roles = read_table(path, arm, as_text, how)
            if "label" in roles:
                raise SettingError("it holds labels, and no log: read it as a ClassificationBandit")
            given = {name: x for name, x in given.items() if x is not None}
            arguments = log_arguments(table, **{**roles, **given})
            del table  # It may be as large as the log.
            bandit = cls(**arguments)
        bandit.notes.row_labels = None  # They are the file's lines, which no frame goes by.
        bandit.record.update(hashing.record_of(how.hash_features, how.hash_arm_features))
        return bandit.reported(remarks, verbose)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, **options: Any) -> "LoggedBandit":
        """A log from a DataFrame, whose columns are named as for `from_file`.

        Without `arm` and `reward`, it must be laid out as by `export_log`.
        """
        frame = frames.as_table("frame", frame)
        if not {"arm", "reward"} & set(options):
            names = [str(name) for name in frame]
            roles = [x for x in ("arm", "reward", "propensity", "available") if x in names]
            own: dict[str, Any] = {"features": [x for x in names if re.fullmatch(r"x\d+", x)]}
            own |= {"arm_features": "arm{}_"} if "arm0_x0" in names else {}
            # The features are those that the policy saw, so they stay as they are.
            own |= dict.fromkeys(["standardize", "intercept", "normalize"] * ("x0" in names), False)
            arms = sum(bool(re.fullmatch(r"arm\d+_x0", x)) for x in names)
            own["arms"] = frame.attrs.get("arms", arms or None)
            own |= {"probabilities": PATTERN} if PATTERN.format(0) in names else {}
            options = {x: x for x in roles} | own | options
        return cls(**log_arguments(frame, **options))

    @property
    def propensities(self) -> np.ndarray:
        return self.notes.propensities

    @property
    def positions(self) -> Positions:
        return self.notes.positions

    def features_of(self, rows: Any) -> Any:
        """What some rows show policies: [rows, arms, dim], or [rows, 1, dim] for all arms."""
        own = self.rows[rows if len(self.rows) > 1 else 0 * rows]
        if self.rows.ndim == 3:
            return own
        own = own[..., None, :]
        if self.arm_rows is None:
            return own
        of_arms = self.arm_rows[rows if len(self.arm_rows) > 1 else 0 * rows]
        if self.combine == "product":
            return (of_arms[..., None] * own[..., None, :]).reshape(*of_arms.shape[:-1], -1)
        xp = own.__array_namespace__()
        return xp.concat([of_arms, xp.repeat(own, self.arms, axis=-2)], axis=-1)

    def arms_share_features(self) -> bool:
        if self.rows.ndim == 3:
            return bool((self.rows == self.rows[:, :1]).all())
        return self.arm_rows is None or self.combine == "per_arm"

    def unmet_needs(self) -> set[Need]:
        changing = [(x != x[0]).any() for x in (self.rows, self.arm_rows) if x is not None]
        unmet = {
            Need.FIXED_ARMS: any(changing),
            Need.ALL_ARMS: self.offered is not None,
            Need.UNIT_REWARDS: self.rewards.min() < 0 or self.rewards.max() > 1,
        }
        return {need for need in unmet if unmet[need]}

    def log(self) -> Log:
        return Log(len(self.played), self.record["expected_rounds"], self.notes.replayed_rewards)

    def check_horizon(self, horizon: int) -> None:
        if bar := self.record.get("bar_to_replay"):
            hope = "" if self.record.get("contradiction") else f". {_ESTIMATORS}"
            raise SettingError(f"this log cannot be replayed: {bar}{hope}")
        rounds, least = self.record["expected_rounds"], self.propensities[self.acceptance > 0].min()
        if rounds < min(10 * horizon, _FEWEST_ROUNDS) and 10 * least * self.arms < 1:
            raise SettingError(
                f"the smallest propensity is {least:.2g}, so a replay would accept only about "
                f"{rounds:.2g} of the {len(self.played):,} rows. {_ESTIMATORS}"
            )

    def draw(self, order: Array, round: Int[Array, ""], key: PRNGKeyArray) -> Round:
        row = tables.shuffled(round - 1, len(self.played), order) if self.shuffle else round - 1
        features = self.features_of(row)
        features = jnp.broadcast_to(features, (self.arms, features.shape[-1]))
        rewards = jnp.full(self.arms, self.rewards[row])
        logged = jnp.arange(self.arms) == self.played[row]
        kept = random.uniform(key) < self.acceptance[row]
        offered = None if self.offered is None else self.offered[row]
        return Round(features, rewards, rewards, offered, accepts=logged & kept)
