"""The entry point: parses the command line, and turns errors into one line and an exit status."""

import argparse
import contextlib
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import jax
import platformdirs

from onlinrel_jax.cli import evaluate, figure2, listing, report, reproduce, run
from onlinrel_jax.core.errors import SettingError, SimulationError
from onlinrel_jax.core.version import __version__

COMMANDS = {
    "figure2": figure2,
    "reproduce": reproduce,
    "evaluate": evaluate,
    "run": run,
    "report": report,
    "list": listing,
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
    for name, module in COMMANDS.items():
        # An abbreviated flag would stop working when a later version adds a similar one.
        about = module.__doc__
        module.add_arguments(
            commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every console can show a θ.
    try:
        arguments = parser.parse_args(argv)
        _keep_compilations()
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.filterwarnings("always", _DAMAGED_ENTRY.pattern)
            COMMANDS[arguments.command].run(arguments)
    except (SettingError, SimulationError, OSError) as error:
        print("onlinrel: error:", *str(error).split("\n"), file=sys.stderr)
        return 2 if isinstance(error, SettingError) else 1
    except KeyboardInterrupt:
        print("onlinrel: interrupted", file=sys.stderr, flush=True)
        os._exit(130)  # A normal exit would wait for a compilation, which cannot be interrupted.
    return 0


def _keep_compilations() -> None:
    """Only the command does this: a library should leave JAX's settings to its caller."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("onlinrel-jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    if damaged := _DAMAGED_ENTRY.match(str(message)):
        # JAX compiles anyway, but writes no entry over one that exists. It names only the function.
        for path in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{damaged[1]}-*"):
            with contextlib.suppress(OSError):
                path.unlink()
    else:
        print("onlinrel: warning:", message, file=sys.stderr)
