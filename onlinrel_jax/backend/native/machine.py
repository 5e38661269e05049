"""Turns LLVM's text into machine code for a processor, and loads that."""

import ctypes
import hashlib
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm

from onlinrel_jax.backend import disk_cache

ENTRY = "run"
# The text comes fused and unrolled, so a few passes will do.
PASSES = "sroa instruction_combine simplify_cfg dead_code_elimination"
_FLUSHING = {
    "x86_64": (
        """%mode = alloca i32
        %flushing = alloca i32
        call void @llvm.x86.sse.stmxcsr(ptr %mode)
        %was = load i32, ptr %mode
        %is = or i32 %was, u0x8040
        store i32 %is, ptr %flushing
        call void @llvm.x86.sse.ldmxcsr(ptr %flushing)""",
        "call void @llvm.x86.sse.ldmxcsr(ptr %mode)",
    ),
    "aarch64": (
        """%was = call i64 @llvm.aarch64.get.fpcr()
        %is = or i64 %was, u0x1000000
        call void @llvm.aarch64.set.fpcr(i64 %is)""",
        "call void @llvm.aarch64.set.fpcr(i64 %was)",
    ),
}


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    @property
    def lanes(self) -> int:
        """A register of float32, or two of NEON's. Wider gains a tenth, and compiles longer."""
        return 16 if "+avx512f" in self.features.split(",") else 8

    @property
    def flushing(self) -> tuple[str, str]:
        """The code that makes numbers too small to be normal count as 0, and that which ends it.

        So they do in XLA. They would take a hundred times as long.
        """
        return _FLUSHING.get(self.triple.split("-")[0].replace("arm64", "aarch64"), ("", ""))

    @property
    def is_supported(self) -> bool:
        return any(self.flushing) and any(x in self.triple for x in ("linux", "apple"))

    def target(self) -> llvm.TargetMachine:
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, opt=2, jit=True)


@cache
def this_processor() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def machine_code(text: str, processor: Processor) -> bytes:
    def compiled() -> bytes:
        target = processor.target()
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = processor.triple, str(target.target_data)
            optimise(module, target, PASSES)
            return target.emit_object(module)

    return kept(text, processor, compiled)


def optimise(module: llvm.ModuleRef, target: llvm.TargetMachine, names: str) -> None:
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    for name in names.split():
        getattr(passes, f"add_{name}_pass")()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    passes.run(module, llvm.create_pass_builder(target, options))


def kept(text: str, hardware: object, compiled: Callable[[], bytes]) -> bytes:
    key = repr((llvmlite.__version__, PASSES, hardware)) + text
    return disk_cache.kept(hashlib.sha256(key.encode()).hexdigest(), compiled)


class Loaded:
    """A function of two addresses, which runs without Python's lock. Its code goes with it."""

    def __init__(self, code: bytes, processor: Processor) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), processor.target())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        kind = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
        self.call: Callable[[int, int], None] = kind(self._engine.get_function_address(ENTRY))
