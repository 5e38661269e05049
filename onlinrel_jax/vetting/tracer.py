"""Traces a function once, and names the program by what it computes.

A user's class can change without its name changing: through a global, a helper or an edit. So
such code is traced afresh in each call, and the program is hashed. That very program is then
compiled. So no old compilation, stored piece or remote worker's copy can stand in for it, while a
new comment changes nothing. The package's own code cannot change, so its traces are only kept.
"""

import contextlib
import dataclasses
import uuid
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from numbers import Real
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from onlinrel_jax.backend.callbacks import calls_python
from onlinrel_jax.backend.compiling import cached, count_a_trace, jitted
from onlinrel_jax.core.batching import BRANCHES_STALL
from onlinrel_jax.core.component import Notes
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.jaxprs.graph import equations
from onlinrel_jax.jaxprs.traced import Traced, arrays_in, of_arrays, signature
from onlinrel_jax.vetting.fingerprint import code_of_program
from onlinrel_jax.vetting.mistakes import explaining
from onlinrel_jax.vetting.surroundings import Surroundings

# JAX remembers how it traced a function, such as the body of a loop, and never looks again at the
# globals that it read. This is part of the key of those caches.
_context = jax.make_user_context("")
_agreed: deque[str] = deque(maxlen=5000)  # Codes that two traces have agreed on.
_shared: ContextVar["Tracer | None"] = ContextVar("tracer", default=None)


class Tracer:
    """It remembers its traces, so it must not outlive a user's call.

    No trace shows what a callback does, so code that has one is also known by the `salt`, and
    is never taken for that of another call.
    """

    def __init__(self, salt: str | None = None) -> None:
        self.salt, self._own = salt or uuid.uuid4().hex, uuid.uuid4().hex
        self._traced: dict[Hashable, Traced] = {}

    def traced(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        runs: Any,
        key: Hashable = (),
        other_code: str = "",
    ) -> Traced:
        """The program of `function(*arguments)`.

        Args:
            runs: the components among the arguments whose code it runs.
            key: all else that shapes the program, but for the shapes of the arrays.
            other_code: a hash of any users' code that it meets outside those components.
        """
        mode = function, key, other_code, jnp.result_type(float), BRANCHES_STALL.get()
        if foreign := _foreign(runs):
            if (call := (mode, signature(arguments))) not in self._traced:
                self._traced[call] = self._vetted(function, arguments, foreign)
            return self._traced[call]

        def trace() -> Traced:
            with _context(other_code):
                return _named(_trace(function, arguments), name)

        name = mode, signature(runs), tuple((x.shape, x.dtype) for x in arrays_in(arguments))
        return cached(name, trace, size=0.25)

    def _vetted(self, function: Callable[..., Any], arguments: tuple, foreign: list) -> Traced:
        """Refuse code that draws from a generator of its own: a trace would freeze one draw."""
        surroundings, drawn, codes = Surroundings(foreign), list[Any](), []
        surroundings.refresh_arrays()
        for attempt in range(3):  # More than once, since another thread may draw meanwhile.
            count_a_trace(0.25)
            with surroundings.draws(closely=bool(drawn)) as drawn, _context((self._own, attempt)):
                traced = _trace(function, arguments)
            codes.append(code := code_of_program(traced))
            if code != codes[0]:
                break
            if not drawn and (attempt or code in _agreed):
                _agreed.append(code)
                calls_back = any(map(calls_python, equations(traced.jaxpr.jaxpr)))
                return _named(traced, f"{code}{self.salt * calls_back}", code, calls_back)
        names = " or ".join(type(component).__name__ for component in foreign)
        raise SettingError(
            f"{names} does not do the same each time that it is called, as with "
            "np.random, the clock or a counter. Its Python runs only once, so one draw would serve "
            "all rounds and runs: draw with ol.random from the key, and count in the state"
        )


def compiled(traced: Traced, *, in_tiles: bool = False) -> Callable[..., Any]:
    """For one run. It takes the arguments with which it was traced, with any numbers."""
    run = jitted(traced.flat, traced.name, in_tiles=in_tiles)
    return lambda *arguments: traced.structured(run(*arrays_in(arguments)))


@contextlib.contextmanager
def tracing_once() -> Iterator[None]:
    """For a user's call that simulates many times: all its simulations share their traces."""
    token = _shared.set(Tracer())
    try:
        yield
    finally:
        _shared.reset(token)


def tracer_of_call() -> Tracer:
    return _shared.get() or Tracer()


def _trace(function: Callable[..., Any], arguments: tuple) -> Any:
    with explaining():
        # Without its unused arguments, code that reads one setting would pass for that of another.
        return jax.jit(of_arrays(function, arguments), keep_unused=True).trace(
            *arrays_in(arguments)
        )


def _named(traced: Any, name: Hashable, *more: Any) -> Traced:
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), traced.out_info)
    return Traced(traced.jaxpr, shapes, name, *more)


def is_foreign(component: Any) -> bool:
    return not _is_the_packages(component)


def _foreign(value: Any) -> list[Any]:
    """The outermost components in it that hold code from outside the package."""
    nodes = jax.tree.leaves(value, is_leaf=lambda x: isinstance(x, eqx.Module))
    return [node for node in nodes if not _is_the_packages(node)]


def _is_the_packages(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_the_packages, value.values() if isinstance(value, dict) else value))
    if isinstance(value, None | str | Notes | Real | np.ndarray | np.generic | jax.Array):
        return True
    is_module = isinstance(value, eqx.Module)
    home = getattr(type(value) if is_module else value, "__module__", None) or ""
    fields = [getattr(value, x.name) for x in dataclasses.fields(value)] if is_module else []
    return home.startswith("onlinrel_jax.") and _is_the_packages(fields)
