"""Finds the devices to play on, and how much memory they have free."""

import os
from typing import Any

import jax
import psutil

from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError

DEVICES = ("cpu", "gpu")
_ASSUMED_GPU_BYTES = 2**32


def check_device(device: Any) -> None:
    if device is not None:
        check_choice("device", device, DEVICES)


def find_workers(device: str | None) -> list[Any]:
    """A JAX device for each host thread. None stands for JAX's choice: the GPUs, if it sees any."""
    check_device(device)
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
    if devices[0].platform != "cpu" or len(devices) > 1:
        return devices
    # JAX shows all cores as one device. Only Linux can confine a process to some of them.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return devices * (cores or 1)


def free_memory() -> int:
    """On the host."""
    return psutil.virtual_memory().available


def room_for_each(workers: list[Any]) -> int:
    """The bytes that every worker can have at once."""
    if workers[0].platform == "cpu":
        return free_memory() // len(workers)
    stats = [device.memory_stats() or {} for device in workers]  # Not every allocator keeps them.
    return min(x.get("bytes_limit", _ASSUMED_GPU_BYTES) - x.get("bytes_in_use", 0) for x in stats)
