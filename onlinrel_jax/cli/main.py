"""The entry point: parses the command line, and turns errors into one line and an exit status."""

import argparse
import contextlib
import gc
import importlib
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from onlinrel_jax.core.errors import SettingError, SimulationError
from onlinrel_jax.core.version import __version__

# Each command's module, and what it does. Only the one that is called is imported, with JAX.
COMMANDS = {
    "figure2": ("figure2", "Reproduce the paper's Figure 2, with error bars."),
    "reproduce": (
        "reproduce",
        "Reproduce a published result, and print it beside the measured one.",
    ),
    "evaluate": (
        "evaluate",
        "Compare policies on a labelled table or on a log, with no study file.",
    ),
    "arms": ("arms", "Estimate what each arm of a finished trial pays, with honest intervals."),
    "run": ("run", "Run a study file. Run it again to go on after an interruption."),
    "report": (
        "report",
        "Redraw the tables and figures of a folder's result.nc, without simulating.",
    ),
    "list": ("listing", "Show the policies and environments, with their settings and defaults."),
}
_DAMAGED_ENTRY = re.compile(r"Error reading persistent compilation cache entry for '(\w+)'")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingError(message)


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 on success, 2 for bad input, and 1 for a run or a write that failed."""
    parser = _Parser(prog="onlinrel", description="Monte-Carlo simulation of linear bandits.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    words = sys.argv[1:] if argv is None else argv
    called = next((word for word in words if not word.startswith("-")), None)
    for name, (module, about) in COMMANDS.items():
        # An abbreviated flag would stop working when a later version adds a similar one.
        own = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        if name == called:
            command = _imported(module)
            command.add_arguments(own)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every console can show a θ.
    try:
        arguments = parser.parse_args(argv)
        cache = _cache_folder()
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, cache)
            warnings.filterwarnings("always", _DAMAGED_ENTRY.pattern)
            command.run(arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # The reader has seen enough, as `head` has. Python flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (SettingError, SimulationError, OSError) as error:
        print("onlinrel: error:", *str(error).split("\n"), file=sys.stderr)
        return 2 if isinstance(error, SettingError) else 1
    except KeyboardInterrupt:
        print("onlinrel: interrupted", file=sys.stderr, flush=True)
        os._exit(130)  # A normal exit would wait for a compilation, which cannot be interrupted.
    return 0


def _imported(command: str) -> Any:
    """Libraries' objects live as long as the process, so the collector need never look at them."""
    name = f"onlinrel_jax.cli.{command}"
    if "jax" not in sys.modules:
        gc.disable()
        importlib.import_module(name)
        gc.freeze()
        gc.enable()
    return importlib.import_module(name)


def _cache_folder() -> Path:
    from onlinrel_jax.backend.disk_cache import cache_compilations

    return cache_compilations()


def _show_warning(cache: Path, message: Warning | str, *where: Any, **more: Any) -> None:
    if damaged := _DAMAGED_ENTRY.match(str(message)):
        # JAX compiles anyway, but writes no entry over one that exists. It names only the function.
        for path in cache.glob(f"{damaged[1]}-*"):
            with contextlib.suppress(OSError):
                path.unlink()
    else:
        print("onlinrel: warning:", message, file=sys.stderr)
