"""Sources of vectors: the name of a distribution, a function of a key, or an array."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.core.checks import as_array, check_choice
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.environments.distributions import VECTORS

Vectors = str | Callable[[PRNGKeyArray], Array] | Any


def checked_vectors(
    name: str, given: Vectors, **axes: int | None
) -> tuple[Vectors, list[int | None]]:
    """Check a source of vectors, and fill in the sizes that it settles."""
    if isinstance(given, str):
        check_choice(name, given, VECTORS)
        return given, list(axes.values())
    if not callable(given):
        array = as_array(name, given, **axes)
        return array, list(array.shape)
    shape = jax.eval_shape(lambda: jnp.asarray(given(jax.random.key(0)))).shape
    sizes = zip(axes.values(), shape, strict=False)
    if len(shape) != len(axes) or any(size not in (None, got) for size, got in sizes):
        wanted = ", ".join(str(size or axis) for axis, size in axes.items())
        raise SettingError(f"the function {name} must return shape [{wanted}], not {list(shape)}")
    return given, list(shape)


def draw_vectors(source: Vectors, key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    if isinstance(source, str):
        return VECTORS[source](key, shape)
    if callable(source):
        with jax.enable_x64(False):  # In 64 bits, `jax.random` would draw other numbers.
            source = source(key)
    return jnp.asarray(source, float)
