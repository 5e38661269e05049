"""Checks the arguments of `simulate`, and puts each in one form."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onlinrel_jax.core.checks import MAX_COUNT, as_count
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.engine.protocol import check_kind


def labelled(policies: Any) -> dict[str, Policy]:
    """Policies by label. Without labels, each takes the name of its class."""
    if not isinstance(policies, Mapping):
        listed = policies if isinstance(policies, list | tuple) else [policies]
        for policy in listed:
            check_kind("each of policies", policy, Policy)
        policies = {type(policy).__name__: policy for policy in listed}
        if len(policies) < len(listed):
            raise SettingError("policies holds two of one class: label them, as {label: policy}")
    if not policies:
        raise SettingError("policies is empty")
    for label, policy in policies.items():
        if not (isinstance(label, str) and label):
            raise SettingError(f"the labels of policies must be text, not {label!r}")
        check_kind(f"policies[{label!r}]", policy, Policy)
    return dict(policies)


def indices(name: str, value: Any) -> Sequence[int]:
    """A count, or explicit indices. Ranges stay lazy until the request is known to fit."""
    if not _is_many(value):
        return range(as_count(name, value))
    return _distinct(name, value, least=0, most=MAX_COUNT)


def record_count(record: Any, horizon: int) -> int:
    """How many rounds `recorded_rounds` gives, give or take the last."""
    return len(record) if _is_many(record) else min(as_count("record", record), horizon)


def recorded_rounds(record: Any, horizon: int) -> np.ndarray:
    """That many evenly spaced rounds, or the given ones. The last is always the horizon."""
    if _is_many(record):
        return np.union1d(_distinct("record", record, least=1, most=horizon), [horizon])
    count = record_count(record, horizon)
    return np.arange(1, count + 1, dtype=np.int64) * horizon // count


def _is_many(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _distinct(name: str, values: Any, *, least: int, most: int) -> Sequence[int]:
    def checked(value: Any) -> int:
        return as_count(f"each of {name}", value, least=least, most=most)

    if isinstance(values, range) and values:
        checked(values[0]), checked(values[-1])
        return values
    listed = [checked(value) for value in values]
    if not listed:
        raise SettingError(f"{name} is empty")
    if len(set(listed)) < len(listed):
        raise SettingError(f"{name} repeats a value")
    return listed
