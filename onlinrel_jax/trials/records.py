"""Finished trials in one form, whether they were simulated or real."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.identity import ENVIRONMENT
from onlinrel_jax.core.result import OF_ARM

_BLOCK_NUMBERS = 2**18


class Unsuitable(SettingError):
    """A method cannot be used on these trials, though another might."""


class Tally(NamedTuple):
    """Of the rewards of each [run, span of rounds, arm]."""

    plays: np.ndarray
    means: np.ndarray  # 0 without plays.
    squares: np.ndarray  # About those means.


@dataclasses.dataclass(frozen=True)
class Trials:
    played: np.ndarray  # [run, round], and −1 once a run has ended.
    paid: np.ndarray
    probabilities: np.ndarray | None  # [run, round, arm]
    labels: list[Any]  # Of the arms.
    runs: xr.DataArray  # With the dimensions and coordinates that the runs have in an answer.
    rounds: np.ndarray
    waves: np.ndarray | None = None  # For each round, numbered from 0.
    contextual: bool | None = False  # Whether the features change. None if there are none.
    propensities: np.ndarray | None = None  # Of the played arms, if the others' are not known.
    doubt: str | None = None  # Why those cannot be used.

    @classmethod
    def of_history(cls, result: xr.Dataset) -> "Trials":
        if not {"arm", "paid"} <= set(result) or "round" not in result.dims:
            raise SettingError(
                "this result has no history of arms, rewards and probabilities: simulate it with "
                "history=True"
            )
        if not result.indexes["round"].is_monotonic_increasing:
            result = result.sortby("round")
        arm = result["arm"].transpose(..., "round")
        runs, rounds = arm.isel(round=0, drop=True), result["round"].values

        def flat(name: str, *axes: str) -> np.ndarray:
            values = result[name].transpose(*arm.dims, *axes).values
            return values.reshape(runs.size, *values.shape[runs.ndim :])

        played, arms = flat("arm"), int(result.attrs["arms"])
        if played.dtype.kind == "f":  # A join leaves NaN where there is no run.
            played = np.nan_to_num(played, nan=-1).astype(np.int32)
        if "probabilities" in result and result.sizes.get(OF_ARM) != arms:
            raise SettingError(f"give the whole history, and select from the answer, not {OF_ARM}")
        chances = flat("probabilities", OF_ARM) if "probabilities" in result else None
        features, batch = result.get("features"), _batch_of(result)
        contextual = None if features is None else "round" in features.dims
        if features is not None and contextual:
            contextual = bool((features.diff("round").fillna(0) != 0).any())
        return cls(
            played,
            flat("paid"),
            chances,
            list(range(arms)),
            runs.reset_coords(drop=True),
            rounds,
            waves=None if batch == 1 else in_waves((rounds - 1) // batch),
            contextual=contextual,
        )

    @property
    def arms(self) -> int:
        return len(self.labels)

    def blocks(self, most: int | None = None) -> Iterator[slice]:
        """Few enough runs at a time that their rounds stay in the cache."""
        size = most or max(1, _BLOCK_NUMBERS // len(self.rounds))
        return (slice(start, start + size) for start in range(0, len(self.played), size))

    def tally(self, runs: slice, spans: np.ndarray | int = 0) -> Tally:
        """`spans` numbers the span of each round, from 0."""
        played, count = self.played[runs], np.max(spans) + 1
        cells = ((np.arange(len(played))[:, None] * count + spans) * self.arms + played).ravel()
        paid, shape = self.paid[runs].ravel(), (len(played), count, self.arms)
        if (played < 0).any():
            cells, paid = cells[played.ravel() >= 0], paid[played.ravel() >= 0]
        plays = np.bincount(cells, minlength=np.prod(shape))
        means = np.bincount(cells, paid, len(plays)) / plays.clip(1)
        squares = np.bincount(cells, (paid - means[cells]) ** 2, len(plays))
        return Tally(*(x.reshape(shape) for x in (plays, means, squares)))

    def are_rates(self, runs: slice) -> np.ndarray:
        """For each run, whether all its rewards are 0 or 1."""
        paid = self.paid[runs]
        return ((paid == 0) | (paid == 1) | np.isnan(paid)).all(1)

    def check_whole(self) -> None:
        if (absent := self.played[:, 0] < 0).any():
            raise Unsuitable(f"{self.name_of(absent.argmax())}the run has no history")
        if (ended := self.played[:, -1] < 0).any():
            raise Unsuitable(
                f"{self.name_of(ended.argmax())}the run stopped early, and these intervals hold "
                "only at a size that was fixed beforehand: use method 'anytime'"
            )

    def name_of(self, run: Any) -> str:
        """For the start of a message."""
        own = self.runs[np.unravel_index(run, self.runs.shape)]
        return "".join(f"{dim} {own[dim].item()!r}, " for dim in self.runs.dims)


def in_waves(labels: np.ndarray) -> np.ndarray:
    return np.append(0, (labels[1:] != labels[:-1]).cumsum())


def _batch_of(result: xr.Dataset) -> int:
    """1 if it is not known, as in a sweep or a join of several environments."""
    ids = result.coords.get(ENVIRONMENT)
    if ids is None or ids.min() != ids.max() or "environment" not in result.attrs:
        return 1
    return int(json.loads(result.attrs["environment"]).get("batch", 1))
