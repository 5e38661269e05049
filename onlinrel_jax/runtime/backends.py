"""Decides which back end plays, and says why."""

from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from onlinrel_jax.backend.compiling import cached
from onlinrel_jax.backend.native.fitness import obstacle
from onlinrel_jax.backend.native.machine import this_processor
from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.runtime.lineup import Lineup

BACKENDS = "native", "xla"
_OTHER_SYSTEM = "the native loop is for Linux and macOS, on x86-64 or ARM"
_NO_BINDINGS = "on a GPU it needs NVIDIA's bindings, from onlinrel-jax's extra 'cuda12' or 'cuda13'"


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
    if not asked and platform != "cpu":
        return BackendChoice("xla", "it is the default on a GPU")
    cause = _lack(platform) or _obstacle(lineup)
    if cause and asked:
        raise SettingError(f'backend "native" cannot play this: {cause}')
    if cause:
        return BackendChoice("xla", cause)
    return BackendChoice("native", "it was asked for" if asked else "it is the default on a CPU")


def _lack(platform: str) -> str:
    if platform == "cpu":
        return "" if this_processor().is_supported else _OTHER_SYSTEM
    return "" if find_spec("cuda") and find_spec("cuda.bindings") else _NO_BINDINGS


def _obstacle(lineup: Lineup) -> str:
    rounds = (x for group in lineup.groups for x in (group.stages.play, group.stages.read))
    for stage in lineup.world.deal, *rounds:
        if cause := cached(("obstacle", stage.name), partial(obstacle, stage.jaxpr), 0.1):
            return cause
    return ""
