"""Settings that are no numbers, in forms that `jit`, `vmap` and `grad` leave alone."""

import functools
from collections.abc import Callable
from typing import Any

import jax


@jax.tree_util.register_static
class Text(str):
    pass


@jax.tree_util.register_static
class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)

    def __reduce__(self) -> tuple:
        return Function, (self.__wrapped__,)

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ == as_given(other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def needs_hiding(leaf: Any) -> bool:
    return type(leaf) is str or (callable(leaf) and not isinstance(leaf, type))


def hidden(leaf: Any) -> Any:
    if not needs_hiding(leaf):
        return leaf
    return Text(leaf) if isinstance(leaf, str) else Function(leaf)


def as_given(value: Any) -> Any:
    return value.__wrapped__ if isinstance(value, Function) else value
