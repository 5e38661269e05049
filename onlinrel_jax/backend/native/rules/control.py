"""Branches and loops. Where runs disagree, each part is run for its own lanes, if it has any."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr

from onlinrel_jax.backend.native.arrays import Array, Buffer, only_element
from onlinrel_jax.backend.native.code import Value, constant
from onlinrel_jax.backend.native.registry import Kind, often, rule
from onlinrel_jax.backend.native.rules.arithmetic import both, compare
from onlinrel_jax.backend.native.translate import Site, Translator


@contextlib.contextmanager
def _for_lanes(translator: Translator, lanes: Value) -> Iterator[None]:
    around = translator.active
    translator.active = lanes if lanes.varies else around
    yield
    translator.active = around


def _among_active(translator: Translator, flag: Value, varies: bool) -> Value:
    """A flag that all runs share holds for the active ones, of which there always are some."""
    code = translator.code
    return code.spread(both(code, flag, translator.active)) if varies else flag


def _cond_varies(translator: Translator, flags: list[bool], parameters: Any) -> list[bool]:
    blocks = map(translator.block, parameters["branches"])
    each = (translator.outputs_vary(block, flags[1:]) for block in blocks)
    return [flags[0] or any(own) for own in zip(*each, strict=True)]


@rule(Kind.STATEMENT, "cond", reads=often, varying=_cond_varies)
def _cond(site: Site, which: Array, *operands: Array, branches: Sequence[ClosedJaxpr]) -> Any:
    translator, code, index = site.translator, site.code, only_element(which)
    blocks = list(map(translator.block, branches))
    kept: dict[int, int] = {}  # For an operand that some branch gives back: which result it is.
    results: list[Buffer] = []
    for result, outputs in enumerate(zip(*(x.outputs for x in blocks), strict=True)):
        pairs = zip(blocks, outputs, strict=True)
        for operand in (block.inputs.index(x) for block, x in pairs if x in block.inputs):
            if buffer := site.reused(1 + operand, result):
                kept[operand] = result
                break
        else:
            buffer = site.new(result)
        results.append(buffer)

    for number, block in enumerate(blocks):
        # The last branch is also that of any index out of range.
        relation = "eq" if number < len(blocks) - 1 else "ge"
        unsigned = index._replace(dtype=np.dtype(np.uint32))
        is_taken = compare(relation, code, unsigned, constant(number, unsigned.dtype))
        lanes = _among_active(translator, is_taken, which.varies)
        with code.only_if(code.in_any_lane(lanes)), _for_lanes(translator, lanes):
            into = [x.masked(lanes) for x in results]
            given = [into[kept[k]] if k in kept else x for k, x in enumerate(operands)]
            translator.run(block, given, into)
    return results


def _while_varies(translator: Translator, flags: list[bool], parameters: Any) -> list[bool]:
    test, body = (translator.block(parameters[f"{x}_jaxpr"]) for x in ("cond", "body"))
    of_test, of_body, carry = _parted(flags, parameters["cond_nconsts"], parameters["body_nconsts"])
    while True:
        (parts_ways,) = translator.outputs_vary(test, of_test + carry)
        pairs = zip(carry, translator.outputs_vary(body, of_body + carry), strict=True)
        if (after := [parts_ways or was or becomes for was, becomes in pairs]) == carry:
            return carry
        carry = after


@rule(Kind.STATEMENT, "while", reads=often, varying=_while_varies)
def _while(
    site: Site,
    *operands: Array,
    cond_jaxpr: ClosedJaxpr,
    body_jaxpr: ClosedJaxpr,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Buffer]:
    translator, code = site.translator, site.code
    of_test, of_body, first = _parted(list(operands), cond_nconsts, body_nconsts)
    carry = [site.starting_as(cond_nconsts + body_nconsts + x, x) for x in range(len(first))]
    ahead, body = translator.block(body_jaxpr).hoisted(body_nconsts)

    def unfinished() -> Value:
        (flag,) = translator.results(translator.block(cond_jaxpr), of_test + carry)
        return _among_active(translator, only_element(flag), flag.varies)

    def turn(lanes: Value) -> tuple[Value, list[Value]]:
        with _for_lanes(translator, lanes):
            own = [x.masked(lanes) for x in carry]
            translator.run(body, [*steady, *of_body, *own], own)
            lanes = unfinished()
        return code.in_any_lane(lanes), [lanes]

    lanes = unfinished()
    with code.only_if(code.in_any_lane(lanes)), _for_lanes(translator, lanes):
        steady = translator.results(ahead, of_body)
        code.loop(turn, [lanes])
    for buffer in steady:
        translator.memory.give_back(buffer)
    return carry


def _parted(items: list[Any], first: int, second: int) -> tuple[list[Any], list[Any], list[Any]]:
    return items[:first], items[first : first + second], items[first + second :]
