"""Launches a kernel through NVIDIA's bindings, on JAX's own arrays and in JAX's own context."""

import contextlib
import ctypes
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr

from onlinrel_jax.backend.native.compiled import check_shapes
from onlinrel_jax.backend.native.machine import ENTRY
from onlinrel_jax.backend.native.ptx import as_ptx, kernel_text
from onlinrel_jax.core.errors import SimulationError
from onlinrel_jax.core.state import is_key

_THREADS = 64  # In a block. Few, so that a few thousand runs reach every part of the card.


class Kernel:
    """Like `Compiled`, but on the device of its last argument."""

    def __init__(self, program: ClosedJaxpr, shared: int) -> None:
        self._shared, self._lock = shared, threading.Lock()
        self._inputs: Any = program.in_avals
        self._outputs: Any = program.out_avals
        text, self._constants = kernel_text(program, shared)
        self._ptx = as_ptx(text)
        self._loaded: dict[Any, tuple[Any, list[jax.Array]]] = {}

    def __call__(self, runs: int, *arguments: Any) -> list[Any]:
        (device,) = arguments[-1].devices()
        check_shapes(arguments, self._inputs, self._shared, runs)
        given = [
            jax.random.key_data(x) if is_key(kind) else jnp.asarray(x, kind.dtype)
            for x, kind in zip(jax.device_put(arguments, device), self._inputs, strict=True)
        ]
        results = [_blank(runs, kind, device) for kind in self._outputs]
        with _context_of(device):
            function, constants = self._on(device)
            arrays = jax.block_until_ready([*given, *results, *constants])
            addresses = np.array([x.unsafe_buffer_pointer() for x in arrays], np.uint64)
            table = _put(addresses, device).block_until_ready()
            values = (runs, table.unsafe_buffer_pointer()), (ctypes.c_int, ctypes.c_void_p)
            grid, block = (-(-runs // _THREADS), 1, 1), (_THREADS, 1, 1)
            _call("cuLaunchKernel", function, *grid, *block, 0, 0, values, 0)
            _call("cuStreamSynchronize", 0)
        return [
            jax.random.wrap_key_data(x, impl="threefry2x32") if is_key(kind) else x
            for x, kind in zip(results, self._outputs, strict=True)
        ]

    def _on(self, device: Any) -> tuple[Any, list[jax.Array]]:
        with self._lock:
            if device not in self._loaded:
                module = _call("cuModuleLoadData", self._ptx + b"\0")
                weakref.finalize(self, _driver().cuModuleUnload, module).atexit = False
                function = _call("cuModuleGetFunction", module, ENTRY.encode())
                self._loaded[device] = function, [_put(x, device) for x in self._constants]
            return self._loaded[device]


def _blank(runs: int, kind: Any, device: Any) -> jax.Array:
    """A new array, which nothing else has seen, so the kernel may write it."""
    words, dtype = ((2,), np.uint32) if is_key(kind) else ((), kind.dtype)
    return jnp.zeros((runs, *kind.shape, *words), dtype, device=device)


def _put(array: np.ndarray, device: Any) -> jax.Array:
    """As bytes, since JAX would narrow 64-bit numbers."""
    return jax.device_put(array.reshape(-1).view(np.uint8), device)


@contextlib.contextmanager
def _context_of(device: Any) -> Iterator[None]:
    _call("cuInit", 0)
    card = _call("cuDeviceGet", device.local_hardware_id)
    _call("cuCtxPushCurrent", _call("cuDevicePrimaryCtxRetain", card))
    try:
        yield
    finally:
        _driver().cuCtxPopCurrent()
        _driver().cuDevicePrimaryCtxRelease(card)


def _call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(_driver(), name)(*arguments)
    if status:
        raise SimulationError(f'{name} gave {status.name}: backend="xla" plays without it')
    return results[0] if results else None


def _driver() -> Any:
    from cuda.bindings import driver

    return driver
