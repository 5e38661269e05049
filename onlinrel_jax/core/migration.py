"""Brings a stored policy up to date. Every stored state and agent is loaded through this."""

from collections.abc import Callable
from typing import Any

import jax


def added_leaves(template: Any, is_stored: Callable[[Any], bool]) -> list[tuple[Any, Any]]:
    """The paths and values of the leaves that `template` has gained since a state was stored.

    A part that is added to a state has a method `as_first_stored`, which gives the value under
    which a policy goes on as it did without that part.
    """
    parts = jax.tree.leaves_with_path(template, is_leaf=_is_added)
    return [
        (path + inner, value)
        for path, part in parts
        if _is_added(part)
        for inner, value in jax.tree.leaves_with_path(part.as_first_stored())
        if not is_stored(path + inner)
    ]


def upgraded_settings(kind: str, settings: dict[str, Any]) -> dict[str, Any]:
    """LangevinTS could be stored with an optimiser whose steps do not sample the posterior."""
    if kind == "LangevinTS" and settings["optimizer"] != "sgd":
        return settings | {"optimizer": "sgd", "learning_rate": 1.0}
    return settings


def _is_added(node: Any) -> bool:
    return hasattr(node, "as_first_stored")
