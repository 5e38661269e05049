"""Changing the layout must never change a number. All axes differ in size, to expose mix-ups."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import onlinrel_jax as ol
from onlinrel_jax.engine.lanes import on_transposes, transpose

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


@pytest.mark.parametrize("name", FUNCTIONS)
def test_on_transposes_equals_plain_evaluation(name):
    generator = np.random.default_rng(0)
    arguments = (
        generator.normal(size=(6, 4, 3)).astype(np.float32),
        generator.normal(size=(6, 5, 3)).astype(np.float32),
        generator.integers(4, size=6, dtype=np.int32),
    )
    batched = jax.vmap(jax.vmap(FUNCTIONS[name], (None, 0, None)))
    actual = jax.jit(lambda *xs: transpose(on_transposes(batched, *transpose(xs))))(*arguments)
    expected = jax.jit(batched)(*arguments)
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, strict=True)
