import jax
import jax.numpy as jnp
import numpy as np

import onlinrel_jax as ol


def test_any_run_reduces_over_every_enclosing_batch():
    flags = jnp.zeros((2, 3), bool)
    reduce = jax.vmap(jax.vmap(ol.any_run))
    assert not reduce(flags).any()
    assert reduce(flags.at[1, 2].set(True)).all()
    assert ol.any_run(jnp.bool(True))


def test_a_cond_on_any_run_stays_a_branch():
    def guarded(x):
        return jax.lax.cond(ol.any_run(x > 0), jnp.exp, jnp.sin, x)

    jaxpr = jax.make_jaxpr(jax.vmap(jax.vmap(guarded)))(np.ones((2, 3)))
    assert "cond" in [equation.primitive.name for equation in jaxpr.eqns]
