"""Each operation means what it means in JAX, at odd inputs too."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy.special import erfinv

import onlinrel_jax as ol
from onlinrel_jax.backend.native.block import operations
from onlinrel_jax.backend.native.registry import Unsupported
from tests.backend.native.comparing import (
    FLOATS,
    INTEGERS,
    RUNS,
    check,
    native,
    numbers,
    some_shape,
)

COMPARISONS = lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, lax.max, lax.min
SHIFTS = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
BITWISE = lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor
ARITHMETIC = lax.add, lax.sub, lax.mul, lax.div, lax.rem
FUNCTIONS = """acos acosh asin asinh atan cbrt cos cosh erf erfc exp expm1 log
    logistic rsqrt sin sinh tan tanh"""


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_exact_operations(rng, dtype):
    def function(s, a, b):
        pairs = [*COMPARISONS, *(() if dtype == "bool" else ARITHMETIC)]
        pairs += [] if dtype in FLOATS else [*BITWISE, *(SHIFTS if dtype in INTEGERS else ())]
        results = [f(x, y) for f in pairs for x, y in [(a, b), (s, b), (s[0], b[0]), (s[0], s[1])]]
        results += [a.astype(x) for x in ("bool", *INTEGERS, *FLOATS)]
        results += [lax.max(a, b[0]), lax.clamp(s, a, b), lax.select_n(a > b, a, s)]
        if dtype in INTEGERS:
            results += [~a, lax.population_count(a), lax.clz(a), a**3, a << 3]
        if dtype in FLOATS:
            results += [f(a) for f in (lax.floor, lax.ceil, lax.round, jnp.rint, lax.is_finite)]
            results += [jnp.sqrt(a), lax.nextafter(a + 20, b), a.view(f"i{a.itemsize}"), a**2]
        return results + ([] if dtype == "bool" else [-a, abs(a), lax.sign(a)])

    shared, a, b = (numbers(rng, dtype, (40,), odd=0.5) for _ in range(3))
    check(function, a, b, shared=[shared[0]])


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions(rng, dtype):
    def function(x, y):
        of_one = [getattr(lax, name)(z) for name in FUNCTIONS.split() for z in (x, x / 10)]
        return *of_one, lax.atan2(x, y), lax.pow(x, y), x**-3, x**0, lax.exp2(y / 4)

    x, y = (numbers(rng, dtype, (50,), odd=0.2) for _ in range(2))
    check(function, x, y, roundings=32, signs_of_zeros=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_many_numbers_divided_by_one(rng, dtype):
    x, y = numbers(rng, dtype, (3, 9)), numbers(rng, dtype, (3, 1), odd=0.3)
    check(lambda x, y: (x / y, x / y[0, 0]), x, y, roundings=2)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_log_of_gamma(rng, dtype):
    check(lax.lgamma, abs(numbers(rng, dtype, (50,), odd=0.2)), roundings=32, scale=1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("function", "reference"),
    [(lax.erf_inv, erfinv), (lax.atanh, np.arctanh), (lax.log1p, np.log1p)],
)
def test_functions_near_one(rng, dtype, function, reference):
    """Beside SciPy's and NumPy's, since XLA's lose digits in float64."""
    x = np.tanh(numbers(rng, dtype, (200,), odd=0.1) * 0.2)
    x[0, :6] = 2, 1 - 2**-20, 1e-9, np.inf, -2, 1e30
    (ours,) = native(function, [], [x])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(ours, reference(x.astype(float)), 32 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_signs_of_zeros(rng, dtype):
    def function(x):
        clipped = jnp.maximum(x, 0), jax.nn.relu(x), jnp.clip(x, 0, 1)
        return *clipped, lax.erf_inv(x), jnp.tanh(x), jnp.expm1(x)

    check(function, np.array([0.0, -0.0], dtype), signs_of_zeros=True)


@pytest.mark.parametrize("large", [0, 3])
def test_small_eigenvalues_beside_a_large_one(rng, large):
    z = numbers(rng, "float32", (30, 4))
    z[..., large] *= 1e4
    gram = z.mT @ z
    (ours,) = native(jnp.linalg.eigvalsh, [], [gram])
    exact = 1 / np.linalg.eigvalsh(np.linalg.inv(gram.astype(float)))[:, ::-1]
    np.testing.assert_allclose(ours, exact, rtol=1e-5)


def test_unusual_arrays_and_operations(rng):
    def function(x, key, i):
        keys, words = jax.random.split(key, 3), x.astype("uint32")
        for _ in range(70):
            x = x[:, None].sum(1)
        return [
            lax.broadcast_in_dim(x, (1, 3, 3), (2, 1)),
            *(jnp.take(keys, i), jnp.take(words, i, fill_value=-1)),
            *(
                jax.random.normal(key, (0, 3)),
                x[:0].reshape(0, 2, 3) + 1,
                x[:0].reshape(40, 0).sum(0),
            ),
            lax.optimization_barrier((x + 1, x * 5))[0],
            jax.checkpoint(lambda x: jax.device_put(x) * 2)(x),
        ]

    keys = jax.random.split(jax.random.key(0), RUNS)
    check(function, abs(numbers(rng, "float32", (3, 3))), keys, numbers(rng, "int32"))


def test_a_dtype_that_only_passes_through_is_refused(rng):
    with pytest.raises(Unsupported, match="no rule for float16"):
        native(lambda x: x, [], [numbers(rng, "float32", (9,)).astype("float16")])


def test_numbers_too_small_to_be_normal_are_zero(rng):
    check(lambda x: (x * x, x * x > 0), np.full(RUNS, 1e-20, np.float32))
    assert np.float32(1e-20) ** 2 > 0  # The caller's own arithmetic is as it was.


@pytest.mark.parametrize("case", range(8))
def test_moving_elements(rng, case):
    shape, dtype = some_shape(rng), rng.choice(["bool", "int8", "float32", "float64"])
    axis, order = int(rng.integers(len(shape))), rng.permutation(len(shape)).tolist()
    cuts = tuple(slice(rng.integers(n), None, rng.integers(1, 3)) for n in shape)
    widths = [(*rng.integers(-1, 3, 2).tolist(), int(rng.integers(3))) for _ in shape]
    widths = [(max(a, 0), b, c) for a, b, c in widths] if 1 in shape else widths

    def function(s, x):
        return [
            x.transpose(order).reshape(shape),
            lax.rev(x, [axis])[cuts],
            jnp.concatenate([x, s, x[..., ::-1]], axis),
            lax.pad(x, s.ravel()[0], widths),
            jnp.stack([x, s], axis),
            jnp.tile(x, 2),
            jnp.broadcast_to(jnp.expand_dims(x, axis), (2, *shape[:axis], 3, *shape[axis:])),
            lax.broadcasted_iota("float32", shape, axis),
            *jnp.split(x, [1], axis),
            *jnp.unstack(x, axis=axis),
            jnp.roll(x, 2),
            x[:0],
        ]

    check(function, numbers(rng, dtype, shape), shared=[numbers(rng, dtype, shape)[0]])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", *FLOATS])
@pytest.mark.parametrize("longest", [4, 40])
def test_reductions(rng, dtype, longest):
    shape = (*some_shape(rng, rng.integers(1, 3), longest), 3)
    axis, order = int(rng.integers(len(shape))), bool(rng.integers(2))
    axes = tuple(np.flatnonzero(rng.random(len(shape)) < 0.6).tolist())

    def exact(x):
        results = [f(x, axes) for f in (jnp.max, jnp.min, jnp.any, jnp.all)]
        results += [f(x, axis) for f in (jnp.argmax, jnp.argmin)] + [x.argmax(), x[:0].sum(0)]
        results += [] if dtype in FLOATS else [lax.reduce_xor(x, [axis]), x.sum(axes), x.prod(axes)]
        running = () if dtype == "bool" else (lax.cummax, lax.cummin)
        return results + [f(x, axis, order) for f in running]

    def rounded(x):
        running = lax.cumsum, lax.cumprod, lax.cumlogsumexp
        return x.sum(axes), x.prod(-1), *(f(x, axis, order) for f in running)

    check(exact, numbers(rng, dtype, shape, odd=0.1))
    if dtype in FLOATS:
        check(rounded, abs(numbers(rng, dtype, shape)) / 3 + 0.5, roundings=32)


@pytest.mark.parametrize("case", range(6))
def test_products(rng, case):
    sizes = dict(zip("abcdef", some_shape(rng, 6, 4 if case % 2 else 7), strict=True))
    left, right = ("".join(rng.permutation(list(sizes))[: rng.integers(1, 5)]) for _ in range(2))
    kept = "".join(x for x in sizes if (x in left) != (x in right) or x == left[0])
    dtype = ["float32", "float64", "int32"][case % 3]
    a, b = (numbers(rng, dtype, [sizes[x] for x in own]) for own in (left, right))

    def function(s, a, b):
        return [jnp.einsum(f"{left},{right}->{kept}", x, b) for x in (a, s)]

    check(function, a, b, shared=[a[0]], roundings=4, scale=100)


@pytest.mark.parametrize("index", ["int8", "int32", "uint32", "int64"])
@pytest.mark.parametrize("mode", ["clip", "fill"])
def test_indices_in_and_out_of_bounds(rng, index, mode):
    shape, dtype = some_shape(rng, 3), rng.choice(["int32", "float32", "float64"])
    window = [int(rng.integers(1, n + 1)) for n in shape]

    def function(table, x, i, new):
        results = []
        for source in table, x, x + 1:
            results += [source.at[own].get(mode=mode) for own in (i, (i[0], ..., i), (..., i[1]))]
            results += [lax.dynamic_slice(source, list(i), window)]
            results += [lax.dynamic_update_slice(source, new[*map(slice, window)], list(i))]
            results += [source.at[i[0]].set(new[0], mode=mode), (source > 0).at[i].get(mode=mode)]
        places = jnp.broadcast_to(i[:, None], (shape[0], 3, shape[2]))
        results += [jnp.take_along_axis(x, places, 1, mode=mode)]
        for name in "add", "subtract", "multiply", "min", "max":
            results += [getattr(x.at[i, :, i[::-1]], name)(new[0, :, 0], mode=mode)]
        return results

    x, new = (numbers(rng, "int32", shape).astype(dtype) for _ in range(2))
    # JAX itself wraps an index of 64 bits round, on some paths.
    places = numbers(rng, "int32" if index == "int64" else index, (3,), odd=0.3).astype(index)
    check(function, x, places, new, shared=[x[0]])


def test_no_index_reads_a_neighbour(rng):
    x = np.arange(RUNS)[:, None] + np.zeros(7)
    places = numbers(rng, "int64", (30,), odd=0.7)
    (read,) = native(lambda x, i: x.at[i].get(mode="promise_in_bounds"), [], [x, places])
    assert (read == x[:, :1]).all()


@pytest.mark.parametrize("dtype", ["bool", "int32", "uint8", *FLOATS])
def test_sorting(rng, dtype):
    shape = some_shape(rng, 2, 23)
    axis, most = int(rng.integers(2)), int(rng.integers(1, shape[1] + 1))

    def function(x, y):
        found = jnp.searchsorted(jnp.sort(x[0]), y[0])
        top = () if dtype == "bool" else lax.top_k(jnp.where(x != x, 1, x), most)
        return jnp.argsort(x, axis), *lax.sort((x, y), axis, num_keys=2), found, *top

    check(function, *(numbers(rng, dtype, shape, odd=0.3) for _ in range(2)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("dim", [1, 2, 5, 9])
def test_linear_algebra(rng, dtype, dim):
    def function(x, b):
        positive = x @ x.T + 30 * jnp.eye(dim, dtype=dtype)
        values, vectors = jnp.linalg.eigh(x + x.T)
        factor = jnp.linalg.cholesky(positive)
        solved = [
            lax.linalg.triangular_solve(
                positive, b if left else b.T, left_side=left, lower=lower, **{option: True}
            )
            for left, lower, option in [
                (True, True, "conjugate_a"),
                (True, False, "transpose_a"),
                (False, True, "transpose_a"),
                (False, False, "conjugate_a"),
            ]
        ]
        return [
            *(values, vectors * values @ vectors.T, vectors.T @ vectors),
            *(factor, jnp.linalg.cholesky(-positive), *solved, *lax.linalg.lu(x)),
            lax.linalg.triangular_solve(x / 9, b, left_side=True, lower=True, unit_diagonal=True),
            *(
                jnp.linalg.solve(positive, b),
                jnp.linalg.inv(positive),
                *jnp.linalg.slogdet(positive),
            ),
            *jnp.linalg.eigvalsh(jnp.stack([0 * x, positive / 30])),
        ]

    check(
        function,
        numbers(rng, dtype, (dim, dim)),
        numbers(rng, dtype, (dim, 3)),
        roundings=64,
        scale=10,
    )


def test_our_draws_are_the_same_to_the_last_bit(rng):
    def function(key):
        keys = ol.random.split(key, 3)
        return keys, ol.random.uniform(keys[0], (9,)), ol.random.normal(keys[1], (1000, 3))

    roundings = 0 if jax.__version_info__ < (0, 11) else 4  # XLA's own logarithm has changed.
    check(function, jax.random.split(jax.random.key(1), RUNS), roundings=roundings)


def test_jax_random(rng):
    def function(key, seed):
        a, b, c = jax.random.split(jax.random.fold_in(key, seed), 3)
        return [
            *(a, jax.random.key(seed), jax.random.bits(b, (2, 3)), jax.random.uniform(c, (5,))),
            *(jax.random.normal(a, (50,), dtype) for dtype in FLOATS),
            *(jax.random.randint(a, (4,), 0, 7), jax.random.permutation(b, 9)),
            *(jax.random.categorical(c, jnp.arange(4.0)), jax.random.bernoulli(b, 0.3, (6,))),
        ]

    check(function, jax.random.split(jax.random.key(2), RUNS), numbers(rng, "uint32"), roundings=32)


@pytest.mark.parametrize("dtype", FLOATS)
def test_gamma_draws_are_those_of_jax(rng, dtype):
    def function(key, alphas):
        draws = [f(key, alphas, (20, 4), dtype) for f in (jax.random.gamma, jax.random.loggamma)]
        return *draws, jax.random.beta(key, alphas[0], 2, dtype=dtype)

    alphas = abs(numbers(rng, dtype, (4,))) + 0.2
    alphas[0] = 0, 1, np.inf, np.nan
    check(function, jax.random.split(jax.random.key(3), RUNS), alphas, roundings=128, scale=1)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: jnp.linalg.svd(x)[1], "svd has no rule"),
        (lambda x: x.astype("float16").sum(), "no rule for float16"),
        (lambda x: lax.dot(*[x.astype("int32")] * 2, preferred_element_type=x.dtype), "narrower"),
        (lambda x: x.at[0].apply(jnp.sin), "applying a function"),
        (lambda x: jax.debug.print("{}", x) or x, "side effect"),
        (lambda x: lax.reshape(x, (9,), (1, 0)), "its parameter dimensions"),
    ],
)
def test_what_has_no_rule_is_refused_with_its_line(rng, function, cause):
    program = jax.make_jaxpr(function)(np.eye(3, dtype="float32"))
    with pytest.raises(Unsupported) as raised:
        list(operations(program))
    assert re.search(rf"{cause}.* at .*test_rules.py:\d+", raised.value.within(program))
