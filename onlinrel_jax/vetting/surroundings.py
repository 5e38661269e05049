"""What a user's code reads from around it, and a trace would freeze: generators and arrays."""

import contextlib
import inspect
import os
import pickle
import random
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from onlinrel_jax.backend.compiling import forget_all
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.vetting.mistakes import LIBRARIES

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_MAKERS = {"default_rng", "RandomState", "SystemRandom", "urandom"}
_OTHERS_CODE = LIBRARIES | sys.stdlib_module_names | {"pandas", "xarray"}
_MOST_ITEMS = 1000  # A longer list is data.


class Surroundings:
    """All that some components' code can name: globals, closures, helpers and their attributes."""

    def __init__(self, components: list[Any]) -> None:
        self._names: set[str] = set()
        while True:  # A name that one function uses may lead through an object that was passed.
            known, self._values = len(self._names), dict[int, Any]()
            self._visit(components)
            if len(self._names) == known:
                return

    @contextlib.contextmanager
    def draws(self, closely: bool) -> Iterator[list[Any]]:
        """A list, which is not empty afterwards if anything was drawn outside JAX.

        Watching `closely` is slower, and is not misled by other threads' use of Python's generator.
        """
        drawn: list[Any] = []

        def notice(frame: types.FrameType, event: str, called: Any) -> None:
            if event == "c_call" and frame.f_globals.get("__name__") != "uuid":
                is_draw = isinstance(getattr(called, "__self__", None), random.Random)
                is_draw &= getattr(called, "__name__", "") in ("random", "getrandbits")
                if is_draw or called is os.urandom:
                    drawn.append(called)

        watches = bool(closely or self._names & _MAKERS) and not sys.getprofile()
        before = self._generator_states(not watches)
        if watches:
            sys.setprofile(notice)
        try:
            yield drawn
        finally:
            if watches:
                sys.setprofile(None)
        drawn += [x for x in self._generator_states(not watches) if x not in before]

    def refresh_arrays(self) -> None:
        """JAX reuses its 32-bit copy of an array, even an edited one, while any trace holds it."""
        arrays = [x for x in self._values.values() if type(x) is np.ndarray and x.flags.writeable]
        if any(map(_is_stale, arrays)):
            forget_all()
            if any(map(_is_stale, arrays)):
                raise SettingError(
                    "a NumPy array that your code reads was changed in place, and JAX still holds "
                    "its old values: assign a copy to its name, or make it a field of the class"
                )

    def _generator_states(self, with_pythons: bool) -> list[bytes]:
        own = [x for x in self._values.values() if isinstance(x, _GENERATORS)]
        own = [x for x in own if not isinstance(x, random.SystemRandom)]
        shared = [np.random.get_state(), random.getstate() if with_pythons else None]  # noqa: NPY002
        return [pickle.dumps(x) for x in (*shared, *own)]

    def _visit(self, value: Any) -> None:
        if id(value) not in self._values:
            self._values[id(value)] = value
            for inner in self._within(value):
                self._visit(inner)

    def _within(self, value: Any) -> list[Any]:
        if isinstance(value, dict | list | tuple):
            items = value.values() if isinstance(value, dict) else value
            return list(items) if len(items) <= _MOST_ITEMS else []
        if isinstance(value, eqx.Module):  # Its arrays are arguments of the program.
            fields = [x for x in vars(value).values() if not isinstance(x, np.ndarray)]
            return [*fields, *type(value).__mro__]
        if isinstance(value, type):
            return list(vars(value).values()) if _is_users(value.__module__) else []
        if inspect.isfunction(value) and _is_users(value.__globals__.get("__name__")):
            return self._read_by(value)
        if inspect.ismodule(value) and not _is_users(value.__name__):
            return []
        wrapped = [inspect.getattr_static(value, x, None) for x in ("method", "__wrapped__")]
        if isinstance(value, types.MethodType | property) or type(value).__name__ == "partial":
            parts = "__func__", "__self__", "fget", "func", "args", "keywords"
            return [getattr(value, name, None) for name in parts]
        attributes = getattr(value, "__dict__", {})
        return [*wrapped, type(value), *(attributes[x] for x in self._names & set(attributes))]

    def _read_by(self, function: Callable[..., Any]) -> list[Any]:
        names = _names_in(function.__code__)
        self._names |= names
        values = [function.__defaults__, *map(function.__globals__.get, names)]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                values.append(cell.cell_contents)
        return values


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType))
    return set(code.co_names).union(*inner)


def _is_users(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _OTHERS_CODE


def _is_stale(array: np.ndarray) -> bool:
    if array.dtype.kind not in "iuf" or array.dtype == jax.dtypes.canonicalize_dtype(array.dtype):
        return False
    (held,) = jaxpr_as_fun(jax.make_jaxpr(lambda: array)())()
    with np.errstate(over="ignore"):
        return not np.array_equal(held, array.astype(held.dtype), equal_nan=True)
