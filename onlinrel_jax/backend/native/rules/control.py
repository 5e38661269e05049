"""Branches and loops. Where runs disagree, each part is run for its own lanes, if it has any."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr

from onlinrel_jax.backend.native.arrays import Array, Buffer, only_element
from onlinrel_jax.backend.native.code import INT32, Value, constant
from onlinrel_jax.backend.native.indices import Index
from onlinrel_jax.backend.native.registry import Kind, often, rule
from onlinrel_jax.backend.native.rules.arithmetic import add, both, compare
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


def _cond_varies(translator: Translator, flags: list[bool], equation: Any) -> list[bool]:
    blocks = map(translator.block, equation.params["branches"])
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
        given_back = (1 + block.inputs.index(x) for block, x in pairs if x in block.inputs)
        operand, buffer = site.in_place_of_any(given_back, result)
        if operand is not None:
            kept[operand - 1] = result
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


def _while_varies(translator: Translator, flags: list[bool], equation: Any) -> list[bool]:
    parameters = equation.params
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


def _counts(equation: Any) -> tuple[int, int]:
    """Of a scan's steady operands, and of its carry. What is scanned has one more axis."""
    body = equation.params["jaxpr"]
    whole, carried = (
        sum(x.aval.ndim == own.ndim for x, own in zip(outer, inner, strict=True))
        for outer, inner in ((equation.invars, body.in_avals), (equation.outvars, body.out_avals))
    )
    return whole - carried, carried


def _scan_varies(translator: Translator, flags: list[bool], equation: Any) -> list[bool]:
    steady, carry, rows = _parted(flags, *_counts(equation))
    body = translator.block(equation.params["jaxpr"])
    while True:
        results = translator.outputs_vary(body, steady + carry + rows)
        if (after := [was or now for was, now in zip(carry, results, strict=False)]) == carry:
            return carry + results[len(carry) :]
        carry = after


@rule(Kind.STATEMENT, "scan", reads=often, varying=_scan_varies)
def _scan(site: Site, *operands: Array, jaxpr: ClosedJaxpr, length: int, reverse: bool) -> Any:
    translator, code, counts = site.translator, site.code, _counts(site.node.equation)
    of_body, first, scanned = _parted(list(range(len(operands))), *counts)
    carry = [site.starting_as(operand, result) for result, operand in enumerate(first)]
    # A row is not needed once its turn is over, so a stack of results may take its place.
    stacks, given = [], list(operands)
    for result in range(len(carry), len(site.varies)):
        operand, buffer = site.in_place_of_any(scanned, result)
        if operand is not None:
            given[operand] = buffer
        stacks.append(buffer)
    if not length:
        return carry + stacks
    ahead, body = translator.block(jaxpr).hoisted(len(of_body))
    steady = translator.results(ahead, operands[: len(of_body)])

    def turn(count: Value) -> tuple[Value, list[Value]]:
        index = Index.of(count) * -1 + (length - 1) if reverse else Index.of(count)
        rows = [given[x].row(index) for x in scanned]
        into = carry + [x.row(index) for x in stacks]
        translator.run(body, [*steady, *operands[: len(of_body)], *carry, *rows], into)
        count = add(code, count, constant(1, INT32))
        return compare("ne", code, count, constant(length, INT32)), [count]

    code.loop(turn, [constant(0, INT32)])
    for buffer in steady:
        translator.memory.give_back(buffer)
    return carry + stacks


def _parted(items: list[Any], first: int, second: int) -> tuple[list[Any], list[Any], list[Any]]:
    return items[:first], items[first : first + second], items[first + second :]
