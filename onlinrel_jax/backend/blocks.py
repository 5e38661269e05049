"""XLA's loop over rounds for a GPU, where a kernel's launch and a wait for the host cost the most.

The host waits at each turn of a loop whose length it does not know, so rounds are played in blocks
of a fixed length. What depends on no policy's state, such as the draws, is computed for a whole
block at once, by a few large kernels.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr
from jaxtyping import Array, PyTree

from onlinrel_jax.backend.short_sums import written_out
from onlinrel_jax.core.batching import ONCE, where
from onlinrel_jax.jaxprs.graph import Graph, Node, Values, equations, evaluate

Step = Callable[[Array, PyTree], Any]  # Of a round and a carry.
LONGEST_BLOCK = 32
_LONG_STEP = 600  # Operations.
_COSTLY = "dot_general", "argmax", "argmin", "gather", "sort", "while", "scan", "reduce_"

_evaluate = partial(evaluate, apply=written_out)


def block_length(rounds: np.ndarray) -> int:
    """A block ends at each recorded round, and what is left of it is wasted. So it fits them."""
    gap = int(np.quantile(np.diff(rounds, prepend=0), 0.9, method="higher"))
    return -(-gap // -(-gap // LONGEST_BLOCK)) if gap < 8 * LONGEST_BLOCK else LONGEST_BLOCK


def one_by_one(step: Step, played: Array, last: Array, carry: PyTree) -> Any:
    return lax.fori_loop(played + 1, last + 1, step, carry)


def in_a_block(step: Step, carry: PyTree, length: int) -> Callable[[Array, Array, PyTree], Any]:
    """`one_by_one`, for at most `length` rounds."""
    program = jax.make_jaxpr(step)(np.int32(0), carry)
    if _has_references(program) or program.effects:  # These must not run in a wasted round.
        return partial(one_by_one, step)
    graph = Graph(program)
    of_round, *of_carry = graph.inputs

    steady = graph.independent_of(graph.inputs)
    ahead = _evaluate(steady, graph.constants)
    known = {x: ahead[x] for x in (*graph.constants, *_costly(steady))}
    stateless = set(_costly(graph.independent_of(of_carry))).difference(known)
    rest = graph.needed_for(graph.outputs, {*known, *stateless})
    wanted = sorted(stateless & {*graph.outputs, *(x for node in rest for x in node.inputs)})

    # Between written-out rounds no state is copied. A long step would take too long to compile.
    unroll = next(n for n in (5, 4, 3, 2, 1) if length % n == 0) if len(rest) < _LONG_STEP else 1

    def draw(round: Array) -> Values:
        values = _evaluate(graph.needed_for(wanted, known), known | {of_round: round})
        return {x: values[x] for x in wanted}

    def play_block(played: Array, last: Array, carry: PyTree) -> Any:
        def play(turn: Any, carry: PyTree) -> Any:
            turn, (leaves, structure) = jnp.int32(turn), jax.tree.flatten(carry)
            row = partial(lax.dynamic_index_in_dim, index=turn, keepdims=False)
            drawn, is_played = jax.tree.map(row, draws)
            given = dict(zip(graph.inputs, [played + 1 + turn, *leaves], strict=True))
            values = _with_one_branch(rest, known | drawn | given)
            new = jax.tree.unflatten(structure, [values[x] for x in graph.outputs])
            return where(is_played, new, carry)

        turns = jnp.arange(length, dtype=jnp.int32)
        draws = jax.vmap(draw)(played + 1 + turns), turns < last - played
        return lax.fori_loop(0, length, play, carry, unroll=unroll)

    return play_block


def _has_references(program: ClosedJaxpr) -> bool:
    variables = (x for own in equations(program.jaxpr) for x in (*own.invars, *own.outvars))
    return any(isinstance(x.aval, jax.ref.AbstractRef) for x in variables)


def _costly(nodes: list[Node]) -> list[int]:
    """Their results that are worth keeping. The rest, mostly broadcasts, is cheaper to redo."""
    return [
        variable
        for node in nodes
        if node.name.startswith(_COSTLY) or node.equation.params.get("name") == ONCE
        for variable in node.outputs
    ]


def _with_one_branch(nodes: list[Node], values: Values) -> Values:
    """Evaluates them, with one test for whether any of the independent branches is taken."""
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
        return _evaluate(nodes, values)
    values = _evaluate(before, values)

    def taken(indices: Values) -> Values:
        own = _evaluate(branches, values | indices)
        return {x: own[x] for node in branches for x in node.outputs}

    firsts = {node.inputs[0]: np.int32(0) for node in branches}
    some = jnp.any(jnp.array([values[x] != 0 for x in firsts]))
    return _evaluate(after, values | lax.cond(some, lambda: taken({}), lambda: taken(firsts)))
