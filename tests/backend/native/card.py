"""A stand-in for NVIDIA's driver. It runs a kernel's threads on this CPU, one after another."""

import ctypes
import enum

import llvmlite.binding as llvm
import numpy as np

from onlinrel_jax.backend.native import cuda
from onlinrel_jax.backend.native.machine import (
    ENTRY,
    Loaded,
    Processor,
    machine_code,
    this_processor,
)

Status = enum.IntEnum("Status", {"CUDA_SUCCESS": 0, "CUDA_ERROR_OUT_OF_MEMORY": 2})
SUCCESS = Status.CUDA_SUCCESS
_REGISTERS = "ctaid.x", "ntid.x", "tid.x"


class Hasty(Processor):
    def target(self):
        """Scalar code takes twenty times as long to optimise."""
        kind = llvm.Target.from_triple(self.triple)
        return kind.create_target_machine(self.name, self.features, opt=0, jit=True)


def for_this_cpu(text):
    """The kernel reads its number of runs and its thread's place from an array."""
    processor, reads = this_processor(), "call i32 @llvm.nvvm.read.ptx.sreg.{}()"
    head = f"void @{ENTRY}(ptr %launch, ptr %outside) #0 {{\nfind:\n%runs = load i32, ptr %launch"
    for number, name in enumerate(_REGISTERS, start=1):
        head += f"\n%{name} = getelementptr i32, ptr %launch, i32 {number}"
        text = text.replace(reads.format(name), f"load i32, ptr %{name}")
    text = text.replace(f"ptx_kernel void @{ENTRY}(i32 %runs, ptr %outside) #0 {{\nfind:", head)
    text = text.replace("\nfind:", f"\nfind:\n{processor.flushing[0]}")
    return text.replace("\nret void", f"\n{processor.flushing[1]}\nret void").encode()


class Card:
    def __init__(self, monkeypatch):
        self.launches, self.contexts = 0, 0
        monkeypatch.setattr(cuda, "as_ptx", for_this_cpu)
        monkeypatch.setattr(cuda, "_driver", lambda: self)

    def cuInit(self, _):
        return SUCCESS, None

    cuDeviceGet = cuDevicePrimaryCtxRetain = cuDevicePrimaryCtxRelease = cuInit
    cuStreamSynchronize = cuModuleUnload = cuInit

    def cuCtxPushCurrent(self, _):
        self.contexts += 1
        return (SUCCESS,)

    def cuCtxPopCurrent(self):
        self.contexts -= 1

    def cuModuleLoadData(self, text):
        processor = Hasty(*this_processor())
        return SUCCESS, Loaded(machine_code(text[:-1].decode(), processor), processor)

    def cuModuleGetFunction(self, module, name):
        return SUCCESS, module

    def cuLaunchKernel(self, function, blocks, _y, _z, threads, _ty, _tz, _, stream, values, extra):
        (runs, table), types = values
        assert types == (ctypes.c_int, ctypes.c_void_p)
        self.launches += 1
        for block, thread in np.ndindex(blocks, threads):
            launch = np.array([runs, block, threads, thread], np.int32)
            function.call(launch.ctypes.data, table)
        return (SUCCESS,)
