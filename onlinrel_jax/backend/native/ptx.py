"""A program as a GPU's kernel, with one run in each thread. So no value is a vector."""

from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from jax.extend.core import ClosedJaxpr

from onlinrel_jax.backend.native import rewrites, rules  # noqa: F401
from onlinrel_jax.backend.native.arrays import Buffer, held_as
from onlinrel_jax.backend.native.machine import ENTRY, PASSES, kept, optimise
from onlinrel_jax.backend.native.memory import Stack
from onlinrel_jax.backend.native.registry import Unsupported
from onlinrel_jax.backend.native.translate import Translator

_TRIPLE = "nvptx64-nvidia-cuda"
_OLDEST_CARD = "sm_75"  # The driver compiles its PTX for any later one.
_LARGEST_FRAME = 2**16  # The driver sets one aside for each of some 270,000 threads.

_KERNEL = """define ptx_kernel void @{name}(i32 %runs, ptr %outside) #0 {{
find:
%block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
%threads = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
%thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
%first = mul i32 %block, %threads
%run = add i32 %first, %thread
{entry}
%has_a_run = icmp ult i32 %run, %runs
br i1 %has_a_run, label %entry, label %end
entry:
{lines}
br label %end
end:
ret void
}}
attributes #0 = {{ nounwind "denormal-fp-math-f32"="preserve-sign,preserve-sign" }}"""


def kernel_text(program: ClosedJaxpr, shared: int) -> tuple[str, list[np.ndarray]]:
    """LLVM's text, and its constants. It takes the addresses of arguments, results and those."""
    translator = Translator(memory := Stack())
    block, code, inputs = translator.block(program), memory.code, program.in_avals

    def of_all(kind: Any) -> Buffer:
        return memory.shared(kind.shape, held_as(kind.dtype))

    def own(kind: Any) -> Buffer:
        return memory.row(of_all(kind), "%run")

    def local(x: Buffer) -> Buffer:
        """The card lays threads' stacks side by side, so a warp reads them at one go."""
        return memory.take(x.shape, x.dtype, False).fill(x)

    given = [*map(of_all, inputs[:shared]), *(local(own(x)) for x in inputs[shared:])]
    results = list(map(own, program.out_avals))
    translator.run(block, given, results)
    if memory.bytes > _LARGEST_FRAME:
        raise Unsupported(None, f"would need {memory.bytes:,} bytes for each thread of a GPU")
    kernel = _KERNEL.format(name=ENTRY, entry="\n".join(code.entry), lines="\n".join(code.lines))
    return "\n".join([*code.declarations.values(), kernel]), memory.constants


def as_ptx(text: str) -> bytes:
    def compiled() -> bytes:
        from cuda.pathfinder import find_bitcode_lib

        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        # The driver optimises anyway, and LLVM's own next level takes twenty times as long.
        target = llvm.Target.from_triple(_TRIPLE).create_target_machine(_OLDEST_CARD, opt=0)
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            for function in module.functions:  # NVIDIA's library has the C library's.
                if function.is_declaration and not function.name.startswith("llvm."):
                    function.name = "__nv_" + function.name
            module.triple, module.data_layout = _TRIPLE, str(target.target_data)
            library = llvm.parse_bitcode(Path(find_bitcode_lib("device")).read_bytes(), context)
            library.triple, library.data_layout = module.triple, module.data_layout
            module.link_in(library)
            for function in module.functions:
                if not (function.is_declaration or function.name == ENTRY):
                    function.linkage = "internal"
            optimise(module, target, f"global_dead_code_eliminate always_inliner {PASSES}")
            return target.emit_assembly(module).encode()

    return kept(text, _OLDEST_CARD, compiled)
