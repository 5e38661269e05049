"""The memory and cores that this process may use. Under Slurm or Docker, the machine has more."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import joblib
import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The limit, the use, and the prefix of the totals in memory.stat, in cgroup versions 2 and 1.
_MEMORY_FILES = [
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),  # Beyond it, a process all but stands still.
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
]


def free_memory() -> int:
    """On the host, in bytes."""
    return max(0, min([psutil.virtual_memory().available, *_left_by_limits()]))


def usable_cores() -> int:
    return joblib.cpu_count()


def _left_by_limits() -> Iterator[int]:
    for group in _groups():
        for limit, used, prefix in _MEMORY_FILES:
            with contextlib.suppress(OSError, ValueError):  # A file is absent, or says "max".
                left = int(*_words(group / limit)) - int(*_words(group / used))
                words = _words(group / "memory.stat")
                totals = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                # Cached files count as used, and give way when their room is needed.
                yield left + sum(totals.get(f"{prefix}{x}_file", 0) for x in ("active", "inactive"))
    if psutil.LINUX:
        process = psutil.Process()
        use = process.memory_info()
        for kind, taken in [(psutil.RLIMIT_AS, use.vms), (psutil.RLIMIT_DATA, use.data)]:
            if (most := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield most - taken


def _groups() -> Iterator[Path]:
    """The folders of this process's control group and of those above it, whose limits all hold."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / group for group in (own, *own.parents))


def _words(path: Path) -> list[str]:
    return path.read_text().split()
