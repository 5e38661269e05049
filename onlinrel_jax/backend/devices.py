"""Finds the devices to play on, and how much memory they have free."""

import contextlib
import warnings
from typing import Any, NamedTuple

import jax

from onlinrel_jax.backend.limits import free_memory, usable_cores
from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError

DEVICES = ("cpu", "gpu")
_ASSUMED_GPU_BYTES = 2**32
_CORES_A_DEVICE = 32  # XLA runs at most this many computations at once on one CPU device.


class RemoteDevice(NamedTuple):
    """A core or a GPU of another machine, to plan for."""

    platform: str
    room: int


def check_device(device: Any) -> None:
    if device is not None:
        check_choice("device", device, DEVICES)


def find_workers(device: str | None) -> list[Any]:
    """A JAX device for each host thread. None stands for JAX's choice: the GPUs, if it sees any."""
    check_device(device)
    cores = usable_cores()
    wanted = -(-cores // _CORES_A_DEVICE)
    if wanted > 1 and jax.config.values["jax_num_cpu_devices"] < 0:
        with contextlib.suppress(RuntimeError):  # It is too late once JAX has computed anything.
            jax.config.update("jax_num_cpu_devices", wanted)
    try:
        devices = jax.local_devices(backend=device)
    except RuntimeError as error:
        remedy = (
            "install onlinrel-jax's extra 'cuda12' or 'cuda13' to suit the driver, and check "
            "CUDA_VISIBLE_DEVICES and JAX_PLATFORMS"
            if device == "gpu"
            else "check JAX_PLATFORMS"
        )
        raise SettingError(f"JAX finds no {(device or 'device').upper()}: {remedy}") from error
    if devices[0].platform != "cpu":
        return devices
    # JAX shows all cores as one device, or as many as it was asked for.
    used = min(max(cores, len(devices)), _CORES_A_DEVICE * len(devices))
    if used < cores:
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
    stats = [device.memory_stats() or {} for device in workers]  # Not every allocator keeps them.
    return min(x.get("bytes_limit", _ASSUMED_GPU_BYTES) - x.get("bytes_in_use", 0) for x in stats)
