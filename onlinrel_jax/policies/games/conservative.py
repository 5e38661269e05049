"""Optimism that falls back on a baseline whenever it might break the floor."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from onlinrel_jax.core.batching import take, where
from onlinrel_jax.core.defaults import UNIT
from onlinrel_jax.core.games import Baseline, told
from onlinrel_jax.core.metric import Compensated
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.parts import Part
from onlinrel_jax.core.policy import Bounds, Choice, Feedback, Offer, Problem, Trace
from onlinrel_jax.policies.games.one_model import OneModel
from onlinrel_jax.policies.learners.prior import Precision, WithPrior
from onlinrel_jax.policies.linucb import OFUL, OFULState
from onlinrel_jax.policies.settings import needs_of_delta


class CautiousState(NamedTuple):
    optimist: OFULState
    risked: Compensated  # Σ z over the optimistic rounds.
    slack: Compensated  # The baseline's means in the other rounds, less the floor.


class ConservativeLinUCB(OneModel, WithPrior):
    """Conservative linear UCB (Kazerouni, Ghavamzadeh, Abbasi-Yadkori and Van Roy, 2017).

    It plays OFUL's arm if that is safe, and otherwise the baseline. Let x be the sum of that arm's
    features and those of the earlier optimistic rounds. The arm is safe if

        θ̂·x − alpha·sqrt(xᵀV⁻¹x) + the baseline's means in the other rounds ≥ the floor,

    with OFUL's alpha. Only optimistic rounds are learnt from. With probability 1 − δ the floor is
    never broken. The trace "cautious" is 1 in the rounds in which it fell back.

    Args:
        delta, ridge, noise_scale, theta_bound, prior_mean: as in OFUL.
    """

    delta: float = 0.1
    ridge: Precision = 1.0
    noise_scale: float = UNIT
    theta_bound: float | str = UNIT

    def __check_init__(self) -> None:
        _ = self.optimist  # It checks the settings.

    @property
    def optimist(self) -> OFUL:
        settings = self.delta, self.ridge, self.noise_scale, self.theta_bound
        return OFUL(*settings, prior_mean=self.prior_mean)

    def parts(self) -> list[Part]:
        return [Part(self.optimist, lambda state: state.optimist)]

    def problem_needs(self) -> set[Need]:
        return needs_of_delta(self)

    def init(self, problem: Problem, key: PRNGKeyArray) -> CautiousState:
        sums = (Compensated(jnp.zeros((*shape, 2))) for shape in ((problem.dim,), ()))
        return CautiousState(self.optimist.init(problem, key), *sums)

    def bounds(self, state: CautiousState, offer: Offer) -> Bounds:
        return self.optimist.bounds(state.optimist, offer)

    def select(self, state: CautiousState, offer: Offer, key: PRNGKeyArray) -> Choice:
        baseline = told(self, offer.context, Baseline, "beside a baseline, as in ol.Conservative")
        bold = self.optimist.select(state.optimist, offer, key)
        risked = state.risked.plus(take(offer.features, bold.arm))
        slack = state.slack.plus(-(1 - baseline.tolerance) * baseline.mean)
        total = Offer(risked.parts.sum(-1)[None], jnp.ones(1, bool), offer.round)
        estimate, width = self.bounds(state, total)
        is_safe = (estimate - width)[0] + slack.parts.sum() >= 0
        # The account is kept as it chooses, since feedback may come late.
        risked, slack = where(is_safe, (risked, slack), (state.risked, slack.plus(baseline.mean)))
        return Choice(
            jnp.where(is_safe, bold.arm, baseline.arm),
            note=is_safe,
            saw_nan=bold.saw_nan,
            state=CautiousState(state.optimist, risked, slack),
        )

    def note_for(self, state: CautiousState, offer: Offer, arm: Int[Array, ""]) -> Any:
        return jnp.bool(True)

    def update(self, state: CautiousState, feedback: Feedback) -> CautiousState:
        own = dataclasses.replace(feedback, features=feedback.note * feedback.features, note=None)
        return state._replace(optimist=self.optimist.update(state.optimist, own))

    def adopt(self, saved: CautiousState, fresh: CautiousState) -> CautiousState:
        return fresh._replace(optimist=self.optimist.adopt(saved.optimist, fresh.optimist))

    def traces(self) -> dict[str, Trace]:
        return {"cautious": lambda state, offer, choice: ~choice.note}
