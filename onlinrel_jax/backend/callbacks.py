"""Lets a user's `jax.pure_callback` or `io_callback` keep 64-bit numbers.

JAX runs a callback on a thread of its own, which is in 32-bit mode whatever the call's dtype.
So such numbers cross as pairs of 32-bit words.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn


def calls_python(equation: JaxprEqn) -> bool:
    return equation.primitive.name.endswith(("callback", "debug_print"))


def in_words(equation: JaxprEqn) -> Callable[..., Any] | None:
    """A substitute for `jaxprs.rewritten`."""
    if equation.primitive.name not in ("pure_callback", "io_callback"):
        return None
    given: list[Any] = [x.aval for x in equation.invars]
    wanted: list[Any] = [x.aval for x in equation.outvars]
    if not any(map(_is_wide, given + wanted)):
        return None

    def on_host(*words: Any) -> list[Any]:
        with jax.enable_x64(True):
            results = equation.params["callback"](*map(_joined, words, given))
            return list(map(_split, results, wanted))

    def call(*operands: Any) -> list[Any]:
        words = [lax.bitcast_convert_type(x, np.uint32) if _is_wide(x) else x for x in operands]
        shapes = (x.update(shape=(*x.shape, 2), dtype=_WORD) if _is_wide(x) else x for x in wanted)
        changed = {"callback": on_host, "result_avals": tuple(shapes)}
        results = equation.primitive.bind(*words, **(equation.params | changed))
        return [
            lax.bitcast_convert_type(x, aval.dtype) if _is_wide(aval) else x
            for x, aval in zip(results, wanted, strict=True)
        ]

    return call


_WORD = np.dtype(np.uint32)


def _is_wide(array: Any) -> bool:
    return array.dtype.name in ("float64", "int64", "uint64")


def _joined(words: Any, aval: Any) -> Any:
    if not _is_wide(aval):
        return words
    return jnp.asarray(np.ascontiguousarray(words).view(aval.dtype)[..., 0])


def _split(result: Any, aval: Any) -> Any:
    return np.array(result, aval.dtype)[..., None].view(_WORD) if _is_wide(aval) else result
