"""Changing the layout must never change a number. All axes differ in size, to expose mix-ups."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from jax.extend.core import jaxpr_as_fun

import onlinrel_jax as ol
from onlinrel_jax.backend import lanes
from onlinrel_jax.backend.loops import loop_body
from onlinrel_jax.core.precision import precision
from onlinrel_jax.policies.catalog import POLICIES as BUILT_IN
from tests.helpers import loop_of

TABLE = np.arange(24.0, dtype=np.float32).reshape(2, 4, 3)
SHARED = jnp.int32(2)

# x is [4, 3], v is [3], and i is the run's own index below 4.
FUNCTIONS = {
    "broadcasts": lambda x, v, i: x * v + x[:, :1] - i + TABLE,
    "products": lambda x, v, i: (x @ v, x.T @ x, v @ v, jnp.outer(v, x[:, 0]), TABLE @ v),
    "einsums": lambda x, v, i: (
        jnp.einsum("akd,kd->ak", TABLE, x),
        jnp.einsum("kd,akd->a", x, TABLE * v),
        jnp.einsum("kd,ake->eda", x, TABLE[..., :2] + i),
    ),
    "integer product": lambda x, v, i: ((x > 0) @ (v > 0), (x > 0).astype(int) @ jnp.arange(3)),
    "reductions": lambda x, v, i: (x.sum(0), x.max(1), (x * TABLE).min((0, 2)), x.prod(1)),
    "logic": lambda x, v, i: ((x > 0).any(0), (x > -1).all(1), x.argmax(0), x.argmin(1)),
    "slices": lambda x, v, i: (x[1:4:2, :2], x[::-1], x[None].squeeze(0), x.reshape(2, 6)),
    "joins": lambda x, v, i: (jnp.concatenate([x, x[:, :2]], 1), jnp.stack([x, -x], 1), *x),
    "own index": lambda x, v, i: (
        x[i],
        x.at[i].set(v),
        x.at[i, 1].add(1),
        jnp.asarray(TABLE)[1, i],
    ),
    "shared index": lambda x, v, i: (
        lax.dynamic_slice(x, (SHARED, 1), (2, 2)),
        lax.dynamic_update_slice(x, v[None, :2], (SHARED, 1)),
        lax.dynamic_update_slice(x, v[None, :2], (SHARED + 7, 5)),
        lax.dynamic_update_slice(jnp.asarray(TABLE), jnp.ones((1, 2, 1)), (1, SHARED, 0)),
        x.at[SHARED].set(v),
    ),
    "linear algebra": lambda x, v, i: jnp.linalg.solve(x.T @ x + jnp.eye(3), v),
    "order": lambda x, v, i: (jnp.sort(x, 0), jnp.cumsum(x, 1), jnp.pad(x, ((1, 0), (0, 2)))),
    "bit casts": lambda x, v, i: (x.view(jnp.int32), lax.bitcast_convert_type(x, jnp.uint8)),
    "derivatives": lambda x, v, i: jax.grad(lambda v: jax.nn.softplus(jax.nn.relu(x @ v)).sum())(v),
    "counted loops": lambda x, v, i: (
        lax.fori_loop(0, 3, lambda turn, y: y * v + turn + i, x),
        lax.scan(lambda y, row: (y + row, y.sum()), v, x),
    ),
    "branches": lambda x, v, i: (
        lax.cond(ol.any_run(i > 2), lambda: x * v, lambda: x),
        lax.switch(SHARED - 1, [lambda: x, lambda: x + v, lambda: -x]),
        lax.cond(i > 1, lambda: x * v, lambda: x),
    ),
    "loops": lambda x, v, i: (
        lax.fori_loop(0, SHARED, lambda _, y: y * v + 1, x),
        lax.fori_loop(0, i, lambda _, y: y * v + 1, x),
        lax.scan(lambda total, row: (total + row, total * v), v, x),
    ),
    "keys": lambda x, v, i: (
        jax.random.normal(jax.random.fold_in(jax.random.key(0), i), (4, 3)),
        ol.random.normal(ol.random.split(ol.random.fold_in(jax.random.key(0), i))[1], (4, 3)),
    ),
}


def in_the_loop(function, *arguments):
    """As one round of a simulation would compute it."""

    def play(*arguments):
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arguments))
        carry = arguments, blank
        body = loop_body(lambda round, x: (x[0], function(*x[0])), carry)
        return body.relayout(body.play(np.int32(0), np.int32(1), body.relayout(carry)))[1]

    return jax.jit(play)(*arguments)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.slow
def test_the_loop_equals_plain_evaluation(name):
    generator = np.random.default_rng(0)
    arguments = (
        generator.normal(size=(6, 4, 3)).astype(np.float32),
        generator.normal(size=(6, 5, 3)).astype(np.float32),
        generator.integers(4, size=6, dtype=np.int32),
    )
    batched = jax.vmap(jax.vmap(FUNCTIONS[name], (None, 0, None)))
    actual = in_the_loop(batched, *arguments)
    expected = jax.jit(batched)(*arguments)
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, strict=True)


def _index(draw, size):
    """One that is fixed or shared by all runs, and may lie outside the axis."""
    index = draw(st.integers(-size - 1, size + 1))
    return draw(st.sampled_from([index, SHARED + index - 2]))


def _update(draw, x, i):
    where = draw(st.sampled_from([slice(0, 2), slice(1, None, 2), _index(draw, len(x)), i]))
    mode = draw(st.sampled_from(["clip", "drop", "fill", None]))
    how = draw(st.sampled_from(["set", "add", "multiply", "min", "max", "apply"]))
    return getattr(x.at[where], how)(jnp.sin if how == "apply" else x[0] + 1, mode=mode)


def _product(draw, x, i):
    axes = draw(st.permutations(range(x.ndim)))
    summed = draw(st.integers(0, x.ndim))
    batch = axes[summed : draw(st.integers(max(summed, x.ndim - 1), x.ndim))]
    dtype = draw(st.sampled_from([jnp.float32, jnp.int8, jnp.int32, jnp.float16]))
    result = draw(st.sampled_from([None, jnp.int32 if "int" in dtype.__name__ else jnp.float32]))
    left, right = (jnp.round(3 * jnp.tanh(y)).astype(dtype) for y in (x, x + i))
    numbers = ((axes[:summed],) * 2, (batch,) * 2)
    return lax.dot_general(left, right, numbers, preferred_element_type=result)


def _window(draw, x, i):
    sizes = [draw(st.integers(1, size)) for size in x.shape]
    starts = [draw(st.sampled_from([i, jnp.int32(_index(draw, size))])) for size in x.shape]
    part = lax.dynamic_slice(x, starts, sizes)
    return lax.dynamic_update_slice(x, -part, starts[::-1]) if draw(st.booleans()) else part


def _on_an_axis(draw, x, i):
    operations = [
        *(jnp.sum, jnp.prod, jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.any, jnp.all, jnp.sort),
        *(jnp.cumsum, jnp.flip, jnp.expand_dims, jnp.std, jax.nn.softmax, jax.nn.logsumexp),
        lambda x, axis: jnp.concatenate([x, 2 * x], axis),
        lambda x, axis: jnp.stack([x, 2 * x], axis),
        lambda x, axis: jnp.unstack(x, axis=axis)[-1],
        lambda x, axis: jnp.roll(x, i, axis),
        lambda x, axis: jnp.take(x, i, axis, mode="wrap"),
        lambda x, axis: lax.slice_in_dim(x, 0, None, 2, axis),
    ]
    return draw(st.sampled_from(operations))(x, draw(st.integers(0, x.ndim - 1)))


def _on_elements(draw, x, i):
    operations = [
        *(jnp.abs, jnp.cos, jnp.floor, jnp.rint, jnp.sign, jax.nn.relu, jax.nn.sigmoid, lax.round),
        lambda x: x**3 - x[..., :1] * i,
        lambda x: lax.clamp(-0.5, x, 0.5),
        lambda x: jnp.where(x > x[0], x, i),
        lambda x: lax.bitcast_convert_type(jnp.floor(x), jnp.uint8) >> 3,
        lambda x: jnp.transpose(x, draw(st.permutations(range(x.ndim)))),
        lambda x: x.reshape(x.shape[::-1], order=draw(st.sampled_from("CF"))),
        lambda x: jnp.pad(x, 1, draw(st.sampled_from(["constant", "edge"]))),
    ]
    return draw(st.sampled_from(operations))(x)


def _control(draw, x, i):
    def through_reference(x):
        reference = jax.new_ref(x)
        reference[0] = reference[-1] + 1
        return reference[...]

    operations = [
        lambda x: lax.cond(ol.any_run(i > 2), jnp.cos, lambda y: y + y[0], x),
        lambda x: lax.switch(i, [jnp.sin, jnp.negative], x),
        lambda x: lax.fori_loop(0, SHARED, lambda n, y: y.at[n].add(y[0], mode="clip"), x),
        lambda x: lax.while_loop(lambda y: y.max() < 3, lambda y: y + 1, jnp.tanh(x)),
        lambda x: lax.scan(lambda total, row: (total + row, total), x[0], x)[1],
        jax.grad(lambda y: (jnp.sin(y) * y[0]).sum()),
        jax.checkpoint(jnp.sin),
        jax.jit(through_reference),
    ]
    return draw(st.sampled_from(operations))(x)


@settings(max_examples=60)
@given(st.data())
@pytest.mark.slow
def test_a_random_program_equals_plain_vmap(data):
    """The program is drawn as it is traced, so that each step suits the shape that it is given."""
    steps = [_update, _product, _window, _on_an_axis, _on_elements, _control]

    def program(x, i):
        results = []
        for _ in range(10):
            results.append(data.draw(st.sampled_from(steps))(data.draw, x, i))
            # Eighths, so that the order of a sum cannot change a later floor or argmax.
            new = jnp.round(8 * jnp.clip(results[-1].astype(float), -2, 2) + 0.01) / 8
            x = new if 0 < new.ndim < 5 else x
        return results

    generator = np.random.default_rng(0)
    shape = data.draw(st.sampled_from([(3,), (4, 3), (2, 4, 3)]))
    x = generator.integers(-16, 16, (6, *shape)).astype(np.float32) / 8
    arguments = x, generator.integers(4, size=6, dtype=np.int32)
    plain = jaxpr_as_fun(jax.make_jaxpr(jax.vmap(program))(*arguments))
    actual = in_the_loop(plain, *arguments)
    for got, wanted in zip(actual, jax.jit(plain)(*arguments), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, strict=True)


def test_an_update_by_a_function_is_not_taken_for_a_plain_one():
    batched = jax.vmap(lambda x: x.at[0:2].apply(jnp.exp, mode="clip"))
    np.testing.assert_array_equal(in_the_loop(batched, jnp.zeros((2, 3))), [[1, 1, 0]] * 2)


# These two multiply large matrices, which keep XLA's own layout and routines.
@pytest.mark.parametrize(
    "kind", [x for x in BUILT_IN.values() if x not in (ol.KernelUCB, ol.NeuralLinear)]
)
@pytest.mark.slow
def test_the_fast_rules_fire_for_built_in_policies(kind, monkeypatch):
    slow = set()
    between = lanes._between_transposes

    def spy(equation, *operands):
        slow.add(equation.primitive.name)
        return between(equation, *operands)

    monkeypatch.setattr(lanes, "_between_transposes", spy)
    needs = kind().problem_needs()
    environment = ol.LinearBandit(
        fixed_arms=ol.Need.FIXED_ARMS in needs, noise="bernoulli", link="logistic"
    )
    if needs & environment.unmet_needs():
        environment = ol.LinearBandit(fixed_arms=True)
    with precision("float32"):
        advance, arguments = loop_of(kind(), environment)
        jax.eval_shape(advance, *arguments)
    assert "iota" in slow  # It has no operands to transpose, and shows that the spy was called.
    # Once a phase, and once a tile. The quantile takes one or the other, by the version of JAX.
    seldom = {ol.ODLinBAI: {"sort"}, ol.PhasedElimination: {"sort"}}
    seldom[ol.BayesUCB] = {"scan", "polynomial"}
    always = {"iota", "reshape", "random_wrap", "random_unwrap", "gather", "eigh"}
    assert slow <= always | seldom.get(kind, set())
