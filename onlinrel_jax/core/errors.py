"""The errors and warnings that this package raises on purpose."""

import contextlib
from collections.abc import Iterator


class OnLinRelError(Exception):
    """The base of them all. The message is one line, and says what to change."""


class SettingError(OnLinRelError, ValueError):
    """An argument or a file cannot be used."""


class SimulationError(OnLinRelError, RuntimeError):
    """A run went wrong on the way, so its numbers cannot be trusted."""


class PolicyWarning(UserWarning):
    """The numbers are right, but a policy was run where its assumptions fail."""


@contextlib.contextmanager
def at(place: object) -> Iterator[None]:
    """Put a file or a key before the message of a `SettingError`."""
    try:
        yield
    except SettingError as error:
        raise SettingError(f"{place}: {error}") from error
