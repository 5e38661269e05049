"""What a policy's state may hold beside what it has learnt."""

import dataclasses
from typing import Annotated, Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from onlinrel_jax.core.errors import SettingError

# Fields of a NamedTuple that say what to do when the state moves to a policy with other settings.
Derived = Annotated[Float[Array, ""], "worked out from the settings, and so worked out again"]
BuiltIn = Annotated[Float[Array, ""] | None, "a setting that is mixed into what was learnt"]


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


def _is_frozen(node: Any) -> bool:
    return isinstance(node, _Frozen)


def adopted(saved: Any, fresh: Any) -> Any:
    """What `saved` has learnt, under the settings with which `fresh` was made."""
    if not (isinstance(fresh, tuple) and hasattr(fresh, "_fields") and type(saved) is type(fresh)):
        return saved
    fields = []
    for name, old, new in zip(fresh._fields, saved, fresh, strict=True):
        kind = getattr(type(fresh), "__annotations__", {}).get(name)
        if kind is BuiltIn and old is not None and not np.allclose(np.ravel(old)[0], new, atol=0):
            raise SettingError(
                f"state was learnt with {name}={np.ravel(old)[0]:g}, and cannot go on with "
                f"{np.ravel(new)[0]:g}: keep that setting, or observe the rounds again"
            )
        fields.append(new if kind is Derived or kind is BuiltIn else adopted(old, new))
    return type(fresh)(*fields)
