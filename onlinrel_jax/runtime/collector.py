"""Fits pieces together into the arrays of one request, and tells which runs are still missing."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from onlinrel_jax.engine.symptoms import RAISED
from onlinrel_jax.runtime.request import Request


class Piece(NamedTuple):
    """Some policies, played on each of some seeds of each of some instances."""

    policies: Sequence[str]
    instances: np.ndarray
    seeds: np.ndarray
    arrays: Mapping[str, np.ndarray]  # Each has the policies on its first axis.
    device: str


class Coverage:
    """Which of a request's runs are at hand. Pieces call its policies by `names`."""

    def __init__(self, request: Request, names: Sequence[str]) -> None:
        self.request, self.names = request, names
        self.instances, self.seeds = pd.Index(request.instances), pd.Index(request.seeds)
        self.done = np.zeros((len(names), len(self.instances), len(self.seeds)), bool)
        self.devices: set[str] = set()

    def add(self, piece: Piece) -> None:
        """Take what is wanted of a piece, which may have been made for another request."""
        instances = self.instances.get_indexer(piece.instances)
        seeds = self.seeds.get_indexer(piece.seeds)
        source = np.ix_(instances >= 0, seeds >= 0)
        target = np.ix_(instances[instances >= 0], seeds[seeds >= 0])
        whole = min(instances.min(), seeds.min()) >= 0 and self._can_be_a_piece(instances, seeds)
        for row, name in enumerate(self.names):
            if (
                self.request.keeper.can_use(whole, self.done[row][target])
                and name in piece.policies
            ):
                own = {key: x[piece.policies.index(name)] for key, x in piece.arrays.items()}
                self._take(row, target, own, source)
                self.done[row][target] = True
                self.devices.add(piece.device)

    def missing(self, most_runs: int) -> Iterator[tuple[list[int], Any, Any]]:
        """Rows of policies, instances and seeds to play, in pieces of at most that many runs.

        They are cut on a grid that depends on the request alone, so a run that was interrupted
        goes on with the very pieces that an unbroken one would have played.
        """
        _, instance_count, seed_count = self.done.shape
        height, width = max(1, most_runs // seed_count), min(most_runs, seed_count)
        corners = itertools.product(range(0, instance_count, height), range(0, seed_count, width))
        for top, left in corners:
            down, across = slice(top, top + height), slice(left, left + width)
            instances, seeds = self.instances[down].values, self.seeds[across].values
            for rows, gaps in _alike(~self.done[:, down, across]):
                for members, wanted in _alike(gaps):
                    together = self._can_be_a_piece(members, seeds[wanted])
                    for some in [members] if together else np.reshape(members, (-1, 1)):
                        yield rows, instances[some], seeds[wanted]

    def _can_be_a_piece(self, instances: Any, seeds: Any) -> bool:
        return self.request.keeper.can_be_a_piece(len(instances), len(seeds) == len(self.seeds))

    def _take(self, row: int, target: tuple, arrays: dict[str, np.ndarray], source: tuple) -> None:
        """Keep one policy's share of a piece. Counting alone keeps nothing."""


class Collector(Coverage):
    def __init__(self, request: Request, names: Sequence[str]) -> None:
        super().__init__(request, names)
        shape = (*self.done.shape, len(request.rounds()))
        self._kept = request.keeper(shape, request.columns)
        self._raised = np.empty(self.done.shape, np.int32)

    def finish(self) -> dict[str, np.ndarray]:
        """Hand the arrays over, once nothing is missing."""
        assert self.done.all()
        return self._kept.finish() | {RAISED: self._raised}

    def _take(self, row: int, target: tuple, arrays: dict[str, np.ndarray], source: tuple) -> None:
        self._kept.take(row, target, arrays, source)
        self._raised[row][target] = arrays[RAISED][source]


def _alike(masks: np.ndarray) -> list[tuple[list[int], np.ndarray]]:
    """Each distinct mask that is true somewhere, after the rows that have it."""
    rows = defaultdict(list)
    for row in np.flatnonzero(masks.reshape(len(masks), -1).any(1)).tolist():
        rows[masks[row].tobytes()].append(row)
    return [(members, masks[members[0]]) for members in rows.values()]
