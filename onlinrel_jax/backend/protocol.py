"""What a back end is: something that runs a program, written for one run, on a tile of many."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np


class Program(NamedTuple):
    """`function(shared, *own)`, on pytrees of arrays. Programs of one name compute the same."""

    function: Callable[..., Any]
    name: Hashable


class Loop(NamedTuple):
    """`step(shared, steady, carry, round)` gives the next carry, and `read(shared, carry)` rows."""

    step: Callable[..., Any]
    read: Callable[..., Any]
    name: Hashable
    size: int  # About how many small programs would take as much memory.


class Backend(Protocol):
    """In all that it returns, each array but the `shared` ones has a leading axis for the runs."""

    def tracing(self) -> AbstractContextManager:
        """The context in which a loop's step is to be traced."""

    def stacked(self, function: Callable[..., Any], size: int) -> Callable[..., Any]:
        """For use within a program: `vmap` over a leading axis of that size."""

    def mapped(self, program: Program, *, seldom: bool = False) -> Callable[..., Any]:
        """The program for a tile. `seldom` says that optimising it is not worth the time."""

    def looped(self, loop: Loop) -> Callable[..., Any]:
        """`advance(shared, steady, carry, played, stops)`, which gives a carry and its readings.

        It steps through the rounds after `played`, and reads at each of the `stops`. They rise,
        and any repeats of the last are padding. So one compilation serves any rounds.
        """

    def prepare(self, advance: Any, *arguments: Any) -> None:
        """Do that part of compiling a loop which holds Python's lock."""

    def fetched(self, readings: Any, stops: int) -> np.ndarray:
        """On the host, the first rows of an array of readings [stop, run, ...]."""
