"""Policies for clicks, whose chance is sigmoid(θ·z).

They compare arms by logit, since in float32 all large logits have the sigmoid 1.
"""

from operator import itemgetter
from typing import Any, NamedTuple

from jax.nn import sigmoid
from jaxtyping import Array, Float, PRNGKeyArray

from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.composition import Recipe
from onlinrel_jax.core.normal import Formula
from onlinrel_jax.core.parts import Part
from onlinrel_jax.core.policy import Bounds, Feedback, IndexPolicy, Offer, Problem, of_plain_scores
from onlinrel_jax.policies.learners.logistic import (
    FitState,
    LogisticFit,
    OnlineLaplace,
)
from onlinrel_jax.policies.learners.ridge import Ridge, RidgeState
from onlinrel_jax.policies.rules.indices import Sampling
from onlinrel_jax.policies.settings import Schedule, at_round, check_schedule


class GLMState(NamedTuple):
    logistic: FitState
    linear: RidgeState  # For its V.


class UCBGLM(IndexPolicy):
    """UCB-GLM (Li, Lu and Zhou, 2017), with the logistic link.

    With θ̂ from `LogisticFit` and V = ridge·I + Σ z zᵀ, it plays the highest

        θ̂·z + alpha · sqrt(zᵀV⁻¹z).

    The ridge stands in for the paper's first rounds of random play. An estimate is sigmoid(θ̂·z),
    and its width reaches up to the sigmoid of the score. Unless the arms are fixed, every round is
    kept.

    Args:
        alpha: a number, or a JAX function of the round. The paper's is
            (σ/κ) sqrt((d/2) ln(1 + 2T/d) + ln(1/δ)), where κ is the link's least slope.
        ridge: the penalty of the regression.
    """

    alpha: float | Schedule = 2.0
    ridge: float = 1.0

    by_features_alone = True
    arm_probabilities = of_plain_scores

    def __check_init__(self) -> None:
        check_schedule("alpha", self.alpha, at_least=0)
        check_number("ridge", self.ridge, above=0)

    def init(self, problem: Problem, key: PRNGKeyArray) -> GLMState:
        return GLMState(*(x.init(problem, key) for x in self._learners()))

    def scores(self, state: GLMState, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        return self._logits(state, offer)[1]

    def bounds(self, state: GLMState, offer: Offer) -> Bounds:
        estimate, upper = map(sigmoid, self._logits(state, offer))
        return Bounds(estimate, upper - estimate)

    def update(self, state: GLMState, feedback: Feedback) -> GLMState:
        pairs = zip(self._learners(), state, strict=True)
        return GLMState(*(learner.update(own, feedback) for learner, own in pairs))

    def adopt(self, saved: GLMState, fresh: GLMState) -> GLMState:
        triples = zip(self._learners(), saved, fresh, strict=True)
        return GLMState(*(learner.adopt(old, new) for learner, old, new in triples))

    def parts(self) -> list[Part]:
        return [Part(x, itemgetter(place)) for place, x in enumerate(self._learners())]

    def _learners(self) -> list[Any]:
        return [LogisticFit(self.ridge), Ridge(self.ridge)]

    def _logits(self, state: GLMState, offer: Offer) -> tuple[Array, Array]:
        """Each arm's estimated one, and its upper bound."""
        logistic, linear = self._learners()
        logits = offer.features @ logistic.posterior(state.logistic).theta
        width = linear.bounds(state.linear, offer).width
        return logits, logits + at_round(self.alpha, offer.round) * width


class LogisticThompson(Recipe):
    """Plays the highest θ·z for a new θ ~ N(θ̂, scale² H⁻¹) in each round."""

    scale: float = 1.0
    ridge: float = 1.0

    by_features_alone = True

    def __check_init__(self) -> None:
        check_number("scale", self.scale, at_least=0)

    def radius(self, state: Any, round: Any) -> float:
        return self.scale

    def scores(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        learner: Any = self.inner
        return self.shown(offer).features @ learner.posterior(state).draw(key, self.scale)

    def arm_probabilities(self, state: Any, offer: Offer) -> Formula:
        learner: Any = self.inner
        return learner.posterior(state).normal(self.shown(offer).features, self.scale)

    def sample(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        return sigmoid(self.scores(state, offer, key))


class GLMTS(LogisticThompson):
    """Thompson sampling for clicks (Kveton and others, 2020, who call it GLM-TSL).

    With θ̂ and H from `LogisticFit`, each round plays the highest θ·z for a new

        θ ~ N(θ̂, scale² H⁻¹).

    Unless the arms are fixed, every round is kept, and `LaplaceTS` is far faster.

    Args:
        scale: 1 for Laplace's approximation of the posterior.
        ridge: one over the prior variance of a component of θ.
    """

    def ingredients(self) -> tuple[LogisticFit, Sampling]:
        return LogisticFit(self.ridge), Sampling()


class LaplaceTS(LogisticThompson):
    """Thompson sampling for clicks, at O(Kd + d²) a round (Chapelle and Li, 2011).

    It is `GLMTS` with θ̂ and H from `OnlineLaplace`, and has the same settings.
    """

    def ingredients(self) -> tuple[OnlineLaplace, Sampling]:
        return OnlineLaplace(self.ridge), Sampling()
