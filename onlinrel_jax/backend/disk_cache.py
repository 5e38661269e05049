"""Keeps compilations on disk, so that the next process finds them."""

import atexit
import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from onlinrel_jax.core.checks import check_number


def cache_compilations(*, most_bytes: float = 1e9) -> Path:
    """Keep compilations on disk from now on, as the `onlinrel` command does. Returns the folder.

    This turns on JAX's own cache, for all JAX code in the process. The folder is `onlinrel-jax`
    under your user's cache folder. Beyond `most_bytes` its oldest entries go, now and when Python
    exits. A folder that you have given to JAX yourself is used instead, and never pruned.
    """
    check_number("most_bytes", most_bytes, at_least=0)
    ours = platformdirs.user_cache_dir("onlinrel-jax")
    folder = jax.config.values["jax_compilation_cache_dir"] or ours
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()  # JAX decides at its first compilation whether it has a cache.
    if folder == ours:
        _prune(Path(folder), most_bytes)
        atexit.unregister(_prune)
        atexit.register(_prune, Path(folder), most_bytes)
    return Path(folder)


def kept(name: str, make: Callable[[], bytes]) -> bytes:
    """`make()`, kept beside JAX's compilations if those are on a disk. Damage is made again."""
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not (folder and jax.config.values["jax_enable_compilation_cache"]) or "://" in folder:
        return make()
    path = Path(folder, f"native-{name}-cache")

    def seal(content: bytes) -> bytes:
        return hashlib.sha256(name.encode() + content).digest()

    with contextlib.suppress(OSError):
        if (entry := path.read_bytes())[:32] == seal(entry[32:]):
            return entry[32:]
    content = make()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(seal(content) + content)
    return content


def _prune(folder: Path, most_bytes: float) -> None:
    """JAX's `jax_compilation_cache_max_size` would not do.

    With it, one entry without its "-atime" file, as a killed process can leave, makes every later
    write fail with a warning. It also reads a file for each entry at each write, under one lock.
    """
    with contextlib.suppress(OSError):  # It may be missing, or another process may be pruning it.
        entries = [(x.stat(), x.path) for x in os.scandir(folder) if x.name.endswith("-cache")]
        for stat, path in sorted(entries, key=lambda x: -max(x[0].st_atime, x[0].st_mtime)):
            if (most_bytes := most_bytes - stat.st_size) < 0:
                Path(path).unlink()
