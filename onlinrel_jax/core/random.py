"""Random draws that vectorise across runs, from ordinary JAX keys.

The generator is JAX's own, Threefry-2x32 with 20 rounds. On a CPU `jax.random` runs those rounds
as a loop over whole arrays; written out, they fuse into one kernel that is five times as fast.
Every draw here is 32-bit, whatever the simulation's dtype and whatever JAX's settings.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float32, PRNGKeyArray, UInt32

from onlinrel_jax.core.batching import computed_once, iterate

Shape = tuple[int, ...]

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = np.uint32(0x1BD11BDA)
# The first word of the counter says what a hash is for. `jax.random` uses 0, so no draw here
# shares its bits with a draw or a key made there.
_DRAW, _KEY = np.uint32(2**32 - 1), np.array([2**32 - 2, 2**32 - 3], np.uint32)


def threefry(key: PRNGKeyArray, high: ArrayLike, low: ArrayLike) -> UInt32[Array, "..."]:
    """The first word of the hash of each counter (high, low). Salmon et al., SC 2011."""
    first, second = jax.random.key_data(key)
    return computed_once(threefry_words(first, second, high, low)[0])


def threefry_words(
    first: Array, second: Array, high: ArrayLike, low: ArrayLike
) -> tuple[Array, Array]:
    schedule = (first, second, first ^ second ^ _KEY_PARITY)
    x, y = jnp.broadcast_arrays(first + high, second + low)
    for step in range(1, 6):
        for rotation in _ROTATIONS[(step - 1) % 2]:
            # `lax` is traced twice as fast as the operators, and users' code is traced often.
            x, left = lax.add(x, y), lax.shift_left(y, np.uint32(rotation))
            right = lax.shift_right_logical(y, np.uint32(32 - rotation))
            y = lax.bitwise_xor(x, lax.bitwise_or(left, right))
        x = lax.add(x, schedule[step % 3])
        y = lax.add(y, lax.add(schedule[(step + 1) % 3], np.uint32(step)))
    return x, y


@jax.jit
def fold_in(key: PRNGKeyArray, index: ArrayLike) -> PRNGKeyArray:
    """An independent key for each index."""
    words = threefry(key, _KEY, jnp.asarray(index, jnp.uint32)[..., None])
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def split(key: PRNGKeyArray, count: int = 2) -> PRNGKeyArray:
    """The keys `fold_in(key, 0)`, `fold_in(key, 1)`, ... Use one or the other on a key."""
    return fold_in(key, jnp.arange(count, dtype=jnp.uint32))


def after(key: PRNGKeyArray, steps: ArrayLike) -> PRNGKeyArray:
    """Keys in a row, at no cost. Threefry's draws from those are as independent as from any."""
    step = np.array([0, 1], np.uint32)
    words = jax.random.key_data(key) + jnp.asarray(steps).astype(jnp.uint32) * step
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def aside(key: PRNGKeyArray, number: int = 0) -> PRNGKeyArray:
    """A key for a holder that also hands `key` to its part, whose splits count up from 0.

    Holders that may be nested each have a number of their own. Of a draw's key, 0 is `respond`'s.
    """
    return fold_in(key, ~jnp.uint32(number))


@partial(jax.jit, static_argnames="shape")
def bits(key: PRNGKeyArray, shape: Shape = ()) -> UInt32[Array, "..."]:
    """Uniform 32-bit words."""
    return threefry(key, _DRAW, jnp.arange(math.prod(shape), dtype=jnp.uint32)).reshape(shape)


def bits_at(key: PRNGKeyArray, places: ArrayLike) -> UInt32[Array, "..."]:
    """`bits(key, (size,))[places]` of any size."""
    return threefry(key, _DRAW, jnp.asarray(places).astype(jnp.uint32))


def uniform(key: PRNGKeyArray, shape: Shape = ()) -> Float32[Array, "..."]:
    """Uniform strictly between 0 and 1, on a grid of 2²³ points."""
    return _uniform(bits(key, shape))


def uniform_at(key: PRNGKeyArray, index: Array) -> Float32[Array, ""]:
    """`uniform(key, (size,))[index]` of any size, at the cost of one number."""
    return _uniform(bits_at(key, index))


@partial(jax.jit, static_argnames="shape")
def normal(key: PRNGKeyArray, shape: Shape = ()) -> Float32[Array, "..."]:
    """Standard normal, by Box and Muller's transform. Never 0; the tails end at 6.6."""
    size = math.prod(shape)
    length, phase = bits(key, (2, (size + 1) // 2))
    radius = computed_once(jnp.sqrt(2 * _exponential(length)))
    quarter_turn_apart = phase + np.array([[0], [2**30]], np.uint32)
    return computed_once(radius * _sine(quarter_turn_apart)).ravel()[:size].reshape(shape)


@partial(jax.jit, static_argnames="size")
def normal_at(key: PRNGKeyArray, size: int, index: Array) -> Float32[Array, ""]:
    """`normal(key, (size,))[index]`, at the cost of one number."""
    pairs = (size + 1) // 2
    is_second = index >= pairs
    length, phase = bits_at(key, index - pairs * is_second + np.array([0, pairs], np.int32))
    radius = computed_once(jnp.sqrt(2 * _exponential(length)))
    return computed_once(radius * _sine(phase + is_second * np.uint32(2**30)))


def quick_normal_pair(seed: UInt32[Array, " 2"], turn: Array, size: int) -> list[Array]:
    """Two standard normal vectors for each turn, from SplitMix, for draws that are only counted."""
    places = turn.astype(jnp.uint32) * size + jnp.arange(size, dtype=jnp.uint32)
    places *= np.uint32(0x9E3779B9)
    length, phase = (computed_once(mixed(word + places)) for word in seed)
    radius = computed_once(jnp.sqrt(2 * _exponential(length)))
    # Short series serve for a quarter of the angle, which is then doubled twice.
    x = lax.bitcast_convert_type(phase, jnp.int32).astype(jnp.float32) * (math.pi / 2**33)
    sine = x * (1 - x**2 * (1 / 6 - x**2 * (1 / 120 - x**2 * (1 / 5040))))
    cosine = 1 - x**2 * (1 / 2 - x**2 * (1 / 24 - x**2 * (1 / 720 - x**2 * (1 / 40320))))
    sine, cosine = 2 * sine * cosine, 1 - 2 * sine**2
    return [computed_once(radius * x) for x in (2 * sine * cosine, 1 - 2 * sine**2)]


def student(key: PRNGKeyArray, df: ArrayLike, shape: Shape = ()) -> Float32[Array, "..."]:
    """Student's t with `df` degrees of freedom, by Bailey's polar transform (1994)."""
    return _student(*bits(key, (2, *shape)), df=jnp.asarray(df, jnp.float32))


def student_at(key: PRNGKeyArray, df: ArrayLike, size: int, index: Array) -> Float32[Array, ""]:
    """`student(key, df, (size,))[index]`, at the cost of one number."""
    words = bits_at(key, index + np.array([0, size], np.int32))
    return _student(*words, df=jnp.asarray(df, jnp.float32))


def gamma(key: PRNGKeyArray, concentration: ArrayLike) -> Float32[Array, "..."]:
    """A Gamma draw of scale 1 for each concentration from 1 up (Marsaglia and Tsang, 2000).

    A smaller concentration gives NaN.
    """
    concentration = jnp.asarray(concentration, jnp.float32)
    d = concentration - 1 / 3

    def attempt(so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        (tries, drawn), own = so_far, fold_in(key, so_far[0])
        x = normal(own, d.shape)
        w = x / jnp.sqrt(9 * d)
        # Their test, with v = (1 + w)³, arranged to lose no digits when d is large.
        limit = x**2 / 2 + d * (3 * (jnp.log1p(w) - w) - w**2 * (3 + w))
        words = bits_at(own, d.size + 1 + jnp.arange(d.size)).reshape(d.shape)
        accepted = (w > -1) & (-_exponential(words) < limit)
        return tries + 1, jnp.where((drawn == 0) & accepted, d * (1 + w) ** 3, drawn)

    waiting = jnp.where((concentration >= 1) & (d < 1e37), jnp.float32(0), jnp.nan)
    return iterate(lambda x: (x[1] == 0).any(), attempt, (jnp.int32(0), waiting))[1]


def heads(key: PRNGKeyArray, tosses: ArrayLike) -> Float32[Array, "..."]:
    """Binomial(tosses, ½). Past 32 tosses it is a rounded normal of that mean and variance."""
    (few_key, many_key), tosses = split(key), jnp.asarray(tosses, jnp.float32)
    unused = (32 - jnp.clip(tosses, 1, 32)).astype(jnp.int32).astype(jnp.uint32)
    few = lax.population_count(bits(few_key, tosses.shape) >> unused).astype(jnp.int32)
    # Rounding adds a variance of 1/12.
    many = jnp.round(tosses / 2 + jnp.sqrt(tosses / 4 - 1 / 12) * normal(many_key, tosses.shape))
    return jnp.where(tosses > 32, many, few * (tosses > 0))


def mixed(words: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """MurmurHash3's finaliser, in which each high bit depends on every bit of the word."""
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        words = (words ^ (words >> 15)) * np.uint32(multiplier)
    return words


def _uniform(word: UInt32[Array, "..."]) -> Float32[Array, "..."]:
    return ((word >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def _student(length: Array, phase: Array, *, df: Array) -> Float32[Array, "..."]:
    return computed_once(jnp.sqrt(df * jnp.expm1(2 * _exponential(length) / df)) * _sine(phase))


def _exponential(word: UInt32[Array, "..."]) -> Float32[Array, "..."]:
    fraction = ((word >> 1).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-31
    return -jnp.log(jnp.minimum(fraction, 1 - 2.0**-24))


def _sine(phase: UInt32[Array, "..."]) -> Float32[Array, "..."]:
    """sin(2π phase / 2³²) to float32 accuracy. XLA's own sine does not vectorise."""
    # Fold the circle onto [−π/2, π/2], where seven terms of Taylor's series suffice.
    distance_from_trough = jnp.abs(lax.bitcast_convert_type((phase + 2**30) | 1, jnp.int32))
    angle = (distance_from_trough - 2**30).astype(jnp.float32) * (math.pi / 2**31)
    series = jnp.zeros_like(angle)
    for power in range(13, 0, -2):
        series = 1 / math.factorial(power) - series * angle**2
    return angle * series
