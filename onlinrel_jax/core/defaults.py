"""Defaults that can be told from the same value given on purpose.

Scales that are not given follow the environment, so that a stated δ holds.
"""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

_ROUNDING = 1e-5  # A θ that is drawn on the unit sphere has a norm this near to 1.


@jax.tree_util.register_static
class Default(float):
    """A setting that was not given. It is static, so that it is still known in compiled code."""


UNIT = Default(1.0)


class DefaultNumber(int):
    """A default that gives way to what the other arguments say."""


class DefaultText(str):
    """The same, for text."""


FLOAT32 = DefaultText("float32")  # Unless that is known to give a wrong result.


class Excess(NamedTuple):
    """The factors, from 1, by which a problem exceeds the scales that were left at `UNIT`."""

    noise: Float[Array, ""]
    theta: Float[Array, ""]

    def as_first_stored(self) -> "Excess":
        return jax.tree.map(lambda x: np.ones(x.shape), self)


def excess(setting: Any, known: ArrayLike | None, times: ArrayLike = 1.0) -> Float[Array, ""]:
    """The factor that raises a default to `times` what is known. For a given setting it is 1."""
    if not isinstance(setting, Default) or known is None:
        return jnp.ones(())
    needed = jnp.asarray(known, float) * times
    return jnp.where(needed > 1 + _ROUNDING, needed, 1)


def defaults_of(component: eqx.Module) -> list[str]:
    """The names of its own settings that were not given."""
    names = (field.name for field in dataclasses.fields(component))
    return [name for name in names if isinstance(getattr(component, name), Default)]
