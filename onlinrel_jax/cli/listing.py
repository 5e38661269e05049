"""Show the policies and environments, with their settings and defaults."""

import argparse
import inspect
import json
import textwrap

from onlinrel_jax.core.defaults import Default
from onlinrel_jax.study.catalog import BUILT_IN, role_of, settings_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kind", nargs="?", choices=list(BUILT_IN), help="show this one's whole description"
    )


def run(given: argparse.Namespace) -> None:
    for name, kind in BUILT_IN.items():
        if given.kind in (None, name):
            about = inspect.getdoc(kind) or ""
            about = about if given.kind else about.splitlines()[0]
            settings = map(_setting, settings_of(kind, from_file=True).values())
            print(f"{name} ({role_of(kind)})")
            print(textwrap.indent("\n".join([about, *settings]), "    "), end="\n\n")


def _setting(parameter: inspect.Parameter) -> str:
    """As it would stand in a study file."""
    if parameter.default is parameter.empty:
        return f"  {parameter.name} (required)"
    if not isinstance(parameter.default, str | int | float | tuple):
        return f"  {parameter.name} (optional)"
    follows = isinstance(parameter.default, Default)
    remark = "  # If it is left out, it may follow the environment." if follows else ""
    return f"  {parameter.name} = {json.dumps(parameter.default)}{remark}"
