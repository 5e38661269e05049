"""Ridge regression with no confidence bounds: greedy, or exploring at random."""

from jaxtyping import PRNGKeyArray

from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.policy import Choice, Chooser, Offer
from onlinrel_jax.policies.learners.ridge import RidgeState
from onlinrel_jax.policies.ridge import RidgePolicy
from onlinrel_jax.policies.rules.exploration import Epsilon, InverseGap
from onlinrel_jax.policies.settings import Schedule, check_schedule


class Greedy(RidgePolicy):
    """Plays the highest estimate, and never explores (Bastani, Bayati and Khosravi, 2021).

    The score is θ̂·z, with θ̂ = (ridge·I + Σ z zᵀ)⁻¹ Σ r z over the played arms.
    """

    ridge: float = 1.0


class EpsilonGreedy(RidgePolicy):
    """Greedy, but for a uniform choice with probability ε (Sutton and Barto, 2018, section 2.2).

    Of K available arms each has probability ε/K, and the highest θ̂·z has 1 − ε more.

    Args:
        epsilon: a number, or a JAX function of the round (a float), whose values above 1 count
            as 1.
        ridge: the penalty of the regression.
    """

    epsilon: float | Schedule = 0.1
    ridge: float = 1.0

    def __check_init__(self) -> None:
        check_schedule("epsilon", self.epsilon, at_least=0, at_most=1)

    def select(self, state: RidgeState, offer: Offer, key: PRNGKeyArray) -> Choice:
        return self.rule()(self.bounds(state, offer), offer, key)

    def rule(self) -> Chooser:
        return Epsilon(self.epsilon).choose


class SquareCB(RidgePolicy):
    """SquareCB (Foster and Rakhlin, 2020), with ridge regression as its oracle.

    Of K available arms, one whose θ̂·z falls short of the highest by a gap has probability

        1 / (K + γ·gap),    γ = gamma_scale · sqrt(t),

    and the greedy arm has the rest.

    Args:
        gamma_scale: the larger, the less it explores.
        ridge: the penalty of the regression.
    """

    gamma_scale: float = 10.0
    ridge: float = 1.0

    def __check_init__(self) -> None:
        check_number("gamma_scale", self.gamma_scale, at_least=0)

    def select(self, state: RidgeState, offer: Offer, key: PRNGKeyArray) -> Choice:
        return self.rule()(self.bounds(state, offer), offer, key)

    def rule(self) -> Chooser:
        return InverseGap(self.gamma_scale).choose
