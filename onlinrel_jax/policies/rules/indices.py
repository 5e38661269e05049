"""Rules that give each arm a score."""

from jaxtyping import Array, Float, PRNGKeyArray

from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.policy import Offer
from onlinrel_jax.core.rule import Belief, IndexRule
from onlinrel_jax.policies.settings import Schedule, at_round, check_schedule


class Optimism(IndexRule):
    """Plays the highest estimate + alpha · width. On `Ridge` this is LinUCB.

    Args:
        alpha: a number, or a JAX function of the round (a float).
    """

    alpha: float | Schedule = 1.0

    def __check_init__(self) -> None:
        check_schedule("alpha", self.alpha, at_least=0)

    def scores(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        return belief.estimate + belief.width * at_round(self.alpha, offer.round)


class Sampling(IndexRule):
    """Plays the highest mean in a draw from the posterior. On `Ridge` this is LinTS.

    Args:
        scale: multiplies the draw's distance from the estimate.
    """

    scale: float = 1.0

    def __check_init__(self) -> None:
        check_number("scale", self.scale, at_least=0)

    def scores(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        return belief.estimate + self.scale * (belief.sample(key) - belief.estimate)
