"""Decides which back end plays, and says why."""

from functools import partial
from typing import NamedTuple

from onlinrel_jax.backend.compiling import cached
from onlinrel_jax.backend.native.fitness import obstacle
from onlinrel_jax.backend.native.machine import this_processor
from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.runtime.lineup import Lineup

BACKENDS = "native", "xla"


class BackendChoice(NamedTuple):
    """By the names that a result's attributes have."""

    backend: str
    backend_reason: str

    @property
    def is_native(self) -> bool:
        return self.backend == "native"


def chosen_backend(asked: str | None, lineup: Lineup, platform: str) -> BackendChoice:
    if asked is not None:
        check_choice("backend", asked, BACKENDS)
    if asked == "xla":
        return BackendChoice("xla", "it was asked for")
    if not (asked or this_processor().is_tried):
        return BackendChoice("xla", "the native loop has been tested on x86-64 Linux alone")
    cause = "the native loop is for a CPU" if platform != "cpu" else _obstacle(lineup)
    if cause and asked:
        raise SettingError(f'backend "native" cannot play this: {cause}')
    if cause:
        return BackendChoice("xla", cause)
    return BackendChoice("native", "it was asked for" if asked else "it is the default on a CPU")


def _obstacle(lineup: Lineup) -> str:
    rounds = (x for group in lineup.groups for x in (group.stages.play, group.stages.read))
    for stage in lineup.world.deal, *rounds:
        if cause := cached(("obstacle", stage.name), partial(obstacle, stage.jaxpr), 0.1):
            return cause
    return ""
