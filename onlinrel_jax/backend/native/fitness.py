"""Whether a program is one for this compiler."""

from jax.extend.core import ClosedJaxpr, JaxprEqn

from onlinrel_jax.backend.native.block import operations
from onlinrel_jax.backend.native.registry import Unsupported, size_of
from onlinrel_jax.backend.native.rules.reductions import products_in

# With a run in each lane, such arrays leave the cache. XLA vectorises within a run instead.
_LARGE_MATRIX, _LONG_SUM, _LARGE_ARRAY = 2**12, 32, 2**17


def obstacle(program: ClosedJaxpr) -> str:
    """Why it is not, with the operation and its line; or else nothing."""
    try:
        for equation in operations(program):
            _check_size(equation)
    except Unsupported as cause:
        return cause.within(program)
    return ""


def _check_size(equation: JaxprEqn) -> None:
    if (size := max(map(size_of, equation.outvars))) >= _LARGE_ARRAY:
        raise Unsupported(equation, f"gives {size:,} numbers for each run")
    if equation.primitive.name == "dot_general":
        is_long = products_in(equation) >= _LONG_SUM * size
        if is_long and max(map(size_of, equation.invars)) >= _LARGE_MATRIX:
            raise Unsupported(equation, "multiplies large matrices")
