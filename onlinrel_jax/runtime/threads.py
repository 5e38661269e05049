"""Runs calls side by side, while the calling thread stays free to answer Ctrl-C."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from onlinrel_jax.engine.packing import precision


def in_threads(
    calls: Sequence[Callable[[], Any]],
    dtype: str,
    stopped: threading.Event,
    most: int | None = None,
) -> None:
    """`stopped` is set if one fails, so that the others can give up."""

    def in_precision(call: Callable[[], Any]) -> None:
        with precision(dtype):
            call()

    pool = ThreadPoolExecutor(most or len(calls), thread_name_prefix="onlinrel")
    try:
        pending = {pool.submit(in_precision, call) for call in calls}
        while pending:
            done, pending = wait(pending, timeout=0.2, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
    except BaseException:
        stopped.set()
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
