"""What `history=True` keeps of every round."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
import xarray as xr
from jaxtyping import Array

from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.metric import Latest, Metric, Step
from onlinrel_jax.core.precision import as_jax
from onlinrel_jax.core.probabilities import SAMPLES, probabilities_of
from onlinrel_jax.core.result import HISTORY, OF_ARM, STOPPED_AFTER
from onlinrel_jax.metrics.diagnostics import Arm


class Paid(Latest):
    may_be_nan = True  # The game has looked already.

    def value(self, step: Step) -> Array:
        return step.reward


class Probabilities(Latest):
    samples: int = eqx.field(default=SAMPLES, static=True)

    axes = (OF_ARM,)

    def value(self, step: Step) -> Array:
        seen = step.policy, step.state, step.offer, step.choice
        return probabilities_of(*seen, step.key, self.samples)


class Features(Latest):
    axes, may_be_nan = (OF_ARM, "feature"), True

    def value(self, step: Step) -> Array:
        return step.offer.features


class SharedFeatures(Features):
    axes = ("feature",)  # type: ignore[assignment]

    def value(self, step: Step) -> Array:
        return step.offer.features[0]


class Available(Latest):
    axes = (OF_ARM,)

    def value(self, step: Step) -> Array:
        return step.offer.available

    def update(self, state: Any, step: Step) -> Array:
        return self.value(step).astype(np.int32)


def history_of(environment: Environment, samples: int) -> dict[str, Metric]:
    """Without the features of fixed arms, which a result holds once for each run."""
    if environment.responds():
        raise SettingError(
            f"history is for games of one arm a round, and {type(environment).__name__} has its "
            "own respond: record traces=['arm'] and your own metrics"
        )

    def changes(key: Array) -> tuple[Any, Any]:
        """The features and the mask. Each is None if the environment never changes it."""
        own = as_jax(environment)
        instance = own.start(own.init(key), key)
        drawn = own.draw(instance, jax.numpy.int32(1), key)
        is_fixed = not own.reacts() and own.fixed_features(instance) is not None
        return None if is_fixed else drawn.features, drawn.available

    kept: dict[str, Metric] = {"arm": Arm(), "paid": Paid()}
    kept["probabilities"] = Probabilities(samples)
    features, available = jax.eval_shape(lambda: changes(jax.random.key(0, impl="threefry2x32")))
    if features is not None:
        kept["features"] = SharedFeatures() if environment.arms_share_features() else Features()
    return kept if available is None else kept | {"available": Available()}


def blank_after_stops(result: xr.Dataset) -> None:
    """A stopped run's metrics stay as they were, and in a history would count its last round."""
    last = result[STOPPED_AFTER].values[..., None]
    if np.isfinite(last).any():
        unplayed = result["round"].values > last
        for x in (result[name] for name in HISTORY if name in result):
            if "round" in x.dims:
                x.values[unplayed] = np.nan if x.dtype.kind == "f" else -1
