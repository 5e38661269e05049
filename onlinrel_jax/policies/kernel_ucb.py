"""Optimism for rewards that are smooth in the features, but not linear."""

from typing import Any

import equinox as eqx
from jaxtyping import Array, Float, Int

from onlinrel_jax.core.composition import Recipe
from onlinrel_jax.policies.learners.kernel import Kernel, KernelRidge, as_budget
from onlinrel_jax.policies.rules.indices import Optimism
from onlinrel_jax.policies.settings import Schedule, at_round, check_schedule


class KernelUCB(Recipe):
    """KernelUCB (Valko, Korda, Munos, Flaounas and Cristianini, 2013), on a budget of points.

    With the played arms' kernel matrix G and rewards r, and k = k(·, z), it plays the highest

        kᵀ(G + ridge·I)⁻¹r + alpha · sqrt((k(z, z) − kᵀ(G + ridge·I)⁻¹k) / ridge).

    The paper keeps every round. This keeps at most `budget` points, as `KernelRidge` says.

    Args:
        alpha: the weight of exploration: a number, or a JAX function of the round (a float).
        kernel, lengthscale, ridge, budget, novelty: as in `KernelRidge`.
    """

    alpha: float | Schedule = 1.0
    kernel: Kernel = "rbf"
    lengthscale: float = 1.0
    ridge: float = 1.0
    budget: int = eqx.field(default=100, static=True, converter=as_budget)
    novelty: float = 0.01

    def __check_init__(self) -> None:
        check_schedule("alpha", self.alpha, at_least=0)

    def ingredients(self) -> tuple[KernelRidge, Optimism]:
        return KernelRidge(
            self.kernel, self.lengthscale, self.ridge, self.budget, self.novelty
        ), Optimism()

    def radius(self, state: Any, round: Int[Array, ""]) -> Float[Array, ""]:
        return at_round(self.alpha, round)
