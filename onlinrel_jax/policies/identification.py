"""Policies that look for the best of some fixed arms, and stop when they are sure of it."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core.batching import computed_once, take
from onlinrel_jax.core.checks import check_choice, check_number
from onlinrel_jax.core.defaults import UNIT
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.parts import Part
from onlinrel_jax.core.policy import Bounds, Choice, Feedback, Offer, Policy, Problem, best_arm
from onlinrel_jax.core.probabilities import only
from onlinrel_jax.policies.learners.least_squares import TOO_LARGE, LeastSquares
from onlinrel_jax.policies.learners.tally import Tally
from onlinrel_jax.policies.linucb import OFUL, OFULState
from onlinrel_jax.policies.order import Order
from onlinrel_jax.policies.settings import needs_of_delta

THRESHOLDS = ("ellipsoid", "union", "heuristic")
_TRACE_OF_RIDGE = 1e-5  # As a share of the ridge.


class GapState(NamedTuple):
    model: OFULState
    tally: Tally
    order: Order
    plain: LeastSquares | None = None  # Without the ridge, for a policy that measures gaps so.

    @property
    def gauge(self) -> LeastSquares:
        """The fit whose V gives the widths."""
        return self.plain or self.model.fit


class GapPolicy(Policy):
    """Stops once no arm can beat the one with the highest estimate by more than the tolerance."""

    delta: float = 0.05
    tolerance: float = 0.0
    threshold: str = eqx.field(default="ellipsoid", static=True)
    ridge: float = 1.0
    noise_scale: float = UNIT
    theta_bound: float | str = UNIT

    def __check_init__(self) -> None:
        check_number("delta", self.delta, above=0, below=1)
        check_number("tolerance", self.tolerance, at_least=0)
        check_choice("threshold", self.threshold, THRESHOLDS)
        check_number("ridge", self.ridge, above=0)
        self._learner()  # It checks the other settings.

    def parts(self) -> list[Part]:
        return [Part(self._learner(), lambda state: state.model)]

    def init(self, problem: Problem, key: PRNGKeyArray) -> GapState:
        tally, order = Tally.empty(problem.arms, problem.dim), Order.draw(key, problem.arms)
        return GapState(self._learner().init(problem, key), tally, order)

    def update(self, state: GapState, feedback: Feedback) -> GapState:
        plain = state.plain and state.plain.absorb(feedback.features, feedback.reward)
        model = self._learner().update(state.model, feedback)
        return GapState(model, state.tally.add(feedback), state.order, plain)

    def bounds(self, state: GapState, offer: Offer) -> Bounds:
        width = self._radius(state) * state.gauge.spread(offer.features)
        return Bounds(offer.features @ state.model.fit.theta, width)

    def recommend(self, state: GapState, offer: Offer) -> Int[Array, ""]:
        return state.order.best(offer.features @ state.model.fit.theta)

    def should_stop(self, state: GapState, offer: Offer) -> Bool[Array, ""]:
        return (self._leads(state, offer)[0].max() <= self.tolerance) & state.tally.counts.all()

    def problem_needs(self) -> set[Need]:
        return {Need.FIXED_ARMS, Need.ALL_ARMS} | needs_of_delta(self)

    def adopt(self, saved: GapState, fresh: GapState) -> GapState:
        return saved._replace(model=self._learner().adopt(saved.model, fresh.model))

    def faults(self, state: GapState) -> dict[str, Bool[Array, ""]]:
        return state.tally.faults(self) | {TOO_LARGE: state.gauge.lost_precision()}

    def _learner(self) -> OFUL:
        return OFUL(self.delta, self.ridge, self.noise_scale, self.theta_bound)

    def _radius(self, state: GapState) -> Float[Array, ""]:
        model, counts = state.model, state.tally.counts
        if self.threshold == "heuristic":
            pulls = jnp.maximum(counts.sum(), 1)
            noise_scale = self.noise_scale * model.excess.noise
            return noise_scale * jnp.sqrt(2 * jnp.log((1 + jnp.log(pulls)) / self.delta))
        pairs = float(len(counts) ** 2 if self.threshold == "union" else 1)
        return self._learner().radius(model, events=pairs)

    def _leads(self, state: GapState, offer: Offer) -> tuple[Array, Array]:
        """By how much each arm might beat the recommended one, and its difference from that."""
        leader = self.recommend(state, offer)
        differences = offer.features - take(offer.features, leader)
        widths = computed_once(self._radius(state)) * state.gauge.spread(differences)
        leads = differences @ state.model.fit.theta + widths
        return jnp.where(jnp.arange(len(leads)) == leader, -jnp.inf, leads), differences


class LinGapE(GapPolicy):
    """LinGapE (Xu, Honda and Sugiyama, 2018), with its greedy choice of arm.

    It plays each arm once. Then let i have the highest θ̂·z, and j ≠ i the highest

        B = y·θ̂ + C sqrt(yᵀV⁻¹y),    y = zⱼ − zᵢ.

    If that B is at most the tolerance, it stops and recommends i. Otherwise it plays the arm with
    the highest (yᵀV⁻¹z)² / (1 + zᵀV⁻¹z), which shrinks that width the most.

    Args:
        delta: the probability with which it may recommend a wrong arm.
        tolerance: how far below the best the recommended arm may be.
        threshold: "ellipsoid" takes OFUL's alpha for C, as the paper's equation does. "union" takes
            it at δ/K², as the authors' code does. "heuristic" takes R sqrt(2 ln((1 + ln t)/δ))
            after t rounds, which is common, stops far sooner, and has no proof.
        ridge, noise_scale, theta_bound: as in OFUL.
    """

    def select(self, state: GapState, offer: Offer, key: PRNGKeyArray) -> Choice:
        (leads, differences), root = self._leads(state, offer), state.model.fit.root
        whitened, y = offer.features @ root, take(differences, state.order.best(leads))
        gains = (whitened @ (y @ root)) ** 2 / (1 + (whitened**2).sum(1))
        unplayed = state.tally.counts == 0
        return best_arm(gains, unplayed | ~unplayed.any(), key, random_scores=False)


class RoundRobin(GapPolicy):
    """Plays the arms in turn, until it is sure of the best: the baseline of that search.

    Each run draws the order of the turns. It stops as `LinGapE` does, and has the same settings.
    But as in Degenne, Ménard, Shang and Valko (2020), the width of a gap is measured under Σ z zᵀ
    without the ridge.
    """

    def init(self, problem: Problem, key: PRNGKeyArray) -> GapState:
        plain = LeastSquares.from_ridge(problem.dim, _TRACE_OF_RIDGE * self.ridge)
        return super().init(problem, key)._replace(plain=plain)

    def select(self, state: GapState, offer: Offer, key: PRNGKeyArray) -> Choice:
        arms = len(offer.available)
        arm = state.order.at((offer.round - 1) % arms, arms).argmax()
        saw_nan = jnp.isnan(state.model.fit.theta).any()
        return Choice(arm, saw_nan=saw_nan, probabilities=only(arm, offer))
