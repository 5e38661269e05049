"""Hashes of programs, settings and the package, which hold in every process."""

import hashlib
import json
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import jaxlib.version
import numpy as np
from jax.extend.core import ClosedJaxpr, Var

from onlinrel_jax.core.component import describe
from onlinrel_jax.core.state import is_key
from onlinrel_jax.core.version import __version__
from onlinrel_jax.jaxprs.graph import equations

_WITHOUT_EFFECT_ON_RUNS = ("agent", "analysis", "cli", "offline", "papers", "search", "study")


def digest(*parts: Any) -> str:
    """A name for some JSON data, arrays and components."""
    return hashlib.sha256(json.dumps(describe(parts)).encode()).hexdigest()[:32]


@cache
def software() -> dict[str, str]:
    """The versions that determine results. The hash tells two checkouts of one version apart."""
    package = Path(__file__).parent.parent
    sources = [
        path.read_text(encoding="utf-8")
        for folder in sorted(package.iterdir())
        if folder.name not in _WITHOUT_EFFECT_ON_RUNS
        for path in sorted(folder.glob("**/*.py"))
    ]
    versions = {"onlinrel-jax": f"{__version__}+{digest(sources)[:12]}", "jax": jax.__version__}
    return versions | {"jaxlib": jaxlib.version.__version__, "optax": metadata.version("optax")}


def code_of_program(traced: Any) -> str:
    """Of what `jax.jit(...).trace` gives, with the names of its results, such as faults."""
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(traced.out_info)]
    text = traced.lower(lowering_platforms=("cpu",)).as_text()
    operations = [
        x.primitive.name for x in equations(traced.jaxpr.jaxpr)
    ]  # `any_run` leaves no text.
    return digest(text, paths, operations, list(_arrays_in(traced.jaxpr)))


def _arrays_in(program: ClosedJaxpr) -> Iterator[np.ndarray]:
    """Its constants. From JAX 0.12, a program's text leaves the large ones out."""
    constants = [*program.consts, *program.jaxpr.outvars]
    for equation in equations(program.jaxpr):
        constants += equation.invars
        for inner in jax.tree.leaves(list(equation.params.values())):
            constants += (
                [*inner.consts, *inner.jaxpr.outvars] if isinstance(inner, ClosedJaxpr) else []
            )
    for constant in constants:
        if not isinstance(constant, Var) and np.ndim(x := getattr(constant, "val", constant)):
            yield np.asarray(jax.random.key_data(x) if is_key(x) else x).ravel().view(np.uint8)
