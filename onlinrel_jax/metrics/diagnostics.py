"""What a policy did and believed. Each is NaN for a policy that has no such thing."""

import abc
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from onlinrel_jax.core.batching import take
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.metric import Metric, Step
from onlinrel_jax.core.policy import Bounds, Problem


class Latest(Metric):
    """A value of the recorded round itself."""

    stored_as: ClassVar[Any] = None

    @abc.abstractmethod
    def value(self, step: Step) -> ArrayLike: ...

    def init(self, problem: Problem) -> Array:
        return jnp.zeros(())

    def update(self, state: Array, step: Step) -> Array:
        return jnp.asarray(self.value(step), state.dtype)


class _Optional(Latest):
    may_be_nan = True


def bounds_of(step: Step) -> Bounds:
    if step.policy.has_bounds():
        return Bounds(*step.policy.bounds(step.state, step.offer))
    return Bounds(*jnp.full((2, len(step.offer.available)), jnp.nan))


class Arm(Latest):
    stored_as = np.int32

    def init(self, problem: Problem) -> Int[Array, ""]:
        return jnp.int32(-1)

    def value(self, step: Step) -> Int[Array, ""]:
        return step.choice.arm


class Probability(_Optional):
    def value(self, step: Step) -> ArrayLike:
        return jnp.nan if step.choice.probability is None else step.choice.probability


class Estimate(_Optional):
    def value(self, step: Step) -> Float[Array, ""]:
        return take(bounds_of(step).estimate, step.choice.arm)


class Width(_Optional):
    def value(self, step: Step) -> Float[Array, ""]:
        return take(bounds_of(step).width, step.choice.arm)


class Covered(_Optional):
    def value(self, step: Step) -> ArrayLike:
        estimate, width = bounds_of(step)
        held = ~step.offer.available | (jnp.abs(estimate - step.means) <= width)
        return held.all() if step.policy.has_bounds() else jnp.nan


class Misses(Covered):
    def update(self, state: Array, step: Step) -> Array:
        return state + (1 - super().update(state, step))


class OwnTrace(_Optional):
    """One of those that `Policy.traces` names."""

    name: str

    def value(self, step: Step) -> ArrayLike:
        trace = step.policy.traces().get(self.name)
        value = jnp.nan if trace is None else trace(step.state, step.offer, step.choice)
        if jnp.shape(value):
            name = type(step.policy).__name__
            raise SettingError(f"{name}'s trace {self.name!r} must be one number")
        return value


class Switches(Metric):
    def init(self, problem: Problem) -> tuple[Array, Array]:
        return jnp.int32(0), jnp.int32(-1)

    def update(self, state: tuple[Array, Array], step: Step) -> tuple[Array, Array]:
        (count, previous), arm = state, jnp.int32(step.choice.arm)
        return count + ((previous >= 0) & (arm != previous)), arm

    def read(self, state: tuple[Array, Array]) -> Array:
        return state[0]
