"""A program of operations that all have rules, each computed once."""

import copy
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn

from onlinrel_jax.backend.native.arrays import held_as, squeezed
from onlinrel_jax.backend.native.registry import (
    REWRITES,
    RULES,
    Kind,
    Unsupported,
    check_arrays,
    check_types,
    parameters_for,
)
from onlinrel_jax.backend.native.rewrites import calls
from onlinrel_jax.jaxprs.graph import Graph, Node, called

# They give their operands back, if the dtype and the axes that are longer than 1 stay the same.
_IDLE = set(
    """broadcast_in_dim convert_element_type copy device_put name optimization_barrier reshape
    slice squeeze stop_gradient""".split()  # noqa: SIM905
)


class Block(Graph):
    def __init__(self, program: ClosedJaxpr) -> None:
        super().__init__(program, inner=_inner)
        self.types: dict[int, Any] = dict(zip(self.inputs, program.in_avals, strict=True))
        self.types |= {k: jax.typeof(x) for k, x in self.constants.items()}
        self._simplify()
        # Some only pass through, and meet no operation.
        check_arrays(self.types[x] for x in (*self.inputs, *self.outputs))

    def part(self, inputs: Sequence[int], outputs: Sequence[int]) -> "Block":
        part = copy.copy(self)
        part.inputs, part.outputs = list(inputs), list(outputs)
        part.nodes = self.needed_for(outputs, set(inputs))
        return part

    def hoisted(self, steady: int) -> tuple["Block", "Block"]:
        """What rests on the first inputs alone, and the rest, which takes its results first."""
        ahead = self.independent_of(self.inputs[steady:])
        known = {x for node in ahead if RULES[node.name].kind != Kind.VIEW for x in node.outputs}
        read = [x for node in self.needed_for(self.outputs, known) for x in node.inputs]
        kept = sorted(known.intersection(read + self.outputs))
        return self.part(self.inputs[:steady], kept), self.part(kept + self.inputs, self.outputs)

    def _simplify(self) -> None:
        same: dict[int, int] = {}
        firsts: dict[Hashable, Any] = {}
        for variable, value in self.constants.items():
            if not (kind := self.types[variable]).shape and held_as(kind.dtype) == kind.dtype:
                key = kind.dtype, np.asarray(value, kind.dtype).tobytes()
                same[variable] = firsts.setdefault(key, variable)
        nodes, self.nodes = self.nodes, []
        for equation, inputs, outputs in nodes:
            check_types(equation)
            node = Node(equation, [same.get(x, x) for x in inputs], outputs)
            self.types |= {k: x.aval for k, x in zip(outputs, equation.outvars, strict=True)}
            if _is_idle(equation):
                same.update(zip(outputs, node.inputs, strict=True))
            elif node.name not in RULES:
                raise Unsupported(
                    equation, "has no rule" + " at these sizes" * (node.name in REWRITES)
                )
            elif case := RULES[node.name].lacks(equation):
                raise Unsupported(equation, f"has no rule for {case}")
            elif (first := firsts.setdefault(_meaning(node), node)) is node:
                self.nodes.append(node)
            else:
                same.update(zip(outputs, first.outputs, strict=True))
        self.outputs = [same.get(x, x) for x in self.outputs]
        self.nodes = self.needed_for(self.outputs)


def operations(program: ClosedJaxpr) -> Iterator[JaxprEqn]:
    """All that would be compiled, within loops and branches too. It raises `Unsupported`."""
    for node in Block(program).nodes:
        yield node.equation
        for inner in jax.tree.leaves(node.equation.params) if RULES[node.name].varying else ():
            yield from operations(inner) if isinstance(inner, ClosedJaxpr) else ()


def _inner(equation: JaxprEqn) -> ClosedJaxpr | None:
    if (function := REWRITES.get(equation.primitive.name)) is None:
        return called(equation)
    check_types(equation)
    parameters = parameters_for(function, equation)
    types = [jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in equation.invars]  # type: ignore[attr-defined]
    # A call is not kept, since its program may hold users' data.
    trace = _trace.__wrapped__ if function.__module__ == calls.__name__ else _trace
    settings = tuple(
        jax.config.values[f"jax_{x}"] for x in ("enable_x64", "threefry_partitionable")
    )
    program = trace(function, tuple(types), tuple(parameters.items()), settings)
    if program and list(map(_type, program.jaxpr.outvars)) != list(map(_type, equation.outvars)):
        raise Unsupported(equation, "has no rule for results of these types")
    return program


@lru_cache(maxsize=256)
def _trace(function: Any, types: tuple, parameters: tuple, settings: tuple) -> ClosedJaxpr | None:
    def results(*operands: Any) -> Any:
        given = function(*operands, **dict(parameters))
        return () if given is NotImplemented else given

    program = jax.make_jaxpr(results)(*types)
    return program if program.out_avals else None


def _is_idle(equation: JaxprEqn) -> bool:
    if equation.primitive.name not in _IDLE:
        return False
    axes = equation.params.get("broadcast_dimensions") or equation.params.get("dimensions") or ()
    if equation.primitive.name != "squeeze" and list(axes) != sorted(axes):
        return False
    pairs = zip(map(_type, equation.invars), map(_type, equation.outvars), strict=True)
    return all((squeezed(a[0]), a[1]) == (squeezed(b[0]), b[1]) for a, b in pairs)


def _meaning(node: Node) -> Hashable:
    equation = node.equation
    variables: Iterable[Any] = (*equation.invars, *equation.outvars)
    parameters = parameters_for(RULES[node.name].write, equation)
    return node.name, *node.inputs, *map(_type, variables), *parameters.items()


def _type(variable: Any) -> tuple[tuple[int, ...], Any]:
    return variable.aval.shape, variable.aval.dtype
