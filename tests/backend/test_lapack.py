import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from onlinrel_jax.backend import lapack
from onlinrel_jax.jaxprs.rewriting import rewritten

pytestmark = pytest.mark.skipif(not lapack.CAN_DEADLOCK, reason="this JAX needs no workaround")


@pytest.mark.parametrize(
    "operation",
    [
        jnp.linalg.cholesky,
        jnp.linalg.eigh,
        jnp.linalg.inv,
        jnp.linalg.pinv,
        jnp.linalg.qr,
        jnp.linalg.slogdet,
        lambda a: lax.cond(a[0, 0] > 5, jnp.linalg.inv, jnp.linalg.cholesky, a),
        lambda a: lax.fori_loop(0, 2, lambda _, x: jnp.linalg.solve(a, x), a[0]),
    ],
)
def test_no_call_is_batched_and_the_numbers_stay(operation):
    roots = np.random.default_rng(0).normal(size=(7, 3, 4, 4)).astype(np.float32)
    matrices = roots @ roots.mT + np.eye(4, dtype=np.float32)
    batched = jax.jit(jax.vmap(jax.vmap(operation)))
    looped = jax.jit(rewritten(batched, lapack.one_matrix_at_a_time))

    def batched_calls(function):
        return re.findall(r"@lapack.*tensor<7x3x", function.lower(matrices).as_text())

    assert batched_calls(batched)
    assert not batched_calls(looped)
    for got, expected in zip(
        *(jax.tree.leaves(f(matrices)) for f in (looped, batched)), strict=True
    ):
        np.testing.assert_allclose(got, expected, atol=1e-5)
