"""Policies that play a G-optimal design in phases, and drop arms after each."""

import abc
import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core.batching import when
from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.policy import Choice, Feedback, Offer, Policy, Problem, Trace
from onlinrel_jax.policies.learners.design import Span, g_optimal
from onlinrel_jax.policies.learners.least_squares import LeastSquares
from onlinrel_jax.policies.learners.tally import Tally


class Phase(NamedTuple):
    number: Int[Array, ""]  # 0 before the first.
    active: Bool[Array, " arms"]
    plays: Float[Array, " arms"]  # How often it is to play each arm.
    estimates: Float[Array, " arms"]  # From the phase before.
    first_rank: Float[Array, ""]  # The dimension of the span of all arms.


class EliminationState(NamedTuple):
    phase: Phase
    tally: Tally  # Of this phase alone.
    horizon: Float[Array, ""]


class Eliminating(Policy):
    """Each phase fits least squares to its own rounds alone, in the span of the active arms."""

    @abc.abstractmethod
    def survivors(self, ended: Phase, estimates: Float[Array, " arms"]) -> Bool[Array, " arms"]:
        """Arms that are not active have the estimate −∞."""

    @abc.abstractmethod
    def length(self, phase: Phase, offer: Offer, horizon: Array) -> Float[Array, ""]:
        """The rounds of a phase, before they are rounded up. Its `plays` hold the design."""

    def init(self, problem: Problem, key: PRNGKeyArray) -> EliminationState:
        none = jnp.zeros(problem.arms)
        phase = Phase(jnp.int32(0), none == 0, none, none, jnp.zeros(()))
        tally = Tally.empty(problem.arms, problem.dim)
        return EliminationState(phase, tally, jnp.asarray(problem.horizon, float))

    def select(self, state: EliminationState, offer: Offer, key: PRNGKeyArray) -> Choice:
        """The arm that has had the least of its share, so that all fill up together."""
        phase, tally, _ = state = self._brought_up_to_date(state, offer)
        done = jnp.where(phase.plays > 0, tally.counts / phase.plays, 1e30)
        arm = jnp.where(phase.active, done, jnp.inf).argmin()
        return Choice(arm, jnp.ones(()), saw_nan=jnp.isnan(phase.estimates).any(), state=state)

    def update(self, state: EliminationState, feedback: Feedback) -> EliminationState:
        return state._replace(tally=state.tally.add(feedback))

    def recommend(self, state: EliminationState, offer: Offer) -> Int[Array, ""]:
        return self._brought_up_to_date(state, offer).phase.estimates.argmax()

    def problem_needs(self) -> set[Need]:
        return {Need.FIXED_ARMS, Need.ALL_ARMS}

    def adopt(self, saved: EliminationState, fresh: EliminationState) -> EliminationState:
        return saved._replace(horizon=fresh.horizon)

    def faults(self, state: EliminationState) -> dict[str, Bool[Array, ""]]:
        return state.tally.faults(self)

    def traces(self) -> dict[str, Trace]:
        def active(state: EliminationState, offer: Offer, choice: Choice) -> Array:
            return self._brought_up_to_date(state, offer).phase.active.sum()

        return {"active": active}

    def _brought_up_to_date(self, state: EliminationState, offer: Offer) -> EliminationState:
        phase, tally, _ = state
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
        ended, tally, horizon = state
        z, used, _ = Span.of(offer.features, ended.active)
        is_first = ended.number == 0
        gram = z.T * tally.counts @ z + jnp.eye(len(used)) * (~used | is_first)
        estimates = z @ LeastSquares.from_gram(gram, tally.sums @ z).theta
        estimates = jnp.where(ended.active, estimates, -jnp.inf)
        active = is_first | self.survivors(ended, estimates)
        rank = jnp.where(is_first, used.sum(), ended.first_rank)
        design = g_optimal(Span.of(offer.features, active))
        phase = Phase(ended.number + 1, active, design, estimates, rank)
        plays = jnp.ceil(design * jnp.clip(self.length(phase, offer, horizon), 1e-9, 1e18))
        return phase._replace(plays=plays)


class PhasedElimination(Eliminating):
    """Phased elimination (Lattimore and Szepesvári, 2020, chapter 22), for fixed arms.

    Phase ℓ has ε = 2⁻ˡ, and a G-optimal design π on the active arms. It plays arm a

        ⌈2 d π(a) noise_scale² ln(K ℓ(ℓ + 1)/δ) / ε²⌉

    times, fits θ̂ to those rounds alone, and drops the arms whose θ̂·z is more than 2ε below the
    highest. Its trace "active" counts the arms that are left.

    Args:
        delta: the probability with which it may drop the best arm.
        noise_scale: the sub-Gaussian scale of the noise.
    """

    delta: float = 0.1
    noise_scale: float = 1.0

    def __check_init__(self) -> None:
        check_number("delta", self.delta, above=0, below=1)
        check_number("noise_scale", self.noise_scale, above=0)

    def survivors(self, ended: Phase, estimates: Float[Array, " arms"]) -> Bool[Array, " arms"]:
        return estimates.max() - estimates <= 2 * 0.5 ** ended.number.astype(float)

    def length(self, phase: Phase, offer: Offer, horizon: Array) -> Float[Array, ""]:
        (arms, dim), number = offer.features.shape, phase.number.astype(float)
        union = jnp.log(arms * number * (number + 1) / self.delta)
        return 2 * dim * self.noise_scale**2 * union * 4**number


class ODLinBAI(Eliminating):
    """Finds the best of some fixed arms within the horizon (Yang and Tan, 2022).

    With arms that span d dimensions there are R = ⌈log₂ d⌉ phases. Phase r has a G-optimal design
    π on the active arms, and plays arm a ⌈π(a)·m⌉ times, where

        m = (T − min(K, d(d + 1)/2) − Σ_{r < R} ⌈d/2ʳ⌉) / R.

    It fits θ̂ to those rounds alone, and keeps the best ⌈d/2ʳ⌉ arms. It recommends the last one
    left, so judge it by "best_arm_error" or "simple_regret" at the horizon. If a design has more
    arms than the paper allows for, the last phase is cut so that it still ends in time.
    """

    def init(self, problem: Problem, key: PRNGKeyArray) -> EliminationState:
        dim = min(problem.dim, problem.arms)
        fewest = min(problem.arms, dim * (dim + 1) // 2) + dim + 2 * math.ceil(math.log2(dim))
        if problem.horizon < fewest:
            raise SettingError(f"ODLinBAI needs a horizon of {fewest} or more for these arms")
        return super().init(problem, key)

    def survivors(self, ended: Phase, estimates: Float[Array, " arms"]) -> Bool[Array, " arms"]:
        places = jnp.argsort(jnp.argsort(-estimates))
        return ended.active & (places < jnp.maximum(_kept(ended.first_rank, ended.number), 1))

    def length(self, phase: Phase, offer: Offer, horizon: Array) -> Float[Array, ""]:
        d, arms = phase.first_rank, len(phase.active)
        kept = _kept(d, jnp.arange(1, arms.bit_length() + 1))
        phases = 1 + (kept > 1).sum()
        spare = horizon - jnp.minimum(arms, d * (d + 1) / 2) - jnp.where(kept > 1, kept, 0).sum()
        in_time = horizon - offer.round + 1 - (phase.plays > 0).sum()
        return jnp.minimum(spare / phases, in_time)


def _kept(rank: Array, phase: Array) -> Array:
    """⌈rank / 2^phase⌉."""
    return ((rank.astype(jnp.int32) - 1) >> phase) + 1
