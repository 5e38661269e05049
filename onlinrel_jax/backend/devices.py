"""Finds the devices to play on, and how much memory they have free."""

import contextlib
import ctypes
import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import jax

from onlinrel_jax.backend.limits import free_memory, usable_cores
from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError

DEVICES = ("cpu", "gpu")
_ASSUMED_GPU_BYTES = 2**32
_CORES_A_DEVICE = 32  # XLA runs at most this many computations at once on one CPU device.

_Function = TypeVar("_Function", bound=Callable[..., Any])


class RemoteDevice(NamedTuple):
    """A core or a GPU of another machine, to plan for."""

    platform: str
    room: int


def check_device(device: Any) -> None:
    if device is not None:
        check_choice("device", device, DEVICES)


def on_device(device: str | None) -> contextlib.AbstractContextManager:
    """Make it JAX's default. The smallest array on a GPU would take most of that card's memory."""
    return contextlib.nullcontext() if device is None else jax.default_device(_devices(device)[0])


def keeps_to_its_device(function: _Function) -> _Function:
    """For a function with the keyword `device`."""

    @functools.wraps(function)
    def kept(*arguments: Any, **settings: Any) -> Any:
        with on_device(settings.get("device")):
            return function(*arguments, **settings)

    return cast(_Function, kept)


def _devices(device: str | None) -> list[Any]:
    check_device(device)
    wanted = -(-usable_cores() // _CORES_A_DEVICE)
    if wanted > 1 and jax.config.values["jax_num_cpu_devices"] < 0:
        with contextlib.suppress(RuntimeError):  # It is too late once JAX has computed anything.
            jax.config.update("jax_num_cpu_devices", wanted)
    try:
        return jax.local_devices(backend=device)
    except RuntimeError as error:
        remedy = (
            "install onlinrel-jax's extra 'cuda12' or 'cuda13' to suit the driver, and check "
            "CUDA_VISIBLE_DEVICES and JAX_PLATFORMS"
            if device == "gpu"
            else "check JAX_PLATFORMS"
        )
        raise SettingError(f"JAX finds no {(device or 'device').upper()}: {remedy}") from error


def find_workers(device: str | None) -> list[Any]:
    """A JAX device for each host thread. None stands for JAX's choice: the GPUs, if it sees any."""
    devices, cores = _devices(device), usable_cores()
    if devices[0].platform != "cpu":
        return devices
    # JAX shows all cores as one device, or as many as it was asked for.
    used = min(max(cores, len(devices)), _CORES_A_DEVICE * len(devices))
    if used < cores:
        wanted = -(-cores // _CORES_A_DEVICE)
        warnings.warn(
            f"only {used} of {cores} cores are used, since JAX had already started with "
            f"{len(devices)} CPU device(s): set JAX_NUM_CPU_DEVICES={wanted} before Python starts",
            stacklevel=3,
        )
    return [devices[core % len(devices)] for core in range(used)]


def room_for_each(workers: list[Any]) -> int:
    """The bytes that every worker can have at once."""
    if isinstance(workers[0], RemoteDevice):
        return workers[0].room
    if workers[0].platform == "cpu":
        return free_memory() // len(workers)
    return min(map(_room_on_gpu, workers))


def _room_on_gpu(device: Any) -> int:
    """JAX's limit is a share of the whole card, of which another process may hold much."""
    stats = device.memory_stats() or {}  # Not every allocator keeps them.
    room = stats.get("bytes_limit", _ASSUMED_GPU_BYTES)
    if (free := _free_on_card(device)) is not None:
        room = min(room, stats.get("pool_bytes", 0) + free)
    return room - stats.get("bytes_in_use", 0)


def _free_on_card(device: Any) -> int | None:
    """As CUDA's driver sees it. None without that driver, or if any call fails."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    card, context = ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    failed = cuda.cuDeviceGet(ctypes.byref(card), device.local_hardware_id)
    if failed or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), card):
        return None
    if not (failed := cuda.cuCtxPushCurrent_v2(context)):
        failed = cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
        cuda.cuCtxPopCurrent_v2(ctypes.byref(context))
    cuda.cuDevicePrimaryCtxRelease_v2(card)
    return None if failed else free.value
