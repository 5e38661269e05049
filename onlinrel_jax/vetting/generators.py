"""Notices a draw from NumPy's or Python's generators, which a trace would freeze."""

import contextlib
import inspect
import pickle
import random
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def generator_states(component: Any) -> list[bytes]:
    """Of the global generators, and of those that a component's code can name."""
    states = [np.random.get_state(), random.getstate()]  # noqa: NPY002
    for value in _named_by(component):
        if isinstance(value, _GENERATORS) and not isinstance(value, random.SystemRandom):
            states.append(value)  # type: ignore[arg-type]
    return [pickle.dumps(state) for state in states]


def _named_by(tree: Any) -> Iterator[Any]:
    for node in jax.tree.leaves(tree, is_leaf=lambda x: isinstance(x, eqx.Module)):
        yield node
        if isinstance(node, eqx.Module):
            yield from _named_by(vars(node))
            for kind in type(node).__mro__:
                if not kind.__module__.startswith(("onlinrel_jax.", "equinox.", "builtins")):
                    for attribute in vars(kind).values():
                        yield from _seen_by(getattr(attribute, "method", attribute))
        else:
            yield from _seen_by(node)


def _seen_by(value: Any) -> Iterator[Any]:
    yield value
    if inspect.isfunction(value):
        yield from list(value.__globals__.values())
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                yield cell.cell_contents
