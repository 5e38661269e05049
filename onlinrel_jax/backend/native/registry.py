"""What the compiler knows of each operation: a rule that writes its code, or a rewrite in JAX."""

import enum
import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxprs_in_params

Function = TypeVar("Function", bound=Callable[..., Any])
_DTYPES = {"bool", "float32", "float64", "key<fry>"}
_DTYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_MOST_ELEMENTS = 2**31 - 1  # Indices have 32 bits.
# They say how to compute, or repeat what the shapes and dtypes of the results say.
_ADVICE = set(
    """algorithm dtype ft_in ft_out index_dtype indices_are_sorted new_dtype new_sizes num_carry
    num_consts out_dtype out_sharding precision preferred_element_type shape sharding
    unique_indices unroll weak_type""".split()  # noqa: SIM905
)


class Unsupported(Exception):
    """The compiler leaves this program to another."""

    def __init__(self, equation: JaxprEqn | None, cause: str) -> None:
        what = f"the operation {equation.primitive.name}" if equation else "the compiler"
        super().__init__(f"{what} {cause}")
        self.equation = equation

    def within(self, program: ClosedJaxpr) -> str:
        """The message, with the nearest line that is not JAX's own."""

        def line_in(jaxpr: Jaxpr) -> str | None:
            for equation in jaxpr.eqns:
                lines = [""] if equation is self.equation else []
                for line in lines or map(line_in, jaxprs_in_params(equation.params)):
                    if line is not None:
                        return line or source_info_util.summarize(equation.source_info)
            return None

        line = Path(line_in(program.jaxpr) or "").name  # Results are published, so no folders.
        return f"{self}, at {line}" if line else str(self)


class Kind(enum.Enum):
    VIEW = "It only moves elements, so it may be repeated at each use."
    POINTWISE = "Each element is computed from those in the same place."
    FORMULA = "Each element is computed alone."
    LOOKUP = "A formula that is stored at once, so that what it reads may be overwritten."
    STATEMENT = "It writes its own buffers."


class Rule(NamedTuple):
    """`write(site, *operands, **parameters)` gives a function of a place, or else the buffers."""

    write: Callable[..., Any]
    kind: Kind
    reads: Callable[[JaxprEqn], float]  # How many loads of an operand give all results.
    varying: Callable[..., Sequence[bool]] | None  # Which results vary, if not just all or none.
    lacks: Callable[[Any], Any]  # Words for an equation that it cannot write.


RULES: dict[str, Rule] = {}
REWRITES: dict[str, Callable[..., Any]] = {}


def size_of(variable: Any) -> int:
    return math.prod(variable.aval.shape)


def once_for_each_result(equation: JaxprEqn) -> float:
    return size_of(equation.outvars[0])


def often(equation: JaxprEqn) -> float:
    return math.inf


def rule(
    kind: Kind,
    *names: str,
    reads: Callable[[JaxprEqn], float] = once_for_each_result,
    varying: Callable[..., Sequence[bool]] | None = None,
    lacks: Callable[[Any], Any] = lambda equation: None,
) -> Callable[[Function], Function]:
    def register(write: Function) -> Function:
        RULES.update(dict.fromkeys(names, Rule(write, kind, reads, varying, lacks)))
        return write

    return register


def rewrite(*names: str) -> Callable[[Function], Function]:
    """The function computes the operation from others, or returns `NotImplemented`."""

    def register(function: Function) -> Function:
        REWRITES.update(dict.fromkeys(names, function))
        return function

    return register


def parameters_for(function: Callable[..., Any], equation: JaxprEqn) -> dict[str, Any]:
    """Those that it takes. Any other might change the meaning, as in a later JAX."""
    taken = _keywords(function)
    for name, value in equation.params.items():
        if not (name in taken or name in _ADVICE or value is None):
            raise Unsupported(equation, f"has no rule for its parameter {name}")
    return {name: value for name, value in equation.params.items() if name in taken}


def check_types(equation: JaxprEqn) -> None:
    if equation.effects:
        raise Unsupported(equation, "has a side effect")
    check_arrays((x.aval for x in (*equation.invars, *equation.outvars)), equation)


def check_arrays(types: Iterable[Any], equation: JaxprEqn | None = None) -> None:
    for kind in types:
        if not isinstance(kind, jax.core.ShapedArray) or not _is_known(kind.dtype):
            raise Unsupported(equation, f"has no rule for {kind}")
        if math.prod(kind.shape) > _MOST_ELEMENTS:
            raise Unsupported(equation, "has no rule for so large an array")


@cache
def _is_known(dtype: Any) -> bool:
    return str(dtype) in _DTYPES


@cache
def _keywords(function: Callable[..., Any]) -> set[str]:
    listed = inspect.signature(function).parameters.values()
    return {x.name for x in listed if x.kind == x.KEYWORD_ONLY}
