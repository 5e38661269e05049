"""LinUCB for users and items."""

import equinox as eqx

from onlinrel_jax.policies.learners.hybrid import HybridRidge
from onlinrel_jax.policies.recipe import OptimisticRecipe
from onlinrel_jax.policies.settings import count_or_none


class HybridLinUCB(OptimisticRecipe):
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

    shared: int | None = eqx.field(default=None, static=True, converter=count_or_none("shared"))
    ridge: float = 1.0

    @property
    def inner(self) -> HybridRidge:
        return HybridRidge(self.shared, self.ridge)
