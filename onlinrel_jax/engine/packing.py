"""Carries policies and environments into compiled code, with their numbers as arguments."""

import contextlib
import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from onlinrel_jax.core.checks import is_number
from onlinrel_jax.core.component import is_built_in
from onlinrel_jax.core.defaults import DefaultText
from onlinrel_jax.core.errors import SettingError

LONGEST_FLOAT32_HORIZON = 10**6  # Later, it rounds off much of what a round adds to a state.


class Packed(eqx.Module):
    """A component split into its numbers, which are traced, and the rest, which is static."""

    numbers: list[Any]
    rest: tuple[Any, ...] = eqx.field(static=True)
    structure: Any = eqx.field(static=True)
    count: int = eqx.field(default=1, static=True)  # How many a group stacks.
    code: str = eqx.field(default="", static=True)  # See vetting/fingerprint.py.
    is_users: bool = eqx.field(default=False, static=True)  # Whether it holds code of theirs.

    @property
    def code_alone(self) -> str:
        """Without the salt that sets one call's callbacks apart from another's."""
        return self.code.partition("+")[0]

    @property
    def arrays(self) -> list[Any]:
        return [x for x in self.numbers if x is not None]

    def first_member(self) -> Any:
        """Of a group."""
        return jax.tree.map(lambda x: np.asarray(x)[0], self).unpack()

    def unpack(self) -> Any:
        pairs = zip(self.numbers, self.rest, strict=True)
        return self.structure.unflatten(other if x is None else x for x, other in pairs)


def pack(component: Any, dtype: str) -> Packed:
    named, structure = jax.tree.flatten_with_path(component)
    numbers = [_as_numbers(leaf, dtype) for _, leaf in named]
    for (path, leaf), array in zip(named, numbers, strict=True):
        if array is not None and not _survives(leaf, array, dtype):
            cure = "" if dtype == "float64" else "use dtype float64, or "
            raise SettingError(
                f"{type(component).__name__}{jax.tree_util.keystr(path)} is too large or too "
                f"small for {dtype[-2:]} bits: {cure}rescale it"
            )
    rest = tuple(leaf if x is None else None for (_, leaf), x in zip(named, numbers, strict=True))
    packed = Packed(numbers, rest, structure)
    return dataclasses.replace(packed, is_users=not is_built_in(packed.unpack()))


def _as_numbers(leaf: Any, dtype: str) -> np.ndarray | None:
    if not (is_number(leaf) or isinstance(leaf, np.ndarray | jax.Array)):
        return None
    array = np.asarray(leaf)
    with np.errstate(over="ignore"):
        return array.astype(dtype, copy=False) if array.dtype.kind == "f" else array


def _survives(leaf: Any, array: np.ndarray, dtype: str) -> bool:
    """Whether JAX would be given the same number. It wraps an integer round without a word."""
    if array.dtype.kind in "iu" and array.size and array.dtype.itemsize == 8 and dtype == "float32":
        limits = np.iinfo(f"{array.dtype.kind}4")
        return bool(limits.min <= array.min() and array.max() <= limits.max)
    if array.dtype.kind == "f" and not array.ndim:
        # A CPU takes a number below the normal range for zero.
        vanishes = float(leaf) != 0 and abs(array) < np.finfo(dtype).tiny
        return not vanishes and np.isinf(array) == np.isinf(float(leaf))
    return array.dtype != object


def in_groups(packed: Sequence[Packed]) -> tuple[list[Packed], list[int]]:
    """Stack the components that differ only in their numbers, so that one `vmap` plays them.

    Also returns the order in which the groups, laid end to end, hold the components.
    """
    groups: dict[Any, list[int]] = {}
    for index, one in enumerate(packed):
        groups.setdefault(signature(one), []).append(index)
    stacked = [_stack([packed[index] for index in members]) for members in groups.values()]
    return stacked, [index for members in groups.values() for index in members]


def _stack(members: list[Packed]) -> Packed:
    numbers = jax.tree.map(lambda *xs: np.stack(xs), *(one.numbers for one in members))
    return dataclasses.replace(members[0], numbers=numbers, count=len(members))


def signature(tree: Any) -> Hashable:
    """All of a pytree but the values of its arrays."""
    arrays, structure = jax.tree.flatten(tree)
    return structure, *((x.shape, x.dtype) for x in arrays)


def dtype_name(dtype: Any, horizon: int = 1) -> str:
    if isinstance(dtype, DefaultText) and horizon > LONGEST_FLOAT32_HORIZON:
        return "float64"
    with contextlib.suppress(TypeError):
        if dtype is not None and np.dtype(dtype).name in ("float32", "float64"):
            return np.dtype(dtype).name
    raise SettingError(f"dtype must be 'float32' or 'float64', not {dtype!r}")


@contextlib.contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Make `dtype` JAX's default float, with full products on a GPU. Each thread must enter it."""
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        yield
