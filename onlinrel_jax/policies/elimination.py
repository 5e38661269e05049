"""Policies that play a G-optimal design in phases, and drop arms after each."""

import abc
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core.batching import when
from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.defaults import UNIT, Excess
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.policy import Choice, Feedback, Offer, Policy, Problem, Trace
from onlinrel_jax.core.probabilities import only
from onlinrel_jax.policies.learners.design import Span, g_optimal
from onlinrel_jax.policies.learners.least_squares import LeastSquares
from onlinrel_jax.policies.learners.tally import Tally
from onlinrel_jax.policies.order import Order
from onlinrel_jax.policies.settings import excess_for, needs_of_delta


class Phase(NamedTuple):
    number: Int[Array, ""]  # 0 before the first.
    active: Bool[Array, " arms"]
    plays: Float[Array, " arms"]  # How often it is to play each arm.
    estimates: Float[Array, " arms"]  # From the phase before.
    first_rank: Float[Array, ""]  # The dimension of the span of all arms.


class Pending(NamedTuple):
    """The plays whose rewards are still to come."""

    plays: Float[Array, " arms"]
    round: Int[Array, ""]  # Of the latest choice, which an agent may make again.
    arm: Int[Array, ""]

    def as_first_stored(self) -> "Pending":
        return jax.tree.map(lambda x: np.zeros(x.shape), self)

    def changed(self, arm: Int[Array, ""], by: ArrayLike) -> "Pending":
        plays = self.plays + by * (jnp.arange(len(self.plays)) == arm)
        return self._replace(plays=jnp.maximum(plays, 0))


class EliminationState(NamedTuple):
    phase: Phase
    tally: Tally  # Of this phase alone.
    horizon: Float[Array, ""]
    order: Order
    pending: Pending
    excess: Excess | None = None  # For a policy that states a δ.


class Eliminating(Policy):
    """Each phase fits least squares to its own rounds alone, in the span of the active arms."""

    @abc.abstractmethod
    def survivors(self, ended: EliminationState, estimates: Array) -> Bool[Array, " arms"]:
        """Arms that are not active have the estimate −∞."""

    @abc.abstractmethod
    def length(self, begun: EliminationState, offer: Offer) -> Float[Array, ""]:
        """The rounds of a phase, before they are rounded up. Its `plays` hold the design."""

    def init(self, problem: Problem, key: PRNGKeyArray) -> EliminationState:
        none = jnp.zeros(problem.arms)
        phase = Phase(jnp.int32(0), none == 0, none, none, jnp.zeros(()))
        tally, horizon = Tally.empty(problem.arms, problem.dim), jnp.asarray(problem.horizon, float)
        pending = Pending(none, jnp.int32(0), jnp.int32(0))
        return EliminationState(phase, tally, horizon, Order.draw(key, problem.arms), pending)

    def select(self, state: EliminationState, offer: Offer, key: PRNGKeyArray) -> Choice:
        """The arm that has had the least of its share, so that all fill up together."""
        phase, tally, _, order, pending, _ = state = self._brought_up_to_date(state, offer)
        pending = pending.changed(pending.arm, -1.0 * (pending.round == offer.round))
        done = jnp.where(phase.plays > 0, (tally.counts + pending.plays) / phase.plays, 1e30)
        arm = order.best(jnp.where(phase.active, -done, -jnp.inf)).astype(jnp.int32)
        state = state._replace(pending=Pending(pending.changed(arm, 1).plays, offer.round, arm))
        saw_nan = jnp.isnan(phase.estimates).any()
        return Choice(arm, saw_nan=saw_nan, probabilities=only(arm, offer), state=state)

    def update(self, state: EliminationState, feedback: Feedback) -> EliminationState:
        pending = state.pending.changed(feedback.arm, -1)
        return state._replace(tally=state.tally.add(feedback), pending=pending)

    def recommend(self, state: EliminationState, offer: Offer) -> Int[Array, ""]:
        return state.order.best(self._brought_up_to_date(state, offer).phase.estimates)

    def problem_needs(self) -> set[Need]:
        return {Need.FIXED_ARMS, Need.ALL_ARMS}

    def adopt(self, saved: EliminationState, fresh: EliminationState) -> EliminationState:
        return saved._replace(horizon=fresh.horizon, excess=fresh.excess)

    def faults(self, state: EliminationState) -> dict[str, Bool[Array, ""]]:
        return state.tally.faults(self)

    def traces(self) -> dict[str, Trace]:
        def active(state: EliminationState, offer: Offer, choice: Choice) -> Array:
            return self._brought_up_to_date(state, offer).phase.active.sum()

        return {"active": active}

    def _brought_up_to_date(self, state: EliminationState, offer: Offer) -> EliminationState:
        phase, tally, *_ = state
        can_drop = (phase.active.sum() > 1) & phase.plays.any()
        is_over = (phase.number == 0) | (can_drop & (tally.counts >= phase.plays).all())
        cleared = jnp.zeros_like(tally.counts)
        phase, counts, sums = when(
            is_over,
            lambda: (self._next_phase(state, offer), cleared, cleared),
            (phase, tally.counts, tally.sums),
        )
        return state._replace(phase=phase, tally=tally._replace(counts=counts, sums=sums))

    def _next_phase(self, state: EliminationState, offer: Offer) -> Phase:
        ended, is_first, places = state.phase, state.phase.number == 0, state.order.places
        estimates, rank = _fit(state, offer)
        active = is_first | self.survivors(state, estimates)
        turns = jnp.argsort(places)  # Of several optimal designs, the search favours early arms.
        design = g_optimal(Span.of(offer.features[turns], active[turns]))[places]
        rank = jnp.where(is_first, rank, ended.first_rank)
        phase = Phase(ended.number + 1, active, design, estimates, rank)
        length = self.length(state._replace(phase=phase), offer)
        return phase._replace(plays=jnp.ceil(design * jnp.clip(length, 1e-9, 1e18)))


def _fit(state: EliminationState, offer: Offer) -> tuple[Float[Array, " arms"], Int[Array, ""]]:
    """The active arms' estimates from this phase, with −∞ for the others, and their rank."""
    phase, tally, *_ = state
    z, used, _ = Span.of(offer.features, phase.active)
    gram = z.T * tally.counts @ z + jnp.eye(len(used)) * (~used | (phase.number == 0))
    estimates = z @ LeastSquares.from_gram(gram, tally.sums @ z).theta
    return jnp.where(phase.active, estimates, -jnp.inf), used.sum()


class PhasedElimination(Eliminating):
    """Phased elimination (Lattimore and Szepesvári, 2020, chapter 22), for fixed arms.

    Phase ℓ has ε = 2⁻ˡ, and a G-optimal design π on the active arms. It plays arm a

        ⌈2 d π(a) noise_scale² ln(K ℓ(ℓ + 1)/δ) / ε²⌉

    times, fits θ̂ to those rounds alone, and drops the arms whose θ̂·z is more than 2ε below the
    highest. Its trace "active" counts the arms that are left.

    Args:
        delta: the probability with which it may drop the best arm.
        noise_scale: the sub-Gaussian scale of the noise. If it is not given, it is 1, or the
            environment's if that is larger.
    """

    delta: float = 0.1
    noise_scale: float = UNIT

    def __check_init__(self) -> None:
        check_number("delta", self.delta, above=0, below=1)
        check_number("noise_scale", self.noise_scale, above=0)

    def init(self, problem: Problem, key: PRNGKeyArray) -> EliminationState:
        return super().init(problem, key)._replace(excess=excess_for(problem, self.noise_scale))

    def problem_needs(self) -> set[Need]:
        return super().problem_needs() | needs_of_delta(self)

    def survivors(self, ended: EliminationState, estimates: Array) -> Bool[Array, " arms"]:
        return estimates.max() - estimates <= 2 * 0.5 ** ended.phase.number.astype(float)

    def length(self, begun: EliminationState, offer: Offer) -> Float[Array, ""]:
        (arms, dim), number = offer.features.shape, begun.phase.number.astype(float)
        noise_scale = self.noise_scale * begun.excess.noise  # type: ignore[union-attr]
        union = jnp.log(arms * number * (number + 1) / self.delta)
        return 2 * dim * noise_scale**2 * union * 4**number


class ODLinBAI(Eliminating):
    """Finds the best of some fixed arms within the horizon (Yang and Tan, 2022).

    With arms that span d dimensions there are R = ⌈log₂ d⌉ phases. Phase r has a G-optimal design
    π on the active arms, and plays arm a ⌈π(a)·m⌉ times, where

        m = (T − min(K, d(d + 1)/2) − Σ_{r < R} ⌈d/2ʳ⌉) / R.

    It fits θ̂ to those rounds alone, and keeps the best ⌈d/2ʳ⌉ arms. It recommends the last one
    left, so judge it by "best_arm_error" or "simple_regret" at the horizon. If a design has more
    arms than the paper allows for, the last phase is cut so that it still ends in time. If late
    feedback leaves a phase unfinished at the horizon, the recommendation uses what has come of it.
    """

    def init(self, problem: Problem, key: PRNGKeyArray) -> EliminationState:
        dim = min(problem.dim, problem.arms)
        fewest = min(problem.arms, dim * (dim + 1) // 2) + dim + 2 * math.ceil(math.log2(dim))
        if problem.horizon < fewest:
            raise SettingError(f"ODLinBAI needs a horizon of {fewest} or more for these arms")
        return super().init(problem, key)

    def recommend(self, state: EliminationState, offer: Offer) -> Int[Array, ""]:
        phase, tally, horizon, *_ = state = self._brought_up_to_date(state, offer)

        def with_this_phase() -> Array:
            """Each fit has the weight of its rounds."""
            now, ended = tally.counts.sum(), phase.number - 1
            before = jnp.where(ended > 0, (horizon - now) / jnp.maximum(ended, 1), 0)
            pooled = now * _fit(state, offer)[0] + before * phase.estimates
            return jnp.where(phase.active, pooled, -jnp.inf)

        can_fit = (phase.active.sum() > 1) & ((tally.counts > 0) | (phase.plays == 0)).all()
        is_due = can_fit & (offer.round >= horizon)
        return state.order.best(when(is_due, with_this_phase, phase.estimates))

    def survivors(self, ended: EliminationState, estimates: Array) -> Bool[Array, " arms"]:
        phase, ranks = ended.phase, jnp.argsort(jnp.lexsort((ended.order.places, -estimates)))
        return phase.active & (ranks < jnp.maximum(_kept(phase.first_rank, phase.number), 1))

    def length(self, begun: EliminationState, offer: Offer) -> Float[Array, ""]:
        phase, _, horizon, *_ = begun
        d, arms = phase.first_rank, len(phase.active)
        kept = _kept(d, jnp.arange(1, arms.bit_length() + 1))
        phases = 1 + (kept > 1).sum()
        spare = horizon - jnp.minimum(arms, d * (d + 1) / 2) - jnp.where(kept > 1, kept, 0).sum()
        in_time = horizon - offer.round + 1 - (phase.plays > 0).sum()
        return jnp.minimum(spare / phases, in_time)


def _kept(rank: Array, phase: Array) -> Array:
    """⌈rank / 2^phase⌉."""
    return ((rank.astype(jnp.int32) - 1) >> phase) + 1
