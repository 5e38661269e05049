"""The progress bar, whose rate and estimate leave out the time spent compiling."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

_SHORTEST_SECONDS = 0.5  # The first chunks are a few rounds long, and mostly overhead.

_compile_seconds = 0.0


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    global _compile_seconds
    began = time.monotonic()
    yield
    _compile_seconds += time.monotonic() - began


class ProgressBar(tqdm):
    def __init__(self, total: int, shown: bool, **looks: Any) -> None:
        self._work, self._seconds = 0, 0.0
        self._reported_at: float | None = None
        looks = looks or {"unit": " rounds", "unit_scale": True}
        super().__init__(total=total, disable=not shown, **looks)

    def advance(self, work: int, seconds: float | None = None) -> None:
        """`seconds` is what the work took, if it was done elsewhere."""
        now = time.monotonic() - _compile_seconds
        # The first report is not measured, since all that is done only once comes before it.
        if seconds is None and self._reported_at is not None:
            seconds = max(0.0, now - self._reported_at)
        if seconds is not None:
            self._work, self._seconds = self._work + work, self._seconds + seconds
        self._reported_at = now
        self.update(work)

    @property
    def format_dict(self) -> dict[str, Any]:
        shown = super().format_dict
        if self._seconds >= _SHORTEST_SECONDS:
            return shown | {"rate": self._work / self._seconds}
        return shown if self.n == self.total else shown | {"rate": 0}  # tqdm shows 0 as "?".


def in_steps(values: Any, shown: bool) -> Iterator[Any]:
    with ProgressBar(len(values), shown, unit=" steps") as bar:
        for value in values:
            yield value
            bar.advance(1)
