"""Decides which arrays are stored, and which loop computes each.

A kernel is one loop over the elements of some arrays of one shape, or one statement. A formula that
one kernel reads, each element once, is written into that kernel and never stored.
"""

import dataclasses
from collections import defaultdict
from typing import NamedTuple

from onlinrel_jax.backend.native.arrays import squeezed
from onlinrel_jax.backend.native.block import Block
from onlinrel_jax.backend.native.indices import Shape
from onlinrel_jax.backend.native.registry import RULES, Kind, size_of
from onlinrel_jax.jaxprs.graph import Node

_DEEPEST = 100  # A formula is written by recursion, and Python's stack is short.
_MOST_USES_OF_A_VIEW = 32
_LONG_CHAIN = 40


@dataclasses.dataclass(eq=False)
class Kernel:
    position: int
    shape: Shape | None  # None for a statement.
    nodes: list[Node] = dataclasses.field(default_factory=list)  # The last comes first.
    stored: list[int] = dataclasses.field(default_factory=list)
    last_to_read: list[int] = dataclasses.field(default_factory=list)
    may_overwrite: list[int] = dataclasses.field(default_factory=list)  # Among those.


class Use(NamedTuple):
    kernel: Kernel
    path: tuple[tuple[int, int], ...] = ()  # The operands on the way that change the place.
    repeats: bool = False


def kernels_of(block: Block) -> list[Kernel]:
    """In order. The last is for the block's outputs."""
    kernels = [last := Kernel(len(block.nodes), None)]
    uses: defaultdict[int, set[Use]] = defaultdict(set)
    depths: defaultdict[int, int] = defaultdict(int)
    for variable in block.outputs:
        uses[variable].add(Use(last, repeats=True))
    in_memory, long_chains = list(block.inputs), _ends_of_long_chains(block)

    for position, node in reversed(list(enumerate(block.nodes))):
        rule, result = RULES[node.name], node.outputs[0]
        shape = None if rule.kind == Kind.STATEMENT else squeezed(block.types[result].shape)
        own, depth = uses[result], depths[result] + (5 if rule.kind == Kind.FORMULA else 1)
        is_free = shape and depth < _DEEPEST and rule.kind != Kind.LOOKUP
        is_apart = result in long_chains and any(use.path for use in own)
        if is_apart or not (is_free and _can_be_inlined(rule.kind, own)):
            if not (is_free and (kernel := _kernel_to_join(shape, own))):
                kernels.append(kernel := Kernel(position, shape))
                depth = 0
            kernel.stored += node.outputs
            in_memory += node.outputs
            own = {Use(kernel)}
        for kernel in {use.kernel for use in own}:
            kernel.nodes.append(node)
        reads = rule.reads(node.equation)
        for number, variable in enumerate(node.inputs):
            repeats = reads > size_of(node.equation.invars[number])
            step = () if rule.kind == Kind.POINTWISE and not repeats else ((position, number),)
            uses[variable] |= {Use(x.kernel, x.path + step, x.repeats or repeats) for x in own}
            depths[variable] = max(depths[variable], depth)

    for variable in in_memory:
        if own := uses[variable]:
            reader = max((use.kernel for use in own), key=lambda x: x.position)
            reader.last_to_read.append(variable)
            reader.may_overwrite += [variable] * _can_be_overwritten(reader, own)
    return kernels[::-1]


def _ends_of_long_chains(block: Block) -> set[int]:
    """In a loop of their own, several places are computed abreast. Within a sum they are not."""
    lengths: defaultdict[int, int] = defaultdict(int)
    for node in block.nodes:
        if RULES[node.name].kind == Kind.POINTWISE:
            size = size_of(node.equation.outvars[0])
            before = (lengths[x] for x in node.inputs if block.types[x].size == size)
            lengths[node.outputs[0]] = 1 + max(before, default=0)
    return {variable for variable, length in lengths.items() if length >= _LONG_CHAIN}


def _can_be_inlined(kind: Kind, uses: set[Use]) -> bool:
    if kind == Kind.VIEW:
        return len(uses) <= _MOST_USES_OF_A_VIEW
    return len(uses) == 1 and not next(iter(uses)).repeats


def _kernel_to_join(shape: Shape | None, uses: set[Use]) -> Kernel | None:
    """Its first reader, if that reads each element in the turn for the same place."""
    first = min((use.kernel for use in uses), key=lambda x: x.position)
    fits = first.shape == shape and not any(use.path for use in uses if use.kernel is first)
    return first if fits else None


def _can_be_overwritten(reader: Kernel, uses: set[Use]) -> bool:
    paths = [use.path for use in uses if use.kernel is reader]
    if reader.shape is None:  # It must be just one operand of the statement, and as it is.
        return len(paths) == 1 and len(paths[0]) == 1
    return not any(paths)
