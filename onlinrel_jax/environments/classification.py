"""A labelled table as a bandit: an arm for each class, and a reward of 1 for the right one."""

import os
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.checks import check_flag
from onlinrel_jax.core.component import Notes
from onlinrel_jax.core.environment import Round
from onlinrel_jax.core.errors import SettingError, at
from onlinrel_jax.core.needs import Need
from onlinrel_jax.data import frames
from onlinrel_jax.data.columns import Column, as_labels, as_list, find_column
from onlinrel_jax.data.files import FileFormat, read_table
from onlinrel_jax.environments import tables
from onlinrel_jax.environments.tables import TableBandit


class ClassificationBandit(TableBandit):
    """Each round shows a row, and the arm of its class pays 1. Regret counts the mistakes.

    All arms show the same features, so `simulate` gives each policy one model for each arm.
    A band covers the order of the rows and the policy's own randomness, on this one table.

    Args:
        X: a DataFrame, or an array [rows, columns].
        y: a label for each row: numbers or words. `classes` lists them in the order of the arms.
        resample: draw rows with replacement, which allows a horizon beyond the table. A policy
            can then profit from rows that it has seen.
        delay, batch: hold feedback back, as in every `Environment`.
        encoding: `one_hot`, `standardize`, `intercept` and `normalize`, all true by default;
            `categorical` and `missing`. See docs/data.md.

    Example:
        >>> import onlinrel_jax as ol
        >>> ol.ClassificationBandit([[1.5, "red"], [2.5, "blue"]], ["no", "yes"])
        ClassificationBandit: 2 rows, 4 features, 2 classes (no, yes)
          steps: one_hot, standardize, intercept, normalize
          text columns: 1
    """

    rows: np.ndarray
    labels: np.ndarray
    arms: int = eqx.field(static=True)
    resample: bool = eqx.field(static=True)

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        resample: bool = False,
        delay: int = 0,
        batch: int = 1,
        **encoding: Any,
    ) -> None:
        check_flag("resample", resample)
        frames.check_aligned(X=X, y=y)
        table = frames.as_table("X", X)
        y = frames.as_outcome("y", y, table)
        self.labels, classes = as_labels(y)
        if len(classes) < 2:
            raise SettingError(f"column {y.name!r} holds only one class, {classes[0]!r}")
        self.rows, record = tables.encoding_of(encoding).apply(table)
        self.notes = Notes({"rows": len(table), "arms_are": "classes", "arms": classes} | record)
        self.arms, self.resample, self.delay, self.batch = len(classes), resample, delay, batch

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        label: Column | None = None,
        *,
        features: Sequence[Column] | None = None,
        drop: Sequence[Column] = (),
        verbose: bool = True,
        **options: Any,
    ) -> "ClassificationBandit":
        """Read delimited text, which may be gzipped, Parquet or LIBSVM, and print what was read.

        Args:
            path: the file.
            label: a column's name, which implies a header; or its position, such as 0 or -1,
                which implies none. LIBSVM needs no label.
            features: the columns to use; by default all others.
            drop: columns not to use.
            verbose: print the rows, features and classes.
            options: those of the constructor, and of the file's format. See docs/data.md.
        """
        how, options = tables.split_options(options, FileFormat, cls.file_settings())
        categorical = as_list(options.pop("categorical", ()))
        with at(path):
            table, remarks = read_table(path, label, [label, *categorical], how)
            if (label := table.attrs.get("label", label)) is None:
                raise SettingError("label is missing: give a column's name or position")
            label = find_column(table, "label", label)
            X, left_out = frames.feature_table(table, features, drop, [label], categorical)
            bandit = cls(X, table[label], **options)
        return bandit.reported(remarks + left_out, verbose)

    @property
    def classes(self) -> list[Any]:
        return self.record["arms"]

    def arms_share_features(self) -> bool:
        return True

    def unmet_needs(self) -> set[Need]:
        return {Need.FIXED_ARMS}

    def check_horizon(self, horizon: int) -> None:
        if horizon > len(self.rows) and not self.resample:
            raise SettingError(
                f"horizon is {horizon:,}, but the table has only {len(self.rows):,} rows: "
                "lower it, or pass resample to draw rows with replacement"
            )

    def draw(self, order: Array, round: Int[Array, ""], key: PRNGKeyArray) -> Round:
        if self.resample:  # Any position of a new order is a uniform row.
            order, round = random.bits(key, order.shape), jnp.int32(1)
        row = tables.shuffled(round - 1, len(self.rows), order)
        right = jnp.arange(self.arms) == self.labels[row]
        return Round(jnp.tile(self.rows[row], (self.arms, 1)), right, right)
