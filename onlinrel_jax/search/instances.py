"""The instances of a `LinearBandit` as points, which a search can move and play in one batch."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from onlinrel_jax.backend.protocol import Program
from onlinrel_jax.backend.xla import Xla
from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.overrides import inherits
from onlinrel_jax.core.precision import precision, with_arrays
from onlinrel_jax.engine import keys
from onlinrel_jax.environments.linear import LinearBandit, LinearInstance
from onlinrel_jax.jaxprs.traced import arrays_in
from onlinrel_jax.vetting.stages import World
from onlinrel_jax.vetting.tracer import Tracer

PARTS = ("theta", "features")


class _Region(NamedTuple):
    """Where θ, or each arm, may lie."""

    least: float  # Of the norm.
    most: float
    low: float  # Of each component.
    high: float

    @classmethod
    def of(cls, drawn: np.ndarray, source: Any) -> "_Region":
        norms, name = np.linalg.norm(drawn, axis=-1), source if isinstance(source, str) else ""
        low, high = (drawn.min(), drawn.max()) if name == "cube" else (-np.inf, np.inf)
        if name == "positive":  # A negative scale turns the orthant round.
            low, high = (0, high) if drawn.max() > 0 else (low, 0)
        return cls(norms.min(), norms.max(), low, high)

    def nearest(self, vectors: np.ndarray) -> np.ndarray:
        vectors = vectors.clip(self.low, self.high)
        vectors += ~vectors.any(-1, keepdims=True) * (1e-9 if self.high else -1e-9)
        norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
        return (vectors * norms.clip(self.least, self.most) / norms).clip(self.low, self.high)


class InstanceSpace:
    """A point holds θ and then any fixed arms, each in units of the largest norm of its kind."""

    def __init__(
        self, environment: LinearBandit, over: Sequence[str], count: int, root_seed: int
    ) -> None:
        _check(environment, over)
        fixed = "features" in over or Need.FIXED_ARMS not in environment.unmet_needs()
        drawn = _drawn(dataclasses.replace(environment, fixed_arms=fixed), count, root_seed)
        parts: dict[str, Any] = dict(zip(PARTS, drawn[: 1 + fixed], strict=False))
        self._environment, self._has_arms = environment, fixed
        self._regions = [_Region.of(x, getattr(environment, name)) for name, x in parts.items()]
        sizes = [x.shape[1] for x in parts.values()]
        self._units = np.repeat([x.most or 1 for x in self._regions], sizes)[:, None]
        self.movable = np.repeat([name in over for name in parts], sizes).repeat(environment.dim)
        self.random_points = self._point(list(parts.values()))

    def nearest(self, points: np.ndarray) -> np.ndarray:
        parts = zip(self._regions, self._parts(points), strict=False)
        return self._point([region.nearest(vectors) for region, vectors in parts])

    def instances(self, points: np.ndarray) -> Any:
        thetas, arms = self._parts(points)
        return LinearInstance(thetas, arms if self._has_arms else None, None)

    def environment_at(self, point: np.ndarray) -> LinearBandit:
        (theta,), arms = self._parts(point)
        return self._with(theta, arms)

    def stage(self) -> LinearBandit:
        """An environment that takes θ and any fixed arms from its instance alone."""
        return self._with("sphere", "sphere")

    def _with(self, theta: Any, arms: Any) -> LinearBandit:
        own: dict[str, Any] = {"features": arms, "fixed_arms": True} if self._has_arms else {}
        return dataclasses.replace(self._environment, theta=theta, theta_scale=1.0, **own)

    def _parts(self, points: np.ndarray) -> list[Any]:
        vectors = points.reshape(*points.shape[:-1], -1, self._environment.dim) * self._units
        return np.split(vectors, [1], axis=-2)

    def _point(self, parts: list[np.ndarray]) -> np.ndarray:
        vectors = np.concatenate(parts, axis=-2) / self._units
        return vectors.reshape(*vectors.shape[:-2], -1)


def _check(environment: Any, over: Sequence[str]) -> None:
    if not inherits(environment, LinearBandit, "init", "start", "draw", "respond", "react"):
        raise SettingError(
            f"environment must be a LinearBandit, whose θ and arms can be moved, not "
            f"{type(environment).__name__}"
        )
    if len(environment.change_after) or environment.misspecification is not None:
        raise SettingError("environment cannot have change_after or misspecification here")
    if not over:
        raise SettingError("over is empty")
    for name in over:
        check_choice("each of over", name, PARTS)


def _drawn(environment: LinearBandit, count: int, root_seed: int) -> LinearInstance:
    """The first instances of `simulate`."""
    indices = np.arange(count, dtype=np.int32)
    with precision("float32"):
        environment = with_arrays(environment, "float32")
        draw = World.of(environment, Tracer()).draw_instance
        of_all = Xla(count, on_cpu=False).mapped(Program(draw.flat, draw.name))
        shared = arrays_in(environment), keys.root_words(root_seed)
        _, drawn = draw.structured(of_all(shared, indices, 0 * indices))
    return jax.tree.map(lambda x: np.asarray(x, float), drawn)
