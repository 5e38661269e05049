"""Hashes of what a policy or an environment computes.

A user's class can change without its name changing: through a global, a helper or an edit. So it
is traced afresh, inside the very function that will play it, and that program is hashed. This
keeps an old compilation, a stored piece or a remote worker's copy from standing in for it, while a
new comment changes nothing. The trace also holds it to the protocol before anything compiles.
"""

import contextlib
import dataclasses
import hashlib
import json
import uuid
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib.version
import numpy as np
from jax.extend.core import ClosedJaxpr, Var

from onlinrel_jax.backend.callbacks import calls_python
from onlinrel_jax.backend.compiling import traced_as
from onlinrel_jax.core.component import describe
from onlinrel_jax.core.errors import OnLinRelError, SettingError
from onlinrel_jax.core.state import is_key
from onlinrel_jax.core.version import __version__
from onlinrel_jax.engine.jaxprs import equations
from onlinrel_jax.engine.packing import Packed, signature
from onlinrel_jax.engine.step import Setup
from onlinrel_jax.vetting import plays
from onlinrel_jax.vetting.mistakes import explained
from onlinrel_jax.vetting.surroundings import Surroundings

_WITHOUT_EFFECT_ON_RUNS = ("agent", "analysis", "cli", "offline", "papers", "search", "study")
_steady: deque[tuple[str, bool]] = deque(maxlen=1000)  # Codes that two traces have agreed on.
_firsts: dict[Hashable, Packed] = {}
_MOST_FIRSTS = 100
_shared: ContextVar["Fingerprinter | None"] = ContextVar("fingerprinter", default=None)

CodeOf = Callable[[Packed], tuple[str, bool]]


def digest(*parts: Any) -> str:
    """A name for some JSON data, arrays and components."""
    return hashlib.sha256(json.dumps(describe(parts)).encode()).hexdigest()[:32]


def identity(packed: Packed) -> str:
    """A name for a hashed component: its settings and its code."""
    return digest(packed.unpack(), packed.numbers, packed.code)


@cache
def software() -> dict[str, str]:
    """The versions that determine results. The hash tells two checkouts of one version apart."""
    package = Path(__file__).parent.parent
    sources = [
        path.read_text(encoding="utf-8")
        for folder in sorted(package.iterdir())
        if folder.name not in _WITHOUT_EFFECT_ON_RUNS
        for path in sorted(folder.glob("**/*.py"))
    ]
    versions = {"onlinrel-jax": f"{__version__}+{digest(sources)[:12]}", "jax": jax.__version__}
    return versions | {"jaxlib": jaxlib.version.__version__, "optax": metadata.version("optax")}


class Fingerprinter:
    """Fills in `Packed.code`. It remembers its traces, so it must not outlive a user's call.

    No trace shows what a callback does, so code that has one is also known by the `salt`, and
    is never taken for that of another call.
    """

    def __init__(self, salt: str | None = None) -> None:
        self.salt = salt or uuid.uuid4().hex
        self._codes: dict[Hashable, Packed] = {}

    def environment(self, packed: Packed) -> Packed:
        return self.hashed(packed, plays.of_environment, *plays.any_round())

    def policy(self, packed: Packed, setup: Setup, horizon: int) -> Packed:
        """Its code also stands for what reads its choices: the metrics, and a `react`."""
        readers = [*setup.metrics.values()]
        readers += [setup.environment] if setup.environment.unpack().reacts() else []
        arguments = setup, *plays.any_round()
        return self.hashed(packed, plays.of_run, *arguments, beside=readers, horizon=horizon)

    def hashed(
        self,
        packed: Packed,
        function: Callable[..., Any],
        *arguments: Any,
        beside: Sequence[Packed] = (),
        **static: Any,
    ) -> Packed:
        """`packed`, with a hash of what `function(packed, *arguments, **static)` computes."""
        if not (own := [x.unpack() for x in (packed, *beside) if x.is_users]):
            return packed  # `software` speaks for them.
        shapes = signature((packed, arguments))
        known_as = function, shapes, jnp.result_type(float), *static.items()
        if known_as not in self._codes:
            code_of = partial(_code, partial(function, **static), arguments)
            code, calls_back = _steady_code(code_of, packed, own)
            salted = dataclasses.replace(packed, code=f"{code}+{self.salt}")
            self._codes[known_as] = salted if calls_back else _first_with(code, code_of, packed)
        return dataclasses.replace(self._codes[known_as], numbers=packed.numbers)


@contextlib.contextmanager
def tracing_once() -> Iterator[None]:
    """For a user's call that simulates many times: all its simulations share their traces."""
    token = _shared.set(Fingerprinter())
    try:
        yield
    finally:
        _shared.reset(token)


def fingerprinter_of_call() -> Fingerprinter:
    return _shared.get() or Fingerprinter()


def _first_with(code: str, code_of: CodeOf, packed: Packed) -> Packed:
    """A class or a lambda that is defined again is new to JAX, and would be compiled again.

    So the first to have had its code stands in for it, if that still does the same.
    """
    known_as = code, json.dumps(describe(packed.rest)), str(packed.structure)
    first = dataclasses.replace(_firsts.get(known_as, packed), numbers=packed.numbers, code="")
    if signature(first) != signature(packed):
        try:
            first = first if code_of(first)[0] == code else packed
        except Exception:  # It may need a global that is gone.
            first = packed
    _firsts[known_as] = dataclasses.replace(first, numbers=[])
    if len(_firsts) > _MOST_FIRSTS:
        del _firsts[next(iter(_firsts))]
    return dataclasses.replace(first, code=code)


def _steady_code(code_of: CodeOf, packed: Packed, components: list[Any]) -> tuple[str, bool]:
    """Refuse code that draws from a generator of its own: a trace would freeze one draw."""
    codes: list[tuple[str, bool]] = []
    surroundings, drawn = Surroundings(components), list[Any]()
    surroundings.refresh_arrays()
    for _ in range(3):  # More than once, since another thread may draw meanwhile.
        with surroundings.draws(closely=bool(drawn)) as drawn:
            codes.append(code_of(packed))
        if codes[-1] != codes[0]:
            break
        if not drawn and (len(codes) > 1 or codes[0] in _steady):
            _steady.append(codes[0])
            return codes[0]
    names = " or ".join(type(component).__name__ for component in components)
    raise SettingError(
        f"{names} does not do the same each time that it is called, as with "
        "np.random, the clock or a counter. Its Python runs only once, so one draw would serve "
        "all rounds and runs: draw with ol.random from the key, and count in the state"
    )


def _code(function: Callable[..., Any], more: tuple, packed: Packed) -> tuple[str, bool]:
    """The hash of a fresh trace, and whether that calls back to Python."""

    context = traced_as(uuid.uuid4().hex)

    def afresh(*arguments: Any) -> Any:  # JAX would answer for a known function from its cache.
        with context():
            return function(*arguments)

    try:
        # Without its unused arguments, code that reads one setting would pass for that of another.
        traced = jax.jit(afresh, keep_unused=True).trace(packed, *more)
    except OnLinRelError:
        raise
    except Exception as error:
        if jax.config.values["jax_traceback_filtering"] == "off" or not (
            mistake := explained(error)
        ):
            raise
        raise mistake from None
    text = traced.lower(lowering_platforms=("cpu",)).as_text()
    calls_back = any(map(calls_python, equations(traced.jaxpr.jaxpr)))
    return digest(text, list(_arrays_in(traced.jaxpr))), calls_back


def _arrays_in(program: ClosedJaxpr) -> Iterator[np.ndarray]:
    """Its constants. From JAX 0.12, a program's text leaves the large ones out."""
    constants = [*program.consts, *program.jaxpr.outvars]
    for equation in equations(program.jaxpr):
        constants += equation.invars
        for inner in jax.tree.leaves(list(equation.params.values())):
            constants += (
                [*inner.consts, *inner.jaxpr.outvars] if isinstance(inner, ClosedJaxpr) else []
            )
    for constant in constants:
        if not isinstance(constant, Var) and np.ndim(x := getattr(constant, "val", constant)):
            yield np.asarray(jax.random.key_data(x) if is_key(x) else x).ravel().view(np.uint8)
