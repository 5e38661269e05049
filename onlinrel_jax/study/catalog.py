"""The kinds that a study file can name: the built-in ones, and "module:Name" for a user's own."""

import importlib
import inspect
import sys
from pathlib import Path
from typing import Any

from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.data.encoding import Encoding
from onlinrel_jax.environments.array import ArrayBandit
from onlinrel_jax.environments.classification import ClassificationBandit
from onlinrel_jax.environments.linear import LinearBandit
from onlinrel_jax.environments.logged import LoggedBandit
from onlinrel_jax.environments.tables import TableBandit
from onlinrel_jax.policies.forgetting import DiscountedLinUCB, SlidingWindowLinUCB
from onlinrel_jax.policies.greedy import EpsilonGreedy, Greedy, SquareCB
from onlinrel_jax.policies.linrel import LinRel
from onlinrel_jax.policies.linucb import GPUCB, OFUL, LinUCB
from onlinrel_jax.policies.logistic import Logistic
from onlinrel_jax.policies.onlinrel import OnLinRel
from onlinrel_jax.policies.staged import SupLinRel, SupLinUCB
from onlinrel_jax.policies.thompson import LangevinTS, LinTS
from onlinrel_jax.policies.uniform import Uniform

BUILT_IN: dict[type, list[type]] = {
    Policy: [
        OnLinRel,
        LinRel,
        SupLinRel,
        LinUCB,
        SupLinUCB,
        OFUL,
        GPUCB,
        LinTS,
        LangevinTS,
        Greedy,
        EpsilonGreedy,
        SquareCB,
        Logistic,
        DiscountedLinUCB,
        SlidingWindowLinUCB,
        Uniform,
    ],
    Environment: [LinearBandit, ArrayBandit, ClassificationBandit, LoggedBandit],
}


def find_kind(kind: Any, base: type, folder: Path) -> type:
    if isinstance(kind, str) and ":" in kind:
        kind = find_object(kind, folder)
    elif not isinstance(kind, type):
        names = {each.__name__: each for each in BUILT_IN[base]}
        check_choice("kind", kind, [*names, "module:Class"])
        kind = names[kind]
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise SettingError(f"kind must be a subclass of ol.{base.__name__}, not {kind!r}")
    return kind


def settings_of(kind: type, from_file: bool) -> dict[str, inspect.Parameter]:
    """What a kind is built from. One that is made of a table can be read from a file."""
    if from_file and issubclass(kind, TableBandit):
        return kind.file_settings()
    parameters = inspect.signature(kind).parameters
    named = {name: x for name, x in parameters.items() if x.kind is not x.VAR_KEYWORD}
    return named | (settings_of(Encoding, False) if issubclass(kind, TableBandit) else {})


def find_object(reference: str, folder: Path) -> Any:
    """Import "module:name", looking in `folder` and the working directory before Python's path."""
    module_name, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), name]):
        raise SettingError(f"{reference!r} must have the form 'module:name'")
    path, sys.path = sys.path, [str(folder), str(Path.cwd()), *sys.path]
    try:
        importlib.invalidate_caches()
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise SettingError(f"cannot import {module_name}: {error}") from error
    finally:
        sys.path = path
    beside, loaded = folder / f"{module_name}.py", getattr(module, "__file__", None)
    if beside.exists() and Path(loaded or "").resolve() != beside.resolve():
        raise SettingError(f"{beside} is hidden by another module of that name: rename it")
    check_choice(f"the name in {module_name}", name, [x for x in vars(module) if x[0] != "_"])
    return getattr(module, name)
