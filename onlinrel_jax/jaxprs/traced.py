"""A function that has been traced once, and from then on is only its program."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import equinox as eqx
import jax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun


@dataclasses.dataclass(frozen=True, eq=False)
class Traced:
    """Calling it runs none of the function's Python. Two of one `name` compute the same."""

    jaxpr: ClosedJaxpr
    results: Any  # The shapes of what it returns, in their pytree.
    name: Hashable
    code: str = ""  # A hash that holds in every process, if the function is not the package's.
    calls_back: bool = False

    def __call__(self, *arguments: Any) -> Any:
        return self.structured(self.flat(*arguments))

    def flat(self, *arguments: Any) -> list[Any]:
        return jaxpr_as_fun(self.jaxpr)(*arrays_in(arguments))

    def structured(self, arrays: list[Any]) -> Any:
        return jax.tree.unflatten(jax.tree.structure(self.results), arrays)


def arrays_in(tree: Any) -> list[Any]:
    return [x for x in jax.tree.leaves(tree) if _is_array(x)]


def of_arrays(function: Callable[..., Any], arguments: tuple) -> Callable[..., Any]:
    """`function`, of `arrays_in(arguments)`. All else in the arguments is fixed."""
    arrays, rest = eqx.partition(arguments, _is_array)
    structure = jax.tree.structure(arrays)
    return lambda *leaves: function(*eqx.combine(jax.tree.unflatten(structure, leaves), rest))


def signature(tree: Any) -> Hashable:
    """All of a pytree but the values of its arrays."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, *((x.shape, x.dtype) if _is_array(x) else x for x in leaves)


def _is_array(leaf: Any) -> bool:
    return eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)
