"""States on their way through JAX, and into files."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.migration import added_leaves

# A flag that a state carries under its message. None is stored, since a raised one ends the run.
_FAULT = re.compile(r"(^|\.)faults\.\S+ ")


class SavedState(NamedTuple):
    """What a policy has learnt, as arrays by name, and from how many rounds."""

    arrays: dict[str, np.ndarray]
    rounds: int


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Frozen:
    value: Any


def freeze(state: Any) -> Any:
    """Hide the leaves that JAX cannot carry, such as the activation function of a network."""
    return jax.tree.map(lambda x: x if eqx.is_array_like(x) else _Frozen(x), state)


def thaw(state: Any) -> Any:
    """The state as its policy made it."""
    return jax.tree.map(lambda x: x.value if _is_frozen(x) else x, state, is_leaf=_is_frozen)


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """The leaves by their paths, such as "fit.theta". A random key stands as its words."""
    leaves = jax.tree.leaves_with_path(freeze(tree))
    return {
        _name(path): np.asarray(jax.random.key_data(x) if is_key(x) else x)
        for path, x in leaves
        if not _FAULT.search(_name(path))
    }


def as_saved(state: Any) -> SavedState:
    """A bare state has seen no rounds, unless a part of it says so in `latest_round`."""
    if isinstance(state, SavedState):
        return state
    nodes = jax.tree.leaves(state, is_leaf=lambda x: hasattr(x, "latest_round"))
    rounds = [int(np.max(x.latest_round)) for x in nodes if hasattr(x, "latest_round")]
    return SavedState(named_arrays(state), max(rounds, default=0))


def filled(template: Any, arrays: Mapping[str, Any]) -> Any:
    """A tree like `template`, from the `named_arrays` of another."""
    added = added_leaves(freeze(template), lambda path: _name(path) in arrays)
    arrays = {**arrays, **{_name(path): value for path, value in added}}

    def leaf(path: Any, like: Any) -> Any:
        if (name := _name(path)) not in arrays:
            if _FAULT.search(name):
                return jnp.zeros_like(like)
            raise SettingError(f"the saved state has no {name!r}: it is of another kind of policy")
        array = jnp.asarray(arrays[name], np.uint32 if is_key(like) else jnp.result_type(like))
        array = jax.random.wrap_key_data(array, impl="threefry2x32") if is_key(like) else array
        if array.shape != jnp.shape(like):
            raise SettingError(
                f"the saved state's {name!r} has shape {list(array.shape)}, and this policy and "
                f"problem need {list(jnp.shape(like))}"
            )
        return array

    return jax.tree.map_with_path(leaf, freeze(template))


def is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _is_frozen(node: Any) -> bool:
    return isinstance(node, _Frozen)
