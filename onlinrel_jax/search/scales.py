"""The scales on which `tune` moves a policy's settings, so that no step makes one invalid."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit, logit

from onlinrel_jax.core.checks import check_choice, is_number
from onlinrel_jax.core.component import Component
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.policies.warm_start import WarmStart

_MOST_NUMBERS = 1000  # Each pair of perturbations shows the slope in one direction only.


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
        reach = (math.inf, 30, 15)[sum(map(math.isfinite, self))]
        return -reach, reach

    def place(self, value: float) -> float:
        if math.isinf(self.high):
            return math.log(value - self.low) if math.isfinite(self.low) else value
        if math.isinf(self.low):
            return -math.log(self.high - value)
        return logit((value - self.low) / (self.high - self.low))

    def value(self, place: float) -> float:
        place = float(np.clip(place, *self.limits))
        if math.isinf(self.high):
            return self.low + math.exp(place) if math.isfinite(self.low) else place
        if math.isinf(self.low):
            return self.high - math.exp(-place)
        return self.low + (self.high - self.low) * float(expit(place))


_LINE = Interval(-math.inf, math.inf)


class Setting(NamedTuple):
    """A number or an array within a policy. It is moved element by element."""

    path: tuple[Any, ...]  # Of fields, indices and keys.
    start: Any
    default: Any
    is_signed: bool = False

    def free_numbers(self, name: str, ends: Any) -> list[tuple[float, Positive | Interval]]:
        """Each with its scale."""
        starts, numbers = np.asarray(self.start, float), []
        has_default = _is_numeric(self.default) and np.shape(self.default) == starts.shape
        defaults = np.asarray(self.default if has_default else starts, float)
        ends = _LINE if ends is None and self.is_signed else ends
        for index in np.ndindex(starts.shape):
            label, start = f"{name}{list(index) or ''}", starts.item(index)
            typical = defaults.item(index) if defaults[index] > 0 else start
            if ends is None and not (start >= 0 and 0 < typical < math.inf):
                raise SettingError(f"{label} is not positive: {_hint(name)}")
            numbers.append(
                (start, Positive(typical / 4) if ends is None else _interval(label, start, ends))
            )
        return numbers

    def value(self, numbers: np.ndarray) -> Any:
        return numbers.reshape(np.shape(self.start)) if np.ndim(self.start) else numbers.item()


class Definite(Setting):
    """A positive definite matrix, LLᵀ. The squares of L's diagonal are moved, and the rest of each
    row relative to its diagonal. So it stays symmetric and definite."""

    def free_numbers(self, name: str, ends: Any) -> list[tuple[float, Positive | Interval]]:
        if ends is not None:
            raise SettingError(
                f"{name} is a matrix, which is kept positive definite: give no range"
            )
        root = np.linalg.cholesky(np.asarray(self.start, float))
        slopes = (root / root.diagonal()[:, None])[np.tril_indices(len(root), -1)]
        sizes = [(x, Positive(x / 4, (1e-3, 10))) for x in root.diagonal() ** 2]
        return [*sizes, *((x, _LINE) for x in slopes)]

    def value(self, numbers: np.ndarray) -> Any:
        root = np.eye(dim := len(self.start))
        root[np.tril_indices(dim, -1)] = numbers[dim:]
        root *= np.sqrt(numbers[:dim, None])
        return root @ root.T


class Space:
    """The settings in `over`, laid end to end as one point, with a scale for each number."""

    def __init__(self, policy: Policy, over: Any) -> None:
        over = [over] if isinstance(over, str) else over
        given = over if isinstance(over, Mapping) else dict.fromkeys(over)
        if not given:
            raise SettingError("over is empty: name a setting to tune")
        self.policy, self.settings = policy, _chosen(policy, list(given))
        if (total := sum(np.size(x.start) for x in self.settings.values())) > _MOST_NUMBERS:
            raise SettingError(
                f"over names {total:,} numbers, and tune can move at most {_MOST_NUMBERS:,}: "
                "let the policy compute its array from fewer"
            )
        self.sizes: list[int] = []
        self.start: list[float] = []
        self.scales: list[Positive | Interval] = []
        for name, ends in given.items():
            self._add(name, ends)

    def _add(self, name: str, ends: Any) -> None:
        numbers = self.settings[name].free_numbers(name, ends)
        self.sizes.append(len(numbers))
        self.start += [scale.place(start) for start, scale in numbers]
        self.scales += [scale for _, scale in numbers]
        try:
            for far in () if isinstance(self.settings[name], Definite) else (-10, 10):
                values = np.array([scale.value(far) for _, scale in numbers])
                self.policy_with({name: self.settings[name].value(values)})
        except SettingError as error:
            raise SettingError(f"tuning could make {name} invalid: {_hint(name)}") from error
        except TypeError as error:
            cure = "let each __init__ take its class's fields by name"
            raise SettingError(f"{name} cannot be changed ({error}): {cure}") from error

    def numbers_at(self, point: Any) -> dict[str, float]:
        return {
            f"{name}{list(index) or ''}": float(number)
            for name, value in self.settings_at(point).items()
            for index, number in np.ndenumerate(value)
        }

    def settings_at(self, point: Any) -> dict[str, Any]:
        places = zip(self.scales, np.asarray(point).tolist(), strict=True)
        parts = np.split(np.array([x.value(at) for x, at in places]), np.cumsum(self.sizes)[:-1])
        return {k: x.value(part) for (k, x), part in zip(self.settings.items(), parts, strict=True)}

    def policy_with(self, values: Mapping[str, Any]) -> Policy:
        policy = self.policy
        for name, value in values.items():
            setting = self.settings[name]
            policy = _replaced(policy, setting.path, _like(setting.start, value))
        return policy


def _chosen(policy: Policy, names: list[Any]) -> dict[str, Setting]:
    """A setting goes by its path if its name is taken, or if it lies in a tuple, list or dict."""
    free: dict[str, Setting] = {}
    obstacles: dict[str, str] = {}
    owners: list[tuple[tuple[Any, ...], Any, bool]] = [((), policy, False)]
    for above, owner, by_path in owners:  # It grows on the way, so outer settings come first.
        by_path = by_path or not isinstance(owner, Component)
        for key, value, default, is_static in _parts(owner):
            path = (*above, key)
            name = ".".join(map(str, path)) if by_path or key in free else key
            if value is None:
                obstacles[name] = "it is None, so give it a value to start from"
            elif not _is_numeric(value):
                if not is_static and isinstance(value, Component | tuple | list | dict):
                    owners.append((path, value, by_path))
            elif not jnp.issubdtype(np.asarray(value).dtype, jnp.floating):
                obstacles[name] = (
                    "it is an integer, or holds integers, and tune moves only floats: write it as "
                    "floats if it may be a fraction, or else search it with ol.pick_best"
                )
            elif is_static:
                obstacles[name] = "it is static, so each value would need a compilation"
            else:
                is_matrix = key in getattr(owner, "matrix_settings", ()) and np.ndim(value) == 2
                kind = Definite if is_matrix else Setting
                free[name] = kind(
                    path, value, default, key in getattr(owner, "signed_settings", ())
                )
    for name in names:
        if isinstance(name, str) and name in obstacles and name not in free:
            raise SettingError(f"{name} cannot be tuned: {obstacles[name]}")
        check_choice("over", name, free)
    return {name: free[name] for name in names}


def _parts(owner: Any) -> Iterator[tuple[Any, Any, Any, bool]]:
    """The key, the value and the default of each, and whether it is static."""
    if isinstance(owner, WarmStart):  # What it has learnt is no setting.
        yield "policy", owner.policy, None, False
    elif isinstance(owner, Component):
        for x in dataclasses.fields(owner):
            yield x.name, getattr(owner, x.name), x.default, x.metadata.get("static", False)
    else:
        for key, value in owner.items() if isinstance(owner, dict) else enumerate(owner):
            yield key, value, None, False


def _is_numeric(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return bool(value) and all(map(is_number, value))
    if isinstance(value, np.ndarray | jax.Array):
        return value.size > 0 and jnp.issubdtype(value.dtype, jnp.number)
    return is_number(value)


def _like(start: Any, value: Any) -> Any:
    """As the kind of thing that the policy was given."""
    if isinstance(start, tuple | list):
        return jax.tree.unflatten(jax.tree.structure(start), value.tolist())
    if isinstance(start, jax.Array):
        return jnp.asarray(value)
    return np.array(value) if isinstance(start, np.ndarray) else float(value)


def _replaced(owner: Any, path: tuple[Any, ...], value: Any) -> Any:
    if not path:
        return value
    key, is_component = path[0], isinstance(owner, Component)
    new = _replaced(getattr(owner, key) if is_component else owner[key], path[1:], value)
    if isinstance(owner, WarmStart):  # Its constructor does not take its fields.
        return owner.around(new)
    if is_component:
        return dataclasses.replace(owner, **{key: new})
    if isinstance(owner, dict):
        return owner | {key: new}
    return eqx.tree_at(lambda x: x[key], owner, new)


def _interval(name: str, start: float, ends: Any) -> Interval:
    if np.shape(ends) != (2,) or not all(map(is_number, ends)):
        raise SettingError(f"the range of {name} must be (low, high), not {ends!r}")
    low, high = ends
    if not low < start < high:
        raise SettingError(f"{name} must start inside its range ({low}, {high})")
    return Interval(low, high)


def _hint(name: str) -> str:
    return f"give its range, as over={{{name!r}: (low, high)}}"
