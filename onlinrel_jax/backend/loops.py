"""Makes the body of a loop over rounds for a CPU, from a vmapped step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr
from jaxtyping import Array, PyTree

from onlinrel_jax.backend import lanes, sums
from onlinrel_jax.backend.lookups import large_tables
from onlinrel_jax.core.batching import ONCE
from onlinrel_jax.jaxprs.graph import Graph, Node, Values, as_traced, equations, evaluate

_COSTLY = {"dot_general", "argmax", "argmin", "gather", "sort", "while", "scan", *sums.REDUCERS}


class Body(NamedTuple):
    """`play(played, last, carry)` wants its carry through `relayout`, which is its own inverse."""

    play: Callable[[Array, Array, PyTree], Any]
    relayout: Callable[[PyTree], Any]


class Step(NamedTuple):
    """A traced step, with what depends on neither the round nor the carry already computed."""

    graph: Graph
    apply: Callable[..., Any]
    relayout: Callable[[PyTree], Any]
    known: Values

    @classmethod
    def of(cls, program: ClosedJaxpr) -> "Step":
        """The layout is that of lanes.py, unless the step multiplies large matrices."""
        graph = Graph(program)
        runs_last = not (
            any(map(sums.is_large, graph.nodes))
            or any(sums.reads_much(Node(x, [], [])) for x in equations(program.jaxpr))
        )
        apply = lanes.rules_for(graph) if runs_last else as_traced
        relayout = lanes.transpose if runs_last else as_it_is
        steady = graph.independent_of(graph.inputs)
        tables = large_tables(graph) if runs_last else {}
        others = {k: x for k, x in graph.constants.items() if k not in tables}
        ahead = evaluate(steady, relayout(others) | tables, apply)
        return cls(
            graph, apply, relayout, {x: ahead[x] for x in (*graph.constants, *costly(steady))}
        )

    def __call__(
        self, round: Array, carry: PyTree, drawn: Values | None = None, evaluate: Any = evaluate
    ) -> Any:
        (leaves, structure), graph = jax.tree.flatten(carry), self.graph
        known = self.known | (drawn or {})
        given = dict(zip(graph.inputs, [round, *leaves], strict=True))
        values = evaluate(graph.needed_for(graph.outputs, known), known | given, self.apply)
        return jax.tree.unflatten(structure, [values[x] for x in graph.outputs])


def loop_body(step: Callable[[Array, PyTree], Any], carry: PyTree) -> Body:
    program = jax.make_jaxpr(step)(np.int32(0), carry)
    if lanes.has_references(program):
        return Body(looped(step), as_it_is)
    prepared = Step.of(program)
    return Body(looped(lambda round, carry: prepared(round, carry)), prepared.relayout)


def looped(step: Callable[[Array, PyTree], Any]) -> Callable[[Array, Array, PyTree], Any]:
    return lambda played, last, carry: jax.lax.fori_loop(played + 1, last + 1, step, carry)


def as_it_is(tree: PyTree) -> Any:
    return tree


def costly(nodes: list[Node]) -> list[int]:
    """Their results that are worth keeping. The rest, mostly broadcasts, is cheaper to redo."""
    return [
        variable
        for node in nodes
        if node.name in _COSTLY or (node.name, node.equation.params.get("name")) == ("name", ONCE)
        for variable in node.outputs
    ]
