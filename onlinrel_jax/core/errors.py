"""The errors and warnings that this package raises on purpose."""


class OnLinRelError(Exception):
    """The base of them all. The message is one line, and says what to change."""


class SettingError(OnLinRelError, ValueError):
    """An argument or a file cannot be used."""


class SimulationError(OnLinRelError, RuntimeError):
    """A run went wrong on the way, so its numbers cannot be trusted."""


class PolicyWarning(UserWarning):
    """The numbers are right, but a policy was run where its assumptions fail."""
