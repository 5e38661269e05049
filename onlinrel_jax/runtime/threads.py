"""Runs calls side by side, while the calling thread stays free to answer Ctrl-C."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax

from onlinrel_jax.core.precision import precision


def in_threads(
    calls: Sequence[Callable[[], Any]],
    dtype: str,
    stopped: threading.Event,
    most: int | None = None,
) -> None:
    """`stopped` is set if one fails, so that the others can give up."""
    device = jax.config.values["jax_default_device"]  # Like precision, it is a thread's own.

    def as_the_caller(call: Callable[[], Any]) -> None:
        with precision(dtype), jax.default_device(device):
            call()

    pool = ThreadPoolExecutor(most or len(calls), thread_name_prefix="onlinrel")
    try:
        pending = {pool.submit(as_the_caller, call) for call in calls}
        while pending:
            done, pending = wait(pending, timeout=0.2, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
    except BaseException:
        stopped.set()
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
