"""Reading and writing at computed places. Every index is clamped, so none can leave its array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode

from onlinrel_jax.backend.native.arrays import Array, Buffer, held_as, only_element
from onlinrel_jax.backend.native.code import BOOL, INT32, Code, Value, constant
from onlinrel_jax.backend.native.indices import Index, Place, Shape, each, merged
from onlinrel_jax.backend.native.registry import Kind, often, rule
from onlinrel_jax.backend.native.rules import arithmetic
from onlinrel_jax.backend.native.rules.arithmetic import both, compare, convert, maximum, minimum
from onlinrel_jax.backend.native.rules.pointwise import Element
from onlinrel_jax.backend.native.translate import Site

_JOINS: dict[str, arithmetic.Binary] = {
    "scatter": lambda code, old, new: new,
    "scatter-add": arithmetic.add,
    "scatter-sub": arithmetic.subtract,
    "scatter-mul": arithmetic.multiply,
    "scatter-min": minimum,
    "scatter-max": maximum,
}


def clamped(code: Code, start: Value, last: int) -> tuple[Index, Value]:
    """The nearest index from 0 to `last`, and whether that is `start` itself."""
    top = constant(min(last, np.iinfo(start.dtype).max), start.dtype)
    nearest = minimum(code, maximum(code, start, constant(0, start.dtype)), top)
    index = Index.of(convert(code, nearest, INT32)) if last else Index()
    return index, compare("eq", code, nearest, start)


def _corner(x: Array, window: Shape, starts: Sequence[Array]) -> list[Index]:
    axes = zip(starts, x.shape, window, strict=True)
    return [clamped(x.code, only_element(start), n - size)[0] for start, n, size in axes]


def _moved(corner: Sequence[Index], place: Sequence[Index]) -> Place:
    return tuple(start + index for start, index in zip(corner, place, strict=True))


@rule(Kind.LOOKUP, "dynamic_slice", reads=often)
def _read_window(site: Site, x: Array, *starts: Array, slice_sizes: Shape) -> Element:
    corner = _corner(x, site.shape, starts)
    return lambda place: x[_moved(corner, place)]


@rule(Kind.STATEMENT, "dynamic_update_slice", reads=often)
def _write_window(site: Site, x: Array, window: Array, *starts: Array) -> list[Buffer]:
    result, corner = site.starting_as(0), _corner(x, window.shape, starts)

    def turn(place: Place) -> None:
        result[_moved(corner, place)] = window[place]

    each(site.code, window.shape, turn)
    return [result]


def _unusual(equation: Any) -> Any:
    if equation.primitive.name == "scatter" and equation.params["update_jaxpr"] is not None:
        return "applying a function"
    if equation.params["mode"].name not in ("CLIP", "FILL_OR_DROP", "PROMISE_IN_BOUNDS"):
        return f"the mode {equation.params['mode'].name}"
    return not equation.invars[0].aval.size and "an empty array"


def _filler(value: Any, gather: Any) -> Any:
    dtype = gather.invars[0].aval.dtype
    if held_as(dtype) != dtype:
        return int(value) * (1 + 2**32)  # In both words of a key.
    with np.errstate(invalid="ignore"):
        return np.asarray(value).astype(dtype).item()


def _located(
    x: Array, starts: Array, windows: Shape, place: Place, numbers: Sequence[Shape]
) -> tuple[Place, Value]:
    """Where in `x` an element of the windows lies, and whether its whole window is inside.

    A gather's and a scatter's dimension numbers mean the same, under other names.
    """
    within, collapsed, started, batched, batched_starts = numbers
    code, rank, single = x.code, len(x.shape), (*collapsed, *batched)
    which = tuple(index for axis, index in enumerate(place) if axis not in within)
    firsts = [Index()] * len(collapsed) + [which[axis] for axis in batched_starts]
    found = list(merged(rank, single, firsts, [place[axis] for axis in within]))
    lengths = dict(zip(sorted(set(range(rank)) - set(single)), within, strict=True))
    is_inside = constant(True, BOOL)
    for number, axis in enumerate(started):
        length = windows[lengths[axis]] if axis in lengths else 1
        start, fits = clamped(code, starts[*which, Index(number)], x.shape[axis] - length)
        found[axis], is_inside = found[axis] + start, both(code, is_inside, fits)
    return tuple(found), is_inside


@rule(Kind.LOOKUP, "gather", reads=often, lacks=_unusual)
def _gather(
    site: Site,
    x: Array,
    starts: Array,
    *,
    dimension_numbers: Any,
    slice_sizes: Shape,
    mode: GatherScatterMode,
    fill_value: Any,
) -> Element:
    fills = mode == GatherScatterMode.FILL_OR_DROP
    outside = fills and constant(_filler(fill_value, site.node.equation), x.dtype)

    def element(place: Place) -> Value:
        source, is_inside = _located(x, starts, site.shape, place, dimension_numbers)
        return site.code.select(is_inside, x[source], outside) if outside else x[source]

    return element


@rule(Kind.STATEMENT, *_JOINS, reads=often, lacks=_unusual)
def _scatter(
    site: Site,
    x: Array,
    starts: Array,
    updates: Array,
    *,
    dimension_numbers: Any,
    mode: GatherScatterMode,
    update_jaxpr: Any,
    update_consts: Any,
) -> list[Buffer]:
    code, result, join = site.code, site.starting_as(0), _JOINS[site.node.name]

    def turn(place: Place) -> None:
        target, is_inside = _located(x, starts, updates.shape, place, dimension_numbers)
        new = join(code, old := result.element(target), updates[place])
        result[target] = new if mode == GatherScatterMode.CLIP else code.select(is_inside, new, old)

    each(code, updates.shape, turn)
    return [result]
