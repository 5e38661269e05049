"""A traced program as one flat list of operations, which is the one way to walk it."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxprs_in_params

# Each kind of call, and its parameter that holds what is called.
_CALLS = {
    "jit": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
}
Values = dict[int, Any]


class Node(NamedTuple):
    """An equation, with a number for each of its variables."""

    equation: JaxprEqn
    inputs: list[int]
    outputs: list[int]

    @property
    def name(self) -> str:
        return self.equation.primitive.name


def called(equation: JaxprEqn) -> ClosedJaxpr | None:
    """Its program, if it is a call."""
    return equation.params.get(_CALLS.get(equation.primitive.name, ""))


class Graph:
    """An equation with an `inner` program is written out, and what no output needs is left out."""

    def __init__(
        self, program: ClosedJaxpr, inner: Callable[[JaxprEqn], ClosedJaxpr | None] = called
    ) -> None:
        self._numbers, self._inner = itertools.count(), inner
        self.constants: Values = {}
        self.nodes: list[Node] = []
        self.inputs = [next(self._numbers) for _ in program.in_avals]
        self.outputs = self._add(program, self.inputs)
        self.nodes = self.needed_for(self.outputs)

    def needed_for(self, outputs: Iterable[int], known: Collection[int] = ()) -> list[Node]:
        wanted, needed = set(outputs).difference(known), []
        for node in reversed(self.nodes):
            if node.equation.effects or wanted.intersection(node.outputs):
                needed.append(node)
                wanted.update(x for x in node.inputs if x not in known)
        return needed[::-1]

    def independent_of(self, inputs: Iterable[int]) -> list[Node]:
        changing, steady = set(inputs), []
        for node in self.nodes:
            if node.equation.effects or changing.intersection(node.inputs):
                changing.update(node.outputs)
            else:
                steady.append(node)
        return steady

    def _add(self, program: ClosedJaxpr, inputs: Sequence[int]) -> list[int]:
        jaxpr = program.jaxpr
        known = [*inputs, *map(self._constant, program.consts)]
        numbers = dict(zip([*jaxpr.invars, *jaxpr.constvars], known, strict=True))

        def read(variable: Any) -> int:
            is_literal = isinstance(variable, Literal)
            return self._constant(variable.val) if is_literal else numbers[variable]

        for equation in jaxpr.eqns:
            operands = list(map(read, equation.invars))
            if (inner := self._inner(equation)) is not None:
                outputs = self._add(inner, operands)
            else:
                outputs = [next(self._numbers) for _ in equation.outvars]
                self.nodes.append(Node(equation, operands, outputs))
            numbers.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def _constant(self, value: Any) -> int:
        self.constants[number := next(self._numbers)] = value
        return number


def equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """All of them, with those of loops, branches and calls."""
    return (inner for equation in jaxpr.eqns for inner in within(equation))


def within(equation: JaxprEqn) -> Iterator[JaxprEqn]:
    yield equation
    for jaxpr in jaxprs_in_params(equation.params):
        yield from equations(jaxpr)


def evaluate(nodes: Iterable[Node], values: Values, apply: Callable[..., Any]) -> Values:
    """`values`, with what `apply(node, *operands)` gives for each node."""
    values = dict(values)
    for node in nodes:
        outputs = apply(node, *(values[x] for x in node.inputs))
        outputs = outputs if node.equation.primitive.multiple_results else [outputs]
        values.update(zip(node.outputs, outputs, strict=True))
    return values


def bind(equation: JaxprEqn, *operands: Any, **changed: Any) -> Any:
    with source_info_util.user_context(equation.source_info.traceback):  # It keeps its line.
        return equation.primitive.bind(*operands, **(equation.params | changed))


def as_traced(node: Node, *operands: Any) -> Any:
    return bind(node.equation, *operands)
