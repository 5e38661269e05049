"""Checks of arguments. Each error names the argument at fault."""

import difflib
import operator
import reprlib
import sys
from collections.abc import Collection
from numbers import Real
from typing import Any

import jax
import numpy as np

from onlinrel_jax.core.errors import SettingError

MAX_COUNT = 2**31 - 2  # Rounds, instances and seeds are counted in 32 bits.


def is_number(value: object) -> bool:
    if isinstance(value, np.ndarray | jax.Array) and not isinstance(value, jax.core.Tracer):
        return value.shape == () and is_number(value.item())
    return isinstance(value, Real) and not isinstance(value, bool)


def is_finite(number: Any) -> bool:
    """As a float. Python's integers have no largest."""
    return abs(number if isinstance(number, int) else float(number)) <= sys.float_info.max


def shown(value: object) -> str:
    """A value for a message, however long it is."""
    if isinstance(value, int) and abs(value) >= 10**40:
        return f"a number of about {round(value.bit_length() * 0.30103):,} digits"
    return reprlib.repr(value) if len(repr(value)) > 100 else repr(value)


def shortened(text: str, most: int = 60) -> str:
    return text if len(text) <= most else f"{text[:most]}..."


def check_number(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
) -> None:
    """Require a finite number within the given limits."""
    if isinstance(value, jax.core.Tracer):
        return  # Built inside a compiled function, from settings that were checked outside it.
    limits = [
        (words, holds, limit)
        for words, holds, limit in [
            ("above", operator.gt, above),
            ("at least", operator.ge, at_least),
            ("below", operator.lt, below),
            ("at most", operator.le, at_most),
        ]
        if limit is not None
    ]
    if not (
        is_number(value)
        and is_finite(value)
        and all(holds(np.asarray(value), limit) for _, holds, limit in limits)
    ):
        wanted = " and".join(f" {words} {limit:g}" for words, _, limit in limits)
        raise SettingError(f"{name} must be a finite number{wanted}, not {shown(value)}")


def as_count(name: str, value: Any, *, least: int = 1, most: int = MAX_COUNT) -> int:
    """Return a whole number as an int. A float such as 1e5 is one."""
    if not (is_number(value) and least <= value <= most and value == int(value)):
        raise SettingError(
            f"{name} must be a whole number from {least} to {most:,}, not {shown(value)}"
        )
    return int(value)


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise SettingError(f"{name} must be true or false, not {value!r}")


def suggestion(word: object, options: Collection[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, and all of them."""
    options = [shortened(option) for option in options]
    by_lower_case = {option.lower(): option for option in options}
    nearest = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1)
    hint = f"did you mean {by_lower_case[nearest[0]]!r}? " if nearest else ""
    return f"{hint}(choose from: {', '.join(options) or 'none'})"


def check_choice(name: str, value: Any, options: Collection[str]) -> None:
    if not (isinstance(value, str) and value in options):
        raise SettingError(f"{name} cannot be {value!r}: {suggestion(value, options)}")


def as_array(name: str, value: Any, **axes: int | None) -> np.ndarray:
    """Return a read-only copy of a finite array. `axes` names its axes; None allows any size."""
    is_traced = isinstance(value, jax.core.Tracer)
    try:
        array = value if is_traced else np.array(value)
    except jax.errors.TracerArrayConversionError:  # A list with traced numbers in it.
        return as_array(name, jax.numpy.array(value), **axes)
    except ValueError as error:
        raise SettingError(f"{name} must be an array, with rows of one length") from error
    if array.dtype.kind not in "biuf":
        raise SettingError(f"{name} must hold real numbers, not values of type {array.dtype}")
    sizes = zip(axes.values(), array.shape, strict=False)
    if array.ndim != len(axes) or not all(got and size in (None, got) for size, got in sizes):
        wanted = ", ".join(axis if n is None else f"{axis}={n}" for axis, n in axes.items())
        raise SettingError(f"{name} must have shape [{wanted}], not {list(array.shape)}")
    if is_traced:  # It has no values to check.
        return array.astype(float)
    if np.ma.is_masked(value):
        raise SettingError(f"{name} has masked entries: fill them or leave their rows out")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise SettingError(f"{name} must be finite, but {name}{where} is {array[tuple(where)]}")
    array = array.astype(np.result_type(array, np.float32), copy=False)
    array.flags.writeable = False
    return array


def as_reward_range(limits: Any, low: float, high: float) -> tuple[float, float]:
    """The least and the most that a reward can be, where they were seen from `low` to `high`."""
    least, most = as_array("reward_range", limits, ends=2).tolist()
    if low < least or high > most or least == most:
        raise SettingError(f"reward_range must hold all rewards, from {low:g} to {high:g}")
    return least, most


def as_mask(name: str, value: Any, **axes: int | None) -> np.ndarray:
    """Return a boolean array whose last axis is the arms, with some arm true in every row."""
    array = as_array(name, value, **axes)
    if not np.isin(array, (0, 1)).all():
        raise SettingError(f"{name} must hold true or false for each arm, not arm numbers")
    if not array.any(axis=-1).all():
        raise SettingError(f"{name} must leave at least one arm in every round")
    return array.astype(bool)


def check_not_traced(*settings: Any) -> None:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(settings)):
        raise SettingError(
            "a setting is traced, as under jit, vmap or grad, and this works on plain numbers: "
            "play an ol.Game in your own loop, which those can see through"
        )


def check_kind(name: str, value: Any, kind: type) -> None:
    if isinstance(value, type) and issubclass(value, kind):
        raise SettingError(f"{name} is a class: write {value.__name__}(), with the brackets")
    if not isinstance(value, kind):
        raise SettingError(f"{name} must be an ol.{kind.__name__}, not {type(value).__name__}")
