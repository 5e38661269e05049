"""Functions of single values, with the meaning that JAX gives them at every input."""

from collections.abc import Callable
from functools import partial

import numpy as np

from onlinrel_jax.backend.native.code import BOOL, Code, Value, constant, scalar_type

Binary = Callable[[Code, Value, Value], Value]


def _by_kind(floats: str, integers: str, flags: str) -> Binary:
    opcodes = {"f": f"{floats} contract", "b": flags}  # A product and a sum may be rounded once.
    return lambda code, a, b: code.binary(opcodes.get(a.dtype.kind, integers), a, b)


add = _by_kind("fadd", "add", "or")
subtract = _by_kind("fsub", "sub", "xor")
multiply = _by_kind("fmul", "mul", "and")


def bitwise(opcode: str, code: Code, a: Value, b: Value) -> Value:
    return code.binary(opcode, a, b)


both, either, just_one = (partial(bitwise, opcode) for opcode in ("and", "or", "xor"))


def negation(code: Code, x: Value) -> Value:
    return just_one(code, x, constant(-1, x.dtype))


def compare(relation: str, code: Code, a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return code.binary("fcmp " + ("une" if relation == "ne" else "o" + relation), a, b, BOOL)
    sign = "" if relation in ("eq", "ne") else _sign(a)
    return code.binary(f"icmp {sign}{relation}", a, b, BOOL)


def extreme(which: str, code: Code, a: Value, b: Value, flags: str = "") -> Value:
    """The "max" or the "min", and NaN if either is."""
    if a.dtype.kind == "f":
        return code.intrinsic(f"{which}imum", a, b, flags=flags)
    return code.intrinsic(_sign(a) + which, a, b)


maximum, minimum = partial(extreme, "max"), partial(extreme, "min")


def from_c(name: str, code: Code, *operands: Value) -> Value:
    """A function of the C library, with one call for each lane."""
    first, *_ = values = code.alike(*operands)
    name, kind = name + "f" * (first.dtype.itemsize == 4), scalar_type(first.dtype)
    listed = ", ".join([kind] * len(values))
    code.declarations[name] = f"declare {kind} @{name}({listed}) nounwind willreturn memory(none)"

    def call(*numbers: str) -> str:
        return code.pure(f"call {kind} @{name}({', '.join(f'{kind} {x}' for x in numbers)})")

    if not first.varies:
        return first._replace(text=call(*(x.text for x in values)))
    result = first._replace(text="poison")
    for lane in range(code.lanes):
        own = call(*(code.pure(f"extractelement {code.typed(x)}, i32 {lane}") for x in values))
        text = code.pure(f"insertelement {code.typed(result)}, {kind} {own}, i32 {lane}")
        result = result._replace(text=text)
    return result


def divide(which: str, code: Code, a: Value, b: Value) -> Value:
    """The "div" or the "rem". Where a processor would trap, x / 0 is −1 and x % 0 is x."""
    if a.dtype.kind == "f":
        return code.binary("fdiv", a, b) if which == "div" else from_c("fmod", code, a, b)
    zero, one, ones = (constant(x, a.dtype) for x in (0, 1, -1))
    traps = by_zero = compare("eq", code, b, zero)
    if a.dtype.kind == "i":
        is_lowest = compare("eq", code, a, constant(np.iinfo(a.dtype).min, a.dtype))
        traps = either(code, by_zero, both(code, is_lowest, compare("eq", code, b, ones)))
    result = code.binary(_sign(a) + which, a, code.select(traps, one, b))
    return code.select(by_zero, ones if which == "div" else a, result)


def shift(opcode: str, code: Code, x: Value, by: Value) -> Value:
    last = constant(8 * x.dtype.itemsize - 1, x.dtype)
    if opcode == "ashr":
        return code.binary(opcode, x, code.intrinsic("umin", by, last))
    if by.text.isdigit() and int(by.text) <= int(last.text):
        return code.binary(opcode, x, by)
    fits = code.binary("icmp ule", by, last, BOOL)
    return code.select(fits, code.binary(opcode, x, by), constant(0, x.dtype))


def convert(code: Code, x: Value, dtype: np.dtype) -> Value:
    """A float becomes the nearest integer towards 0 that there is, and NaN becomes 0."""
    old = x.dtype
    if scalar_type(old) == scalar_type(dtype):
        return x._replace(dtype=dtype)
    if dtype == BOOL:
        return compare("ne", code, x, constant(0, old))
    if old.kind == dtype.kind == "f":
        return code.cast("fpext" if dtype.itemsize > old.itemsize else "fptrunc", x, dtype)
    if dtype.kind == "f":
        return code.cast(f"{_sign(x)}itofp", x, dtype)
    if old.kind == "f":
        return _saturated(code, x, dtype)
    widen = "sext" if old.kind == "i" else "zext"
    return code.cast("trunc" if dtype.itemsize < old.itemsize else widen, x, dtype)


def _saturated(code: Code, x: Value, dtype: np.dtype) -> Value:
    """LLVM's own `fptosi.sat` works lane by lane."""
    limits = np.iinfo(dtype)
    result = code.cast("fptosi" if dtype.kind == "i" else "fptoui", x, dtype)
    for relation, edge, number in (
        ("ole", float(limits.min), limits.min),
        ("oge", float(limits.max + 1), limits.max),
        ("uno", 0.0, 0),
    ):
        is_beyond = code.binary(f"fcmp {relation}", x, constant(edge, x.dtype), BOOL)
        result = code.select(is_beyond, constant(number, dtype), result)
    return result


def _sign(x: Value) -> str:
    return "s" if x.dtype.kind == "i" else "u"
