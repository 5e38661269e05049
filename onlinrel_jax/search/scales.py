"""The scales on which `tune` moves a policy's settings, so that no step makes one invalid."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from onlinrel_jax.core.checks import check_choice, is_number
from onlinrel_jax.core.component import Component
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.policies.warm_start import WarmStart


class Positive(NamedTuple):
    """Logarithmic above the knee, and linear below it.

    On a purely logarithmic scale, a setting too small to matter has no gradient and stays small.
    """

    knee: float
    limits: tuple[float, float] = (1e-3, 30)

    def place(self, value: float) -> float:
        return math.log1p(value / self.knee)

    def value(self, place: float) -> float:
        return self.knee * math.expm1(np.clip(place, *self.limits))


class Interval(NamedTuple):
    """An open interval, mapped onto the line by a logit, a logarithm or nothing."""

    low: float
    high: float

    @property
    def limits(self) -> tuple[float, float]:
        reach = 15 if math.isfinite(self.high) else 30 if math.isfinite(self.low) else math.inf
        return -reach, reach

    def place(self, value: float) -> float:
        if math.isfinite(self.high):
            return logit((value - self.low) / (self.high - self.low))
        return math.log(value - self.low) if math.isfinite(self.low) else value

    def value(self, place: float) -> float:
        place = float(np.clip(place, *self.limits))
        if math.isfinite(self.high):
            return self.low + (self.high - self.low) * float(expit(place))
        return self.low + math.exp(place) if math.isfinite(self.low) else place


def settings_of(policy: Policy) -> dict[str, tuple[float, Any]]:
    """The value and the default of each that can be tuned, with those of policies that it wraps.

    Where two have one name, the inner or later one is known by its path, as "policy.alpha".
    """
    return {name: (value, default) for name, (_, value, default) in _named(policy).items()}


def with_settings(policy: Policy, values: Mapping[str, float]) -> Policy:
    def replaced(owner: Any, path: tuple[str, ...], value: float) -> Any:
        new: Any = replaced(getattr(owner, path[0]), path[1:], value) if path[1:] else value
        if isinstance(owner, WarmStart):  # Its constructor does not take its fields.
            return owner.around(new)
        return dataclasses.replace(owner, **{path[0]: new})

    for name, value in values.items():
        policy = replaced(policy, _named(policy)[name][0], value)
    return policy


def _named(policy: Policy) -> dict[str, tuple[tuple[str, ...], float, Any]]:
    named: dict[str, tuple[tuple[str, ...], float, Any]] = {}
    owners: list[tuple[tuple[str, ...], Any]] = [((), policy)]
    for above, owner in owners:  # It grows on the way, so outer settings come first.
        for field in dataclasses.fields(owner):
            path, value = (*above, field.name), getattr(owner, field.name)
            if field.metadata.get("static"):
                continue
            if isinstance(value, Component):
                owners.append((path, value))
            elif isinstance(value, float):
                name = ".".join(path) if field.name in named else field.name
                named[name] = path, value, field.default
    return named


def scales_for(policy: Policy, over: Any) -> dict[str, Positive | Interval]:
    over = [over] if isinstance(over, str) else over
    given = over if isinstance(over, Mapping) else dict.fromkeys(over)
    if not given:
        raise SettingError("over is empty: name a setting to tune")
    settings = settings_of(policy)
    scales: dict[str, Positive | Interval] = {}
    for name, ends in given.items():
        check_choice("over", name, settings)
        start, default = settings[name]
        scale = _positive(name, start, default) if ends is None else _interval(name, start, ends)
        try:
            for far in (-10, 10):
                with_settings(policy, {name: scale.value(far)})
        except SettingError as error:
            raise SettingError(f"tuning could make {name} invalid: {_hint(name)}") from error
        scales[name] = scale
    return scales


def _positive(name: str, start: float, default: Any) -> Positive:
    typical = default if is_number(default) and default > 0 else start
    if start < 0 or typical == 0:
        raise SettingError(f"{name} is not positive: {_hint(name)}")
    return Positive(typical / 4)


def _interval(name: str, start: float, ends: Any) -> Interval:
    if np.shape(ends) != (2,) or not all(map(is_number, ends)):
        raise SettingError(f"the range of {name} must be (low, high), not {ends!r}")
    low, high = ends
    if math.isinf(low) and math.isfinite(high):
        raise SettingError(f"the range of {name} has an upper end, so it needs a lower one")
    if not low < start < high:
        raise SettingError(f"{name} must start inside its range ({low}, {high})")
    return Interval(low, high)


def _hint(name: str) -> str:
    return f"give its range, as over={{{name!r}: (low, high)}}"
