"""Whether a program is one for this compiler."""

from jax.extend.core import ClosedJaxpr

from onlinrel_jax.backend.native import rewrites, rules  # noqa: F401
from onlinrel_jax.backend.native.block import operations
from onlinrel_jax.backend.native.registry import Unsupported


def obstacle(program: ClosedJaxpr) -> str:
    """Why it is not, with the operation and its line; or else nothing."""
    try:
        list(operations(program))
    except Unsupported as cause:
        return cause.within(program)
    return ""
