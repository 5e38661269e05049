"""The base of named policies that are a composition of public parts."""

from typing import Any

from onlinrel_jax.core.component import is_ours
from onlinrel_jax.core.per_arm import check_not_overridden
from onlinrel_jax.core.wrapper import Wrapper

_PASSED_ON = """init select update bounds sample note_for faults traces warnings recommend
    should_stop shown""".split()  # noqa: SIM905


class Recipe(Wrapper):
    """Its `inner` builds the composition from its settings."""

    def __check_init__(self) -> None:
        _ = self.inner  # The parts check the settings.

    def wrap_learner(self, wrapper: Any) -> Any:
        inner = self.inner
        if (wrapped := inner.wrap_learner(wrapper)) is inner:
            return self
        built_in = next(filter(is_ours, type(self).__mro__))
        check_not_overridden(self, built_in, _PASSED_ON, "Put the change in a learner or a rule")
        return wrapped
