"""LinUCB for users and items."""

from typing import Any

import equinox as eqx
from jaxtyping import Array, Float, Int

from onlinrel_jax.core.composition import Recipe
from onlinrel_jax.policies.learners.hybrid import HybridRidge
from onlinrel_jax.policies.rules.indices import Optimism
from onlinrel_jax.policies.settings import Schedule, at_round, check_schedule, count_or_none


class HybridLinUCB(Recipe):
    """LinUCB with hybrid linear models (Li, Chu, Langford and Schapire, 2010, Algorithm 2).

    Arm a has the mean β·z + θₐ·x, where all arms share β. In their use, x describes the user, and z
    is the outer product of the user's features and the item's. It plays the highest
    estimate + alpha · width of `HybridRidge`.

    Args:
        alpha: the weight of exploration: a number, or a JAX function of the round (a float).
        shared: how many of an arm's first features make up z. The rest are x. By default z and x
            are both the whole vector.
        ridge: the penalty of the regression.
    """

    alpha: float | Schedule = 1.0
    shared: int | None = eqx.field(default=None, static=True, converter=count_or_none("shared"))
    ridge: float = 1.0

    def __check_init__(self) -> None:
        check_schedule("alpha", self.alpha, at_least=0)

    def ingredients(self) -> tuple[HybridRidge, Optimism]:
        return HybridRidge(self.shared, self.ridge), Optimism()

    def radius(self, state: Any, round: Int[Array, ""]) -> Float[Array, ""]:
        return at_round(self.alpha, round)
