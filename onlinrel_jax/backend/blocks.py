"""The loop over rounds for a GPU, where a kernel's launch and a wait for the host cost the most.

The host waits at each turn of a loop whose length it does not know, so rounds are played in blocks
of a fixed length. What depends on no policy's state, such as the draws, is computed for a whole
block at once, by a few large kernels.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, PyTree

from onlinrel_jax.backend.lanes import has_references
from onlinrel_jax.backend.loops import Body, Step, as_it_is, costly, looped
from onlinrel_jax.core.batching import where
from onlinrel_jax.core.state import is_key
from onlinrel_jax.jaxprs.graph import Node, Values, evaluate

LONGEST_BLOCK = 32
_LONG_STEP = 600  # Operations.


def block_length(rounds: np.ndarray) -> int:
    """A block ends at each recorded round, and what is left of it is wasted. So it fits them."""
    gap = int(np.quantile(np.diff(rounds, prepend=0), 0.9, method="higher"))
    return -(-gap // -(-gap // LONGEST_BLOCK)) if gap < 8 * LONGEST_BLOCK else LONGEST_BLOCK


def block_body(step: Callable[[Array, PyTree], Any], carry: PyTree, length: int) -> Body:
    """It plays at most `length` rounds."""
    program = jax.make_jaxpr(step)(np.int32(0), carry)
    if has_references(program) or program.effects:  # These must not run in a wasted round.
        return Body(looped(step), as_it_is)
    prepared = Step.of(program)
    graph, apply, relayout, known = prepared
    of_round, *of_carry = graph.inputs

    stateless = set(costly(graph.independent_of(of_carry))).difference(known)
    rest = graph.needed_for(graph.outputs, {*known, *stateless})
    wanted = sorted(stateless & {*graph.outputs, *(x for node in rest for x in node.inputs)})

    # Between written-out rounds no state is copied. A long step would take too long to compile.
    unroll = next(n for n in (5, 4, 3, 2, 1) if length % n == 0) if len(rest) < _LONG_STEP else 1

    def draw(round: Array) -> dict[int, Array]:
        values = evaluate(graph.needed_for(wanted, known), known | {of_round: round}, apply)
        return {x: values[x] for x in wanted}

    def play_block(played: Array, last: Array, carry: PyTree) -> Any:
        def play(turn: Array, carry: PyTree) -> Any:
            drawn = {k: lax.dynamic_index_in_dim(x, turn, keepdims=False) for k, x in draws.items()}
            new = prepared(played + 1 + turn, carry, drawn, _with_one_branch)
            return where(turn < last - played, new, carry)

        draws = jax.vmap(draw)(played + 1 + jnp.arange(length, dtype=jnp.int32))
        return lax.fori_loop(
            0,
            length,
            lambda turn, x: play(jnp.int32(turn), x),
            jax.tree.map(_row_major, carry),
            unroll=unroll,
        )

    return Body(play_block, relayout)


def _row_major(x: Array) -> Array:
    """Left to choose, XLA may undo the layout of lanes.py, and then transpose in every round."""
    if x.ndim < 2 or is_key(x):
        return x
    return with_layout_constraint(x, Layout(tuple(range(x.ndim))))


def _with_one_branch(nodes: list[Node], values: Values, apply: Callable[..., Any]) -> Values:
    """`evaluate`, with one test for whether any of the independent branches is taken."""
    before, branches, after, waiting = [], [], [], set[int]()
    for node in nodes:
        if waiting.intersection(node.inputs):
            after.append(node)
        elif node.name == "cond":
            branches.append(node)
        else:
            before.append(node)
            continue
        waiting.update(node.outputs)
    if len(branches) < 2:
        return evaluate(nodes, values, apply)
    values = evaluate(before, values, apply)

    def taken(indices: Values) -> Values:
        own = evaluate(branches, values | indices, apply)
        return {x: own[x] for node in branches for x in node.outputs}

    firsts = {node.inputs[0]: np.int32(0) for node in branches}
    some = jnp.any(jnp.array([values[x] != 0 for x in firsts]))
    return evaluate(after, values | lax.cond(some, lambda: taken({}), lambda: taken(firsts)), apply)
