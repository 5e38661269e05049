"""Large data in which a round only looks up rows. Transposing all of it would cost far more."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array

from onlinrel_jax.jaxprs.graph import Graph, Node, Values

_FEWEST_NUMBERS = 2**18


@dataclasses.dataclass(frozen=True, eq=False)
class Untransposed:
    """It stands for the transpose of this array."""

    array: Array


def large_tables(graph: Graph) -> Values:
    return {
        variable: Untransposed(value)
        for variable, value in graph.constants.items()
        if jnp.ndim(value) > 1
        and jnp.size(value) >= _FEWEST_NUMBERS
        and _is_only_looked_up(graph, variable)
    }


def _is_only_looked_up(graph: Graph, variable: int) -> bool:
    return variable not in graph.outputs and all(
        _looks_up(node, place)
        for node in graph.readers[variable]
        for place, operand in enumerate(node.inputs)
        if operand == variable
    )


def _looks_up(node: Node, place: int) -> bool:
    params = node.equation.params
    if node.name == "gather":
        return place == 0 and not params["dimension_numbers"].operand_batching_dims
    if node.name != "while":
        return node.name == "dynamic_slice"
    # As in the replay of a log, which reads rows in a loop of its own.
    place -= params["cond_nconsts"]
    if not 0 <= place < params["body_nconsts"]:
        return False
    body = Graph(params["body_jaxpr"])
    return _is_only_looked_up(body, body.inputs[place])
