"""Runs a function of one run through the compiler, and through JAX, on the same tile."""

import jax
import numpy as np

from onlinrel_jax.backend.native.compiled import Compiled
from onlinrel_jax.backend.native.machine import this_processor
from onlinrel_jax.core.state import is_key

RUNS = 19  # More than one vector of any width, and not a whole number of them.
FLOATS = "float32", "float64"
INTEGERS = "int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"


def native(function, shared, own, processor=None, lanes=None):
    one = [jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in own]
    program = jax.make_jaxpr(function)(*shared, *one)
    compiled = Compiled(program, len(shared), processor or this_processor(), lanes)
    return compiled(len(own[0]), *shared, *own)


def check(function, *own, shared=(), roundings=0, scale=0, signs_of_zeros=False, **options):
    """`function(*shared, *own)`. A float x may be off by so many roundings of |x| + `scale`."""
    ours, jitted = native(function, shared, own, **options), jax.jit(function)
    # Run by run, since `vmap` changes what an index out of bounds does.
    rows = [jax.tree.leaves(jitted(*shared, *run)) for run in zip(*own, strict=True)]
    for number, (got, *wanted) in enumerate(zip(ours, *rows, strict=True)):
        got, wanted = plain(got), np.stack(list(map(plain, wanted)))
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        error = roundings * np.finfo(got.dtype).eps if got.dtype.kind == "f" else 0
        if got.dtype.kind == "f" and signs_of_zeros:  # They decide the sign of 1 / x.
            zeros = (got == 0) & (wanted == 0)
            assert (np.signbit(got) == np.signbit(wanted))[zeros].all(), f"result {number}"
        if error:
            np.testing.assert_allclose(
                got, wanted, error, error * scale, err_msg=f"result {number}"
            )
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=f"result {number}")


def plain(x):
    return np.asarray(jax.random.key_data(x) if is_key(x) else x)


def numbers(rng, dtype, shape=(), odd=0.0):
    """A tile of them, of which a share is `odd`: zeros, extremes, infinities and NaN."""
    dtype, shape = np.dtype(dtype), (RUNS, *shape)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        usual = 3 * rng.standard_normal(shape)
        edges = [0.0, -0.0, 1, -1, 0.5, -2.5, np.inf, -np.inf, np.nan, 1e30, -1e30, 2.0**31, 1e-20]
    else:
        usual, limits = rng.integers(-9 * (dtype.kind == "i"), 10, shape), np.iinfo(dtype)
        edges = [0, 1, limits.max, limits.min, max(-1, limits.min), limits.bits, limits.bits - 1]
    edges = rng.choice(np.array(edges, dtype), shape)
    return np.where(rng.random(shape) < odd, edges, usual.astype(dtype))


def some_shape(rng, rank=None, longest=6):
    rank = rng.integers(1, 4) if rank is None else rank
    return tuple(rng.integers(1, longest + 1, rank).tolist())
