"""Thompson sampling: play greedily on a draw from the posterior, exact or by Langevin's method."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import any_run, repeat, where
from onlinrel_jax.core.checks import as_count, check_number
from onlinrel_jax.core.composition import Recipe
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.normal import Normal
from onlinrel_jax.core.policy import Choice, Feedback, Offer, Policy, Problem, Symptom, best_arm
from onlinrel_jax.core.rounding import Lost
from onlinrel_jax.policies.learners.least_squares import LeastSquares
from onlinrel_jax.policies.learners.prior import Precision, WithPrior
from onlinrel_jax.policies.learners.ridge import Ridge, RidgeState
from onlinrel_jax.policies.rules.indices import Sampling
from onlinrel_jax.policies.settings import Optimizer, Schedule, at_round, check_schedule

_LAGS = (
    "LangevinTS's draws lie far from the posterior, since its steps are too few for so "
    "ill-conditioned a problem: standardise the features, raise steps, or use LinTS"
)


class LinTS(Recipe, WithPrior):
    """Linear Thompson sampling (Agrawal and Goyal, 2013).

    With V = ridge·I + Σ z zᵀ and θ̂ = V⁻¹ Σ r z, each round plays the highest θ·z for a new

        θ ~ N(θ̂, scale² V⁻¹).

    An arm's width is the standard deviation of its θ·z.

    Args:
        scale: for the exact posterior, the standard deviation of the noise. It may also be a JAX
            function of the round (a float).
        ridge: for the exact posterior, the variance of the noise over that of a component of θ.
            It may be a matrix, as in `Ridge`.
        prior_mean: the prior's mean of θ, if it is not 0.
    """

    scale: float | Schedule = 1.0
    ridge: Precision = 1.0

    by_features_alone = True

    def __check_init__(self) -> None:
        check_schedule("scale", self.scale, at_least=0)

    def ingredients(self) -> tuple[Ridge, Sampling]:
        return Ridge(**self.ridge_settings()), Sampling()

    def radius(self, state: RidgeState, round: Int[Array, ""]) -> Float[Array, ""]:
        return at_round(self.scale, round)

    def sample(self, state: RidgeState, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        scale = at_round(self.scale, offer.round)
        return Ridge(**self.ridge_settings()).sample(state, self.shown(offer), key, scale)

    def normal_posterior(self, state: RidgeState, offer: Offer) -> Normal:
        return state.fit.normal(self.shown(offer).features, at_round(self.scale, offer.round))


class Chain(NamedTuple):
    theta: Float[Array, " dim"]
    noise: Float[Array, " dim"]  # The latest step's, which the next step uses again.
    updates: Int[Array, ""]  # How many the state had had when these steps were taken.


class LangevinState(NamedTuple):
    gram: Float[Array, "dim dim"]  # V
    moment: Float[Array, " dim"]  # Σ r z
    chain: Chain
    updates: Int[Array, ""]
    key: PRNGKeyArray  # For steps outside `select`.
    ridge: Float[Array, ""]  # That which is mixed into the fit.
    lost: Lost


class LangevinTS(Policy):
    """Langevin Thompson sampling (Xu, Zheng, Mazumdar, Azizzadenesheli and Anandkumar, 2022).

    Each round goes on from the last θ with some noisy gradient steps on the loss
    L = ½‖Zθ − r‖² + ½ ridge ‖θ‖², and plays the highest θ·z. Step n is

        θ ← θ − η ∇L + scale · sqrt(2η) · (ξₙ₋₁ + ξₙ)/2,    η = learning_rate / Λ,

    where ξ is standard normal and Λ, the largest absolute row sum of V, bounds L's curvature.
    Averaging two noises (Leimkuhler and Matthews, 2013) is our change: the chain then settles on
    exactly LinTS's posterior, at any learning rate below 2. It needs about cond(V) steps to
    forget where it was, so on ill-conditioned problems it lags, and warns if by much.

    Args:
        scale, ridge: as in LinTS.
        steps: the steps in a round.
        optimizer: "sgd". Any other is refused, since its draws would not follow the posterior.
        learning_rate: between 0 and 2.
    """

    scale: float = 1.0
    ridge: float = 1.0
    steps: int = eqx.field(default=20, static=True, converter=lambda x: as_count("steps", x))
    optimizer: Optimizer = "sgd"
    learning_rate: float = 1.0

    by_features_alone = True

    def __check_init__(self) -> None:
        check_number("scale", self.scale, at_least=0)
        check_number("ridge", self.ridge, above=0)
        if getattr(self.optimizer, "__name__", self.optimizer) != "sgd":
            raise SettingError(
                "optimizer must be 'sgd': steps that adapt to the gradient do not sample the "
                "posterior. On ill-conditioned problems raise steps, or use LinTS"
            )
        check_number("learning_rate", self.learning_rate, above=0, below=2)

    def init(self, problem: Problem, key: PRNGKeyArray) -> LangevinState:
        prior_key, own_key = random.split(key)
        prior, noise = random.normal(prior_key, (2, problem.dim)).astype(float)
        theta = self.scale / jnp.sqrt(self.ridge) * prior
        gram, none = self.ridge * jnp.eye(problem.dim), jnp.int32(0)
        chain = Chain(theta, noise, none)
        sums, ridge = (gram, jnp.zeros(problem.dim)), jnp.asarray(self.ridge, float)
        return LangevinState(*sums, chain, none, own_key, ridge, Lost.nothing(sums))

    def select(self, state: LangevinState, offer: Offer, key: PRNGKeyArray) -> Choice:
        chain_key, tie_key = random.split(key)
        chain = self._walk(state, chain_key)
        best = best_arm(offer.features @ chain.theta, offer.available, tie_key)
        return Choice(best.arm, note=chain, saw_nan=best.saw_nan, score=best.score)

    def note_for(self, state: LangevinState, offer: Offer, arm: Int[Array, ""]) -> Chain:
        return state.chain._replace(updates=jnp.int32(-1))

    def update(self, state: LangevinState, feedback: Feedback) -> LangevinState:
        # Going on from a note that comes late would undo the steps taken since it was made.
        stale = feedback.note.updates != state.updates
        key = random.fold_in(state.key, feedback.round)
        if feedback.observed is not None:  # The items of a list share a round.
            key = random.fold_in(key, state.updates)
        chain = lax.cond(
            any_run(stale),
            lambda: where(stale, self._walk(state, key), feedback.note),
            lambda: feedback.note,
        )
        z, r = feedback.features, feedback.reward
        (gram, moment), lost = state.lost.added(state[:2], (jnp.outer(z, z), r * z))
        return LangevinState(gram, moment, chain, state.updates + 1, state.key, state.ridge, lost)

    def adopt(self, saved: LangevinState, fresh: LangevinState) -> LangevinState:
        gram = saved.gram + (self.ridge - saved.ridge) * jnp.eye(len(saved.gram))
        return saved._replace(gram=gram, key=fresh.key, ridge=fresh.ridge)

    def warnings(self) -> dict[str, Symptom]:
        return {_LAGS: self._lags}

    def _lags(self, earlier: LangevinState, last: LangevinState, offer: Offer) -> Bool[Array, ""]:
        """For a draw from the posterior, ‖θ − θ̂‖² under V is scale² times a χ² of d degrees."""
        theta = self._walk(last, random.fold_in(last.key, 0)).theta
        error = theta - LeastSquares.from_gram(last.gram, last.moment).theta
        likely = error @ last.gram @ error <= self.scale**2 * (3 * len(theta) + 25)
        return ~likely & (self.scale > 0) & (last.updates >= 100)

    def _walk(self, state: LangevinState, key: PRNGKeyArray) -> Chain:
        curvature = jnp.abs(state.gram).sum(1).max()
        jitter = self.scale * jnp.sqrt(2 * self.learning_rate / curvature)
        noises = random.normal(key, (self.steps, len(state.moment))).astype(float)

        def step(index: Array, chain: Chain) -> Chain:
            gradient = (state.gram @ chain.theta - state.moment) / curvature
            noise = lax.dynamic_index_in_dim(noises, index, keepdims=False)
            theta = chain.theta - self.learning_rate * gradient + jitter * (chain.noise + noise) / 2
            return Chain(theta, noise, state.updates)

        return repeat(self.steps, step, state.chain)
