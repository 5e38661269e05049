"""Deals a log's rows into folds, so that no row is judged by what was learnt from it.

The folds stand in a ring. Each is judged with a policy that has learnt from the folds after it, and
a reward model that is fitted on those before it. No two folds then train each other's policies,
which would tie their errors together and make the intervals too narrow. Nor does a model share the
luck of the rewards that led the policy to an arm.

In an adaptive log, later rows carry the luck of earlier ones. So there all learning looks back.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onlinrel_jax.environments.logged import LoggedBandit

_BLOCK_NUMBERS = 2**22


class Fold(NamedTuple):
    """Rows, each in the log's order."""

    judged: np.ndarray
    for_policy: np.ndarray
    for_model: np.ndarray


def folds_of(rows: int, count: int, seed: int) -> Iterator[Fold]:
    dealt, after = np.random.default_rng(seed).permutation(rows) % count, (count - 1) // 2
    for fold in range(count):
        ahead = (dealt - fold) % count
        for_policy = np.flatnonzero((ahead > 0) & (ahead <= after))
        yield Fold(
            np.flatnonzero(ahead == 0),
            for_policy[: rows // count * after],  # One size is one compilation.
            np.flatnonzero(ahead > after),
        )


def folds_in_time(rows: int, count: int) -> Iterator[Fold]:
    """Each is twice as long as the last. A policy learns from as many rows as in a ring."""
    every, lesson = np.arange(rows), rows // count * ((count - 1) // 2)
    starts = sorted({0, lesson, *(rows >> halvings for halvings in range(1, rows.bit_length()))})
    for start, stop in zip(starts, [*starts[1:], rows], strict=True):
        # The first row has no past. With its own reward for a model, it counts as it is.
        yield Fold(every[start:stop], every[:lesson], every[: max(start, 1)])


def in_blocks(rows: np.ndarray, log: LoggedBandit) -> list[np.ndarray]:
    """Few enough at a time that all their arms' features fit in a small part of the memory."""
    size = max(1, _BLOCK_NUMBERS // (log.arms * len(log.record["features"])))
    return [rows[start : start + size] for start in range(0, len(rows), size)]
