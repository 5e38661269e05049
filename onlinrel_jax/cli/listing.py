"""Show the policies and environments, with their settings and defaults."""

import argparse
import inspect
import json
import textwrap

from onlinrel_jax.study.catalog import BUILT_IN, settings_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = [kind.__name__ for kinds in BUILT_IN.values() for kind in kinds]
    parser.add_argument("kind", nargs="?", choices=names, help="show this one's whole description")


def run(given: argparse.Namespace) -> None:
    for base, kinds in BUILT_IN.items():
        for kind in kinds:
            about = inspect.getdoc(kind) or ""
            if given.kind in (None, kind.__name__):
                about = about if given.kind else about.splitlines()[0]
                settings = map(_setting, settings_of(kind, from_file=True).values())
                print(f"{kind.__name__} ({base.__name__.lower()})")
                print(textwrap.indent("\n".join([about, *settings]), "    "), end="\n\n")


def _setting(parameter: inspect.Parameter) -> str:
    """As it would stand in a study file."""
    if parameter.default is parameter.empty:
        return f"  {parameter.name} (required)"
    if parameter.default is None:
        return f"  {parameter.name} (optional)"
    return f"  {parameter.name} = {json.dumps(parameter.default)}"
