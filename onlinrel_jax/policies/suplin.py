"""The named policies that play in Auer's stages."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from onlinrel_jax.core.composition import Recipe
from onlinrel_jax.core.defaults import UNIT, Excess, excess
from onlinrel_jax.core.policy import Problem
from onlinrel_jax.policies.confidence import check_confidence
from onlinrel_jax.policies.learners.ridge import Ridge, RidgeState
from onlinrel_jax.policies.linrel import LinRel
from onlinrel_jax.policies.rules.indices import Optimism
from onlinrel_jax.policies.staged import StagedPolicy


class SupLinRel(StagedPolicy):
    """SupLinRel (Auer, 2002): LinRel with δ/(1 + ln T) in each stage of a `StagedPolicy`.

    Args:
        delta: the probability with which the bounds may fail, in all stages together.
        width_scale: as in LinRel.
        explore: which arm to play when several are wide: the "widest", or the one of highest
            "ucb". Auer allows either, and in Figure 2's setting "ucb" has a seventh of the regret.

    Example:
        >>> import onlinrel_jax as ol
        >>> agent = ol.Agent(ol.SupLinRel(), dim=2, arms=2, horizon=100)
        >>> agent.select([(0.6, 0), (0, 0.9)])  # With no data, a width is the arm's norm.
        1
    """

    delta: float = 0.1
    width_scale: float = UNIT

    def __check_init__(self) -> None:
        check_confidence(self.delta, self.width_scale)

    def prototype(self) -> LinRel:
        return LinRel(self.delta, self.width_scale)

    def learner(self, horizon: Float[Array, ""], arms: Float[Array, ""]) -> LinRel:
        delta: Any = self.delta / (1 + jnp.log(horizon))
        return LinRel(delta, self.width_scale)


class SupLinUCB(StagedPolicy):
    """SupLinUCB (Chu, Li, Reyzin and Schapire, 2011): LinUCB in each stage of a `StagedPolicy`.

    Each has ridge 1 and alpha = width_scale · sqrt(½ ln(2TK/δ)). The settings are SupLinRel's.
    """

    delta: float = 0.1
    width_scale: float = UNIT

    def __check_init__(self) -> None:
        check_confidence(self.delta, self.width_scale)

    def prototype(self) -> Ridge:
        return Ridge()

    def learner(self, horizon: Float[Array, ""], arms: Float[Array, ""]) -> Recipe:
        quantile = jnp.sqrt(jnp.log(2 * horizon * arms / self.delta) / 2)
        return _BaseLinUCB(self.width_scale, quantile)


class _BaseLinUCB(Recipe):
    width_scale: float
    quantile: Float[Array, ""]

    parts = Recipe.parts  # Its own init gives a state that `Ridge` can read.

    def ingredients(self) -> tuple[Ridge, Optimism]:
        return Ridge(), Optimism()

    def init(self, problem: Problem, key: PRNGKeyArray) -> RidgeState:
        """The paper's alpha holds for noise of scale up to ½, and ‖θ‖ up to 1."""
        of_noise = excess(self.width_scale, problem.noise_scale, 2)
        more = Excess(of_noise, excess(self.width_scale, problem.linear_norm))
        return super().init(problem, key)._replace(excess=more)

    def radius(self, state: RidgeState, round: Int[Array, ""]) -> Float[Array, ""]:
        return self.width_scale * self.quantile * jnp.maximum(*state.excess)  # type: ignore[misc]
