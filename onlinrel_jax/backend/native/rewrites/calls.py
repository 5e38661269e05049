"""Operations that hold other programs."""

from typing import Any

import jax
from jax import lax
from jax.extend.core import jaxpr_as_fun
from jaxtyping import Array

from onlinrel_jax.backend.native.registry import rewrite


@rewrite("while")
def _while_any(
    *operands: Array, cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int, body_nconsts: int
) -> Any:
    """`vmap` makes a test with axes. Each member of the carry then stops for itself."""
    if not (rank := cond_jaxpr.out_avals[0].ndim):
        return NotImplemented
    of_test, rest = operands[:cond_nconsts], operands[cond_nconsts:]

    def unfinished(carry: list[Array]) -> Array:
        return jaxpr_as_fun(cond_jaxpr)(*of_test, *carry)[0]

    def turn(carry: list[Array]) -> list[Array]:
        flags, after = unfinished(carry), jaxpr_as_fun(body_jaxpr)(*rest[:body_nconsts], *carry)
        return [
            lax.select(lax.broadcast_in_dim(flags, old.shape, range(rank)), new, old)
            for new, old in zip(after, carry, strict=True)
        ]

    return lax.while_loop(lambda carry: unfinished(carry).any(), turn, list(rest[body_nconsts:]))


@rewrite("cond")
def _branch_for_a_cpu(
    _: Array, *operands: Array, branches: Any, branches_platforms: Any = None
) -> Any:
    for branch, platforms in zip(branches, branches_platforms or (), strict=False):
        if platforms is None or "cpu" in platforms:
            return jaxpr_as_fun(branch)(*operands)
    return NotImplemented


@rewrite("call_hi_primitive")
def _expand(*operands: Array, _prim: Any) -> Any:
    return jax.tree.leaves(_prim.expand(*jax.tree.unflatten(_prim.in_tree, operands)))


@rewrite("remat2")
def _call(*operands: Array, jaxpr: Any, prevent_cse: Any, differentiated: Any, policy: Any) -> Any:
    return jax.core.eval_jaxpr(jaxpr, (), *operands)


@rewrite("custom_linear_solve")
def _solve(*operands: Array, const_lengths: Any, jaxprs: Any) -> Any:
    first = const_lengths.matvec + const_lengths.vecmat
    own = operands[first : first + const_lengths.solve]
    return jaxpr_as_fun(jaxprs.solve)(*own, *operands[sum(const_lengths) :])
