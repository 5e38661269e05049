"""Fast Monte-Carlo simulation of linear bandits.

The names are those of public.py. That is imported at first use, so that `onlinrel --help` need not
wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from onlinrel_jax.core.version import __version__ as __version__

if TYPE_CHECKING:
    from onlinrel_jax.public import *  # noqa: F403


def _load() -> dict[str, Any]:
    public = importlib.import_module("onlinrel_jax.public")
    globals().update({name: getattr(public, name) for name in [*public.__all__, "__all__"]})
    return globals()


def __getattr__(name: str) -> Any:
    if name not in _load():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return list(_load())
