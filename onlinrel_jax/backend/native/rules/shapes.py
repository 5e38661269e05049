"""Operations that move elements to places that are known in advance."""

from typing import Any

import numpy as np

from onlinrel_jax.backend.native.arrays import KEY, Array, Buffer, filled, only_element
from onlinrel_jax.backend.native.code import Value, constant
from onlinrel_jax.backend.native.indices import Index, Place, Shape, each, merged
from onlinrel_jax.backend.native.registry import Kind, often, rule
from onlinrel_jax.backend.native.rules.arithmetic import convert, either, shift
from onlinrel_jax.backend.native.rules.pointwise import Element
from onlinrel_jax.backend.native.translate import Site

_WORD = np.dtype(np.uint32)


@rule(Kind.VIEW, "iota")
def _iota(site: Site, *, dimension: int) -> Element:
    return lambda place: convert(site.code, place[dimension].value(site.code), site.dtype)


@rule(Kind.VIEW, "broadcast_in_dim")
def _broadcast(site: Site, x: Array, *, broadcast_dimensions: Shape) -> Element:
    axes = list(zip(broadcast_dimensions, x.shape, strict=True))
    return lambda place: x[tuple(Index() if n == 1 else place[axis] for axis, n in axes)]


@rule(Kind.VIEW, "transpose")
def _transpose(site: Site, x: Array, *, permutation: Shape) -> Element:
    return lambda place: x[merged(len(place), permutation, place, ())]


@rule(Kind.VIEW, "reshape")
def _reshape(site: Site, x: Array) -> Element:
    return x.reshaped(site.shape).__getitem__


@rule(Kind.VIEW, "rev")
def _reverse(site: Site, x: Array, *, dimensions: Shape) -> Element:
    def source(axis: int, index: Index) -> Index:
        return index * -1 + (x.shape[axis] - 1) if axis in dimensions else index

    return lambda place: x[tuple(source(*own) for own in enumerate(place))]


@rule(Kind.VIEW, "slice")
def _slice(
    site: Site, x: Array, *, start_indices: Shape, limit_indices: Shape, strides: Shape | None
) -> Element:
    return lambda place: x[_stretched(place, start_indices, strides or (1,) * len(place))]


@rule(Kind.STATEMENT, "concatenate", reads=lambda equation: 0)
def _concatenate(site: Site, *parts: Array, dimension: int) -> list[Buffer]:
    result, start = site.new(), [0] * len(site.shape)
    for part in parts:
        _copy(part, result, start, [1] * len(start))
        start[dimension] += part.shape[dimension]
    return [result]


@rule(Kind.STATEMENT, "pad", reads=often)
def _pad(site: Site, x: Array, padding: Array, *, padding_config: Any) -> list[Buffer]:
    """Negative widths have been rewritten."""
    result = site.new().fill(filled(site.code, site.shape, only_element(padding)))
    _copy(x, result, [own[0] for own in padding_config], [own[2] + 1 for own in padding_config])
    return [result]


@rule(Kind.FORMULA, "random_wrap", reads=often)
def _key_of_words(site: Site, words: Array, *, impl: Any) -> Element:
    def element(place: Place) -> Value:
        code = site.code
        low, high = (convert(code, words[*place, Index(word)], KEY) for word in (0, 1))
        return either(code, low, shift("shl", code, high, constant(32, KEY)))

    return element


@rule(Kind.VIEW, "random_unwrap")
def _words_of_key(site: Site, keys: Array) -> Element:
    def element(place: Place) -> Value:
        code = site.code
        bits = convert(code, (place[-1] * 32).value(code), KEY)
        return convert(code, shift("lshr", code, keys[place[:-1]], bits), _WORD)

    return element


def _stretched(place: Place, starts: Any, strides: Any) -> Place:
    axes = zip(place, starts, strides, strict=True)
    return tuple(index * int(stride) + int(start) for index, start, stride in axes)


def _copy(part: Array, whole: Buffer, starts: Any, strides: Any) -> None:
    def turn(place: Place) -> None:
        whole[_stretched(place, starts, strides)] = part[place]

    each(part.code, part.shape, turn)
