"""Grids of hyper-parameters, as labelled policies."""

import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from onlinrel_jax.core.checks import is_number, suggestion
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Policy


def grid(policy: Callable[..., Policy], /, **settings: Any) -> dict[str, Policy]:
    """Every combination of the settings, as {label: policy} for `simulate`.

    A list or an array is an axis of the grid; any other value is the same everywhere. Policies
    that differ only in numbers share one compilation.

    Example:
        >>> import onlinrel_jax as ol
        >>> list(ol.grid(ol.LinUCB, alpha=[0.1, 1.0], ridge=2))
        ['LinUCB(alpha=0.1, ridge=2)', 'LinUCB(alpha=1, ridge=2)']
    """
    if not callable(policy):
        raise SettingError(f"grid takes the policy's class, such as {type(policy).__name__}")
    name = getattr(policy, "__name__", "policy")
    parameters = inspect.signature(policy).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    axes = {}
    for setting, values in settings.items():
        if setting not in parameters and not takes_any:
            raise SettingError(f"{name} has no {setting!r}: {suggestion(setting, parameters)}")
        is_axis = isinstance(values, list | tuple | range) or np.ndim(values) > 0
        axes[setting] = by_label(setting, list(values) if is_axis else [values])
    return {
        f"{name}({', '.join(labels)})": policy(
            **{setting: axes[setting][label] for setting, label in zip(axes, labels, strict=True)}
        )
        for labels in itertools.product(*axes.values())
    }


def by_label(setting: str, values: list[Any]) -> dict[str, Any]:
    """Label each value with the fewest digits, from six, that tell the values apart."""
    if not values:
        raise SettingError(f"{setting} has no values")
    for digits in range(6, 18):
        labelled = {f"{setting}={_text(value, digits)}": value for value in values}
        if len(labelled) == len(values):
            return labelled
    raise SettingError(f"{setting} repeats a value, or holds two functions of one name")


def _text(value: Any, digits: int) -> str:
    if is_number(value):
        return f"{float(value):.{digits}g}"
    return getattr(value, "__name__", str(value))
