"""LinUCB: ridge regression with a confidence ellipsoid."""

from collections.abc import Callable

from jaxtyping import Array, ArrayLike, Bool, PRNGKeyArray

from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.policy import Bounds, Feedback, Offer, OptimisticPolicy, Problem
from onlinrel_jax.policies.least_squares import LeastSquares


class LinUCB(OptimisticPolicy):
    """LinUCB with one model for all arms (Li, Chu, Langford and Schapire, 2010).

    With V = ridge·I + Σ z zᵀ and θ̂ = V⁻¹ Σ r z over the played arms,

        ucb = θ̂·z + alpha · sqrt(zᵀV⁻¹z).

    Args:
        alpha: the weight of exploration: a number, or a JAX function of the round (a float).
        ridge: the penalty of the regression.

    Example:
        >>> import onlinrel_jax as ol
        >>> agent = ol.Agent(ol.LinUCB(alpha=1, ridge=4), dim=2, arms=2, horizon=10)
        >>> agent.observe([(1, 1), (0, 0)], 0, 1.0)
        >>> estimate, width = agent.explain([(1, 0), (1, 1)])
        >>> print((estimate + width).round(4))
        [0.6231 0.9107]
    """

    alpha: float | Callable[[Array], ArrayLike] = 1.0
    ridge: float = 1.0

    def __check_init__(self) -> None:
        if not callable(self.alpha):
            check_number("alpha", self.alpha, at_least=0)
        check_number("ridge", self.ridge, above=0)

    def init(self, problem: Problem, key: PRNGKeyArray) -> LeastSquares:
        return LeastSquares.from_ridge(problem.dim, self.ridge)

    def bounds(self, state: LeastSquares, offer: Offer) -> Bounds:
        # A float, because the square of an int32 round overflows after round 46,340.
        alpha = self.alpha(offer.round.astype(float)) if callable(self.alpha) else self.alpha
        return Bounds(offer.features @ state.theta, state.spread(offer.features) * alpha)

    def update(self, state: LeastSquares, feedback: Feedback) -> LeastSquares:
        return state.absorb(feedback.features, feedback.reward)

    def faults(self, state: LeastSquares) -> dict[str, Bool[Array, ""]]:
        return {
            "the features are too large beside the ridge for this dtype: scale them, "
            "raise the ridge or use dtype float64": state.lost_precision()
        }
