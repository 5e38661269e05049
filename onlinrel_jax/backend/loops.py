"""Makes the body of a loop over rounds from a vmapped step, for a CPU or a GPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PyTree

from onlinrel_jax.backend import lanes, sums
from onlinrel_jax.backend.graph import Graph, Node, bind, evaluate
from onlinrel_jax.core.batching import ONCE

# With this many multiplications in one run's product of matrices, XLA's own routine is the faster.
_LARGE_PRODUCT = 150_000
_COSTLY = {"dot_general", "argmax", "argmin", "gather", "sort", "while", "scan", *sums.REDUCERS}


class Body(NamedTuple):
    """`play(round, carry)` wants its carry passed through `relayout`, which is its own inverse."""

    play: Callable[[Array, PyTree], Any]
    relayout: Callable[[PyTree], Any]


def loop_body(step: Callable[[Array, PyTree], Any], carry: PyTree, runs_last: bool | None) -> Body:
    """What depends on neither the round nor the carry, as fixed arms' means, is computed now.

    `runs_last` chooses the layout of lanes.py. None leaves that to the sizes of the products.
    """
    program = jax.make_jaxpr(step)(np.int32(0), carry)
    if lanes.has_references(program):
        return Body(step, _as_it_is)
    graph = Graph(program)
    runs_last = not any(map(_is_large, graph.nodes)) if runs_last is None else runs_last
    apply = lanes.rules_for(graph) if runs_last else _as_traced
    relayout = lanes.transpose if runs_last else _as_it_is

    steady = graph.independent_of(graph.inputs)
    ahead = evaluate(steady, relayout(graph.constants), apply)
    # The rest is cheaper to redo than to read: it is mostly broadcasts.
    kept = {x for node in steady if _is_worth_keeping(node) for x in node.outputs}
    known = {x: ahead[x] for x in (*graph.constants, *kept)}
    nodes = graph.needed_for(graph.outputs, known)

    def play(round: Array, carry: PyTree) -> Any:
        leaves, structure = jax.tree.flatten(carry)
        given = dict(zip(graph.inputs, [round, *leaves], strict=True))
        values = evaluate(nodes, known | given, apply)
        return jax.tree.unflatten(structure, [values[x] for x in graph.outputs])

    return Body(play, relayout)


def _as_it_is(tree: PyTree) -> Any:
    return tree


def _as_traced(node: Node, *operands: Array) -> Any:
    return bind(node.equation, *operands)


def _is_worth_keeping(node: Node) -> bool:
    return node.name in _COSTLY or (node.name, node.equation.params.get("name")) == ("name", ONCE)


def _is_large(node: Node) -> bool:
    if node.name != "dot_general" or not node.equation.params["dimension_numbers"][1][0]:
        return False
    terms, *rows = sums.dot_sizes(node)
    return (
        terms > sums.LONGEST // 2 and min(rows) > 16 and terms * rows[0] * rows[1] > _LARGE_PRODUCT
    )
