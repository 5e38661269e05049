"""Functions of a number. The common ones in float32 are polynomials, which fill the lanes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import ndtri
from jaxtyping import Array

from onlinrel_jax.backend.native.registry import rewrite

# The coefficients are those of Moshier's Cephes library, which XLA's are too.
_LOG = (
    (7.0376836292e-2, -1.1514610310e-1, 1.1676998740e-1),
    (-1.2420140846e-1, 1.4249322787e-1, -1.6668057665e-1),
    (2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1),
)
_EXP = 1.9875691500e-4, 1.3981999507e-3, 8.3334519073e-3, 4.1665795894e-2, 1.6666665459e-1, 0.5
_LOG_2_HIGH, _LOG_2_LOW = 0.693359375, -2.12194440e-4


def _polynomial(x: Array, coefficients: Sequence[Any]) -> Array:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@rewrite("log")
def _log(x: Array) -> Any:
    """Term by term as JAX 0.10 computes it, so that a normal draw is the same to the last bit."""
    if x.dtype != np.float32:
        return NotImplemented
    bits = x.view(np.int32)
    fraction = (bits & 0x007FFFFF | 0x3F000000).view(np.float32)  # From ½ to 1.
    is_low = fraction < math.sqrt(0.5)
    exponent = ((bits >> 23) - 126).astype(np.float32) - is_low
    u = fraction - 1 + jnp.where(is_low, fraction, 0)
    square = u * u
    cube = square * u
    series = _polynomial(cube, [_polynomial(u, own) for own in _LOG]) * cube
    result = u - 0.5 * square + (series + _LOG_2_LOW * exponent) + _LOG_2_HIGH * exponent
    special = jnp.where(x == 0, -np.inf, jnp.where(x == np.inf, x, -np.nan))
    return jnp.where((x > 0) & (x < np.inf), result, special)


@rewrite("exp")
def _exp(x: Array) -> Any:
    if x.dtype != np.float32:
        return NotImplemented
    x = jnp.clip(x, -87.8, 88.8)
    power = jnp.clip(jnp.floor(x * math.log2(math.e) + 0.5), -127, 127)
    u = x - _LOG_2_HIGH * power - _LOG_2_LOW * power
    scale = ((power.astype(np.int32) + 127) << 23).view(np.float32)
    return (1 + (_polynomial(u, _EXP) * (u * u) + u)) * scale


@rewrite("log1p")
def _log1p(x: Array) -> Any:
    """Kahan's: the error of rounding 1 + x cancels."""
    if x.dtype != np.float32:
        return NotImplemented
    rounded = 1 + x
    return jnp.where((rounded == 1) | (x == np.inf), x, jnp.log(rounded) * (x / (rounded - 1)))


@rewrite("expm1")
def _expm1(x: Array) -> Any:
    if x.dtype != np.float32:
        return NotImplemented
    return jnp.where(abs(x) < 0.34, x * (1 + _polynomial(x, _EXP) * x), jnp.exp(x) - 1)


@rewrite("tanh")
def _tanh(x: Array) -> Any:
    if x.dtype != np.float32:
        return NotImplemented
    shortfall = jnp.expm1(-2 * abs(x))
    return jnp.sign(x) * abs(shortfall) / (2 + shortfall)


@rewrite("div")
def _divide(x: Array, y: Array) -> Any:
    """Many numbers by one, through its reciprocal. JAX 0.10 does so, and drew unit arms so."""
    return x * (1 / y) if x.dtype.kind == "f" and x.size > y.size > 0 else NotImplemented


@rewrite("polynomial")
def _from_the_lowest_power(x: Array, *coefficients: Array) -> Array:
    return _polynomial(x, coefficients[::-1]) if len(coefficients) > 1 else NotImplemented


@rewrite("fmuladd")
def _multiply_and_add(a: Array, b: Array, c: Array) -> Array:
    return a * b + c


@rewrite("one_minus_square")
def _one_minus_square(x: Array) -> Array:
    return (1 - x) * (1 + x)


@rewrite("logistic")
def _logistic(x: Array) -> Array:
    return 1 / (1 + jnp.exp(-x))


@rewrite("rsqrt")
def _rsqrt(x: Array) -> Array:
    return 1 / jnp.sqrt(x)


@rewrite("square")
def _square(x: Array) -> Array:
    return x * x


@rewrite("integer_pow")
def _integer_power(x: Array, *, y: int) -> Array:
    if y < 2:
        return x if y == 1 else jnp.ones_like(x) if y == 0 else 1 / _integer_power(x, y=-y)
    even = _integer_power(x * x, y=y // 2)
    return x * even if y % 2 else even


# Giles, "Approximating the erfinv function" (2011), for the middle and for the tails.
_MIDDLE = (
    *(2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087),
    *(-0.00125372503, -0.00417768164, 0.246640727, 1.50140941),
)
_TAILS = (
    *(-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773),
    *(-0.0076224613, 0.00943887047, 1.00167406, 2.83297682),
)


@rewrite("erf_inv")
def _inverse_erf(x: Array) -> Array:
    if x.dtype != np.float32:
        rough = jnp.sign(x) * -ndtri((1 - abs(x)) / 2) / math.sqrt(2)
        # Near 0 the subtraction has lost digits, which a step of Newton's method restores.
        step = (lax.erf(rough) - x) * jnp.exp(rough**2) * (math.sqrt(math.pi) / 2)
        return jnp.where(x == 0, x, jnp.where(abs(x) < 0.5, rough - step, rough))
    w = -jnp.log1p(-x * x)
    series = jnp.where(w < 5, _polynomial(w - 2.5, _MIDDLE), _polynomial(jnp.sqrt(w) - 3, _TAILS))
    return x * jnp.where(abs(x) == 1, np.inf, series)


def in_total_order(x: Array) -> Array:
    """Integers in the order of these numbers, with −0 below 0 and NaN at the ends."""
    if x.dtype.kind != "f":
        return x
    bits = x.view(f"i{x.dtype.itemsize}")
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _compare_totally(relation: Any, a: Array, b: Array) -> Array:
    return relation(in_total_order(a), in_total_order(b))


for _name, _relation in ("eq_to", jnp.equal), ("lt_to", jnp.less), ("le_to", jnp.less_equal):
    rewrite(_name)(partial(_compare_totally, _relation))
