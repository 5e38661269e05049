"""Writes a block's code, kernel by kernel, and overwrites each buffer as soon as it may."""

import dataclasses
from collections import ChainMap
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr

from onlinrel_jax.backend.native.arrays import (
    KEY,
    Array,
    Buffer,
    Formula,
    filled,
    held_as,
    in_a_register,
)
from onlinrel_jax.backend.native.block import Block
from onlinrel_jax.backend.native.code import BOOL, Code, constant
from onlinrel_jax.backend.native.indices import Place, Shape, each_abreast
from onlinrel_jax.backend.native.memory import Memory
from onlinrel_jax.backend.native.registry import RULES, Kind, parameters_for
from onlinrel_jax.backend.native.schedule import Kernel, kernels_of
from onlinrel_jax.jaxprs.graph import Node


class Translator:
    def __init__(self, memory: Memory) -> None:
        self.code, self.memory = memory.code, memory
        self.active = constant(True, BOOL)  # The lanes in the branches and loops around here.
        self._blocks: dict[ClosedJaxpr, Block] = {}
        self._varying: dict[tuple[Block, tuple[bool, ...]], set[int]] = {}

    def block(self, program: ClosedJaxpr) -> Block:
        if program not in self._blocks:
            self._blocks[program] = Block(program)
        return self._blocks[program]

    def varying(self, block: Block, inputs: Sequence[bool]) -> set[int]:
        """The variables that may differ from run to run, if those inputs do."""
        if (key := (block, tuple(inputs))) not in self._varying:
            varying = {x for x, varies in zip(block.inputs, inputs, strict=True) if varies}
            for node in block.nodes:
                flags, rule = [x in varying for x in node.inputs], RULES[node.name]
                if rule.varying:
                    flags = list(rule.varying(self, flags, node.equation))
                    varying.update(x for x, own in zip(node.outputs, flags, strict=True) if own)
                elif any(flags):
                    varying.update(node.outputs)
            self._varying[key] = varying
        return self._varying[key]

    def outputs_vary(self, block: Block, inputs: Sequence[bool]) -> list[bool]:
        return list(map(self.varying(block, inputs).__contains__, block.outputs))

    def run(self, block: Block, arguments: Sequence[Array], into: Sequence[Buffer]) -> None:
        """An argument that is itself among `into` may be overwritten early."""
        _Frame(self, block, arguments, into).write()

    def results(self, block: Block, arguments: Sequence[Array]) -> list[Buffer]:
        flags = self.outputs_vary(block, [x.varies for x in arguments])
        types = (block.types[x] for x in block.outputs)
        into = [self.take(kind, varies) for kind, varies in zip(types, flags, strict=True)]
        self.run(block, arguments, into)
        return into

    def take(self, kind: Any, varies: bool) -> Buffer:
        return self.memory.take(kind.shape, held_as(kind.dtype), varies)

    def constant(self, value: Any, kind: Any) -> Array:
        numbers = on_host(value, kind.dtype)
        if numbers.size == 1:
            return filled(self.code, kind.shape, constant(numbers.flat[0], numbers.dtype))
        return self.memory.shared(kind.shape, numbers.dtype, numbers)


def on_host(array: Any, dtype: Any) -> np.ndarray:
    if held_as(dtype) == dtype:
        return np.asarray(array, dtype, order="C")
    return np.asarray(jax.random.key_data(array), order="C").view(KEY)[..., 0]


@dataclasses.dataclass(frozen=True)
class Site:
    """All that a rule is told beside its operands and parameters."""

    translator: Translator
    node: Node
    operands: list[Array]
    varies: list[bool]  # For each result.
    spare: dict[int, Buffer]  # The operands, by number, that it may overwrite.

    @property
    def code(self) -> Code:
        return self.translator.code

    @property
    def shape(self) -> Shape:
        return self._type(0).shape

    @property
    def dtype(self) -> np.dtype:
        return held_as(self._type(0).dtype)

    def new(self, result: int = 0) -> Buffer:
        return self.translator.take(self._type(result), self.varies[result])

    def reused(self, operand: int, result: int) -> Buffer | None:
        """That operand's own buffer, if it can become that result's."""
        kind, buffer = self._type(result), self.spare.get(operand)
        wanted = kind.shape, held_as(kind.dtype), self.varies[result]
        if buffer is None or (self.operands[operand].shape, buffer.dtype, buffer.varies) != wanted:
            return None
        return self.spare.pop(operand).reshaped(kind.shape)

    def in_place_of_any(self, operands: Iterable[int], result: int) -> tuple[int | None, Buffer]:
        """The first of these operands whose buffer can be reused, with that; or else a new one."""
        for operand in operands:
            if buffer := self.reused(operand, result):
                return operand, buffer
        return None, self.new(result)

    def starting_as(self, operand: int, result: int = 0) -> Buffer:
        return self.reused(operand, result) or self.new(result).fill(self.operands[operand])

    def _type(self, result: int) -> Any:
        return self.node.equation.outvars[result].aval


class _Frame:
    def __init__(
        self, translator: Translator, block: Block, given: Sequence[Array], into: Sequence[Buffer]
    ) -> None:
        self.translator, self.code, self.block, self.into = translator, translator.code, block, into
        self.varying = translator.varying(block, [x.varies for x in given])
        self.wanted = dict(zip(block.outputs, into, strict=True))
        self.lent = {x.address for x in into}
        self.arrays: dict[int, Array] = {}
        self.owned: dict[int, Buffer] = {}  # The buffers that it may overwrite, by what they hold.
        self.read = {x for node in block.nodes for x in node.inputs}.union(block.outputs)
        for variable, array in zip(block.inputs, given, strict=True):
            self._keep(variable, array, isinstance(array, Buffer) and array.address in self.lent)
        for variable in sorted(self.read.intersection(block.constants)):
            value, kind = block.constants[variable], block.types[variable]
            self.arrays[variable] = translator.constant(value, kind)

    def write(self) -> None:
        *kernels, last = kernels_of(self.block)
        for kernel in kernels:
            with self.code.scope():
                arrays = self._formulas(kernel)
                write = self._statement if kernel.shape is None else self._loop
                results = write(kernel, arrays)
            taken = {x.address for x in results if isinstance(x, Buffer)}
            for variable in kernel.last_to_read:
                if (buffer := self.owned.pop(variable, None)) and buffer.address not in taken:
                    self._release(buffer)
            for variable, array in zip(kernel.stored, results, strict=True):
                self._keep(variable, array, isinstance(array, Buffer))
        arrays = self._formulas(last)
        self._hand_over([arrays[x] for x in self.block.outputs])
        for buffer in self.owned.values():
            self._release(buffer)

    def _keep(self, variable: int, array: Any, is_owned: bool) -> None:
        if variable in self.read and array.size == 1:
            self.arrays[variable] = in_a_register(array)
        elif variable in self.read:
            self.arrays[variable] = array
            self.owned |= {variable: array} if is_owned else {}
        elif is_owned:
            self._release(array)

    def _release(self, buffer: Buffer) -> None:
        if buffer.address not in self.lent:
            self.translator.memory.give_back(buffer)

    def _formulas(self, kernel: Kernel) -> dict[int, Array]:
        """The arrays that the kernel reads or computes, short of a statement's results."""
        arrays: Any = ChainMap({}, self.arrays)
        for node in reversed(kernel.nodes):
            if (rule := RULES[node.name]).kind != Kind.STATEMENT:
                site = self._site(node, arrays, [])
                element = rule.write(site, *site.operands, **self._parameters(node))
                arrays[node.outputs[0]] = Formula(
                    self.code, site.shape, site.dtype, site.varies[0], element, tuple(site.operands)
                )
        return arrays

    def _statement(self, kernel: Kernel, arrays: dict[int, Array]) -> list[Any]:
        site = self._site(node := kernel.nodes[0], arrays, kernel.may_overwrite)
        return RULES[node.name].write(site, *site.operands, **self._parameters(node))

    def _loop(self, kernel: Kernel, arrays: dict[int, Array]) -> list[Any]:
        if not (shape := kernel.shape):
            return [in_a_register(arrays[x]) for x in kernel.stored]
        formulas = [arrays[x].reshaped(shape) for x in kernel.stored]
        buffers = self._buffers_for(kernel, formulas)

        def turn(place: Place) -> None:
            values = [x[place] for x in formulas]  # All before any is overwritten.
            for buffer, value in zip(buffers, values, strict=True):
                buffer[place] = value

        each_abreast(self.code, shape, turn)
        return buffers

    def _buffers_for(self, kernel: Kernel, formulas: list[Array]) -> list[Buffer]:
        """Where the block wants each, or else in place of what it is computed from."""
        spare = [self.owned[x] for x in kernel.may_overwrite if x in self.owned]
        spare.sort(key=lambda x: x.address not in self.lent)
        busy = {x.address for x in self.owned.values()} - {x.address for x in spare}
        buffers: dict[int, Buffer] = {}
        for choices in (lambda x: [self.wanted[x]] if x in self.wanted else [], lambda x: spare):
            for variable, formula in zip(kernel.stored, formulas, strict=True):
                for x in () if variable in buffers else choices(variable):
                    fits = (x.dtype, x.varies) == (formula.dtype, formula.varies)
                    if fits and x.address not in busy:
                        buffers[variable] = x.reshaped(formula.shape)
                        busy.add(x.address)
                        break
        take = self.translator.memory.take
        return [
            buffers.get(variable) or take(x.shape, x.dtype, x.varies)
            for variable, x in zip(kernel.stored, formulas, strict=True)
        ]

    def _hand_over(self, outputs: list[Array]) -> None:
        """Copy all at once: what lies in a buffer that is to be overwritten is set aside first."""
        moves = [
            (array, buffer)
            for array, buffer in zip(outputs, self.into, strict=True)
            if not (isinstance(array, Buffer) and array.address == buffer.address)
        ]
        overwritten, memory = {buffer.address for _, buffer in moves}, self.translator.memory
        aside = {
            array: memory.take(array.shape, array.dtype, array.varies).fill(array)
            for array, _ in moves
            if array.sources() & overwritten
        }
        for array, buffer in moves:
            buffer.fill(aside.get(array, array))
        for buffer in aside.values():
            memory.give_back(buffer)

    def _site(self, node: Node, arrays: dict[int, Array], spare: list[int]) -> Site:
        pairs = zip(node.inputs, node.equation.invars, strict=True)
        return Site(
            self.translator,
            node,
            operands=[arrays[x].reshaped(own.aval.shape) for x, own in pairs],  # type: ignore[attr-defined]
            varies=[x in self.varying for x in node.outputs],
            spare={
                number: self.owned[x]
                for number, x in enumerate(node.inputs)
                if x in spare and x in self.owned
            },
        )

    def _parameters(self, node: Node) -> dict[str, Any]:
        return parameters_for(RULES[node.name].write, node.equation)
