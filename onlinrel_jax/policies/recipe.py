"""The bases of named policies that are made of public parts."""

from typing import Any

from onlinrel_jax.core.component import is_ours
from onlinrel_jax.core.per_arm import check_not_overridden
from onlinrel_jax.core.policy import Bounds, IndexPolicy, Offer, OptimisticPolicy, Policy
from onlinrel_jax.core.wrapper import Wrapper
from onlinrel_jax.policies.settings import Schedule, at_round, check_schedule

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


class OptimisticRecipe(Recipe, OptimisticPolicy):
    """Its `inner` is a learner, whose widths it multiplies by alpha, as LinUCB does `Ridge`'s."""

    alpha: float | Schedule = 1.0

    select, recommend, should_stop = IndexPolicy.select, Policy.recommend, Policy.should_stop

    def __check_init__(self) -> None:
        check_schedule("alpha", self.alpha, at_least=0)

    def bounds(self, state: Any, offer: Offer) -> Bounds:
        estimate, width = self.inner.bounds(state, offer)
        return Bounds(estimate, width * at_round(self.alpha, offer.round))

    def wrap_learner(self, wrapper: Any) -> Any:
        inner = self.inner
        if inner.wrap_learner(wrapper) is inner:
            return self
        check_not_overridden(
            self, OptimisticRecipe, ["select", "scores"], "Put the change in a rule"
        )
        return wrapper(self)
