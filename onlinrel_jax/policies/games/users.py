"""Policies for many users: one that keeps them apart, and one that finds their clusters."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import iterate, take, when
from onlinrel_jax.core.checks import check_kind, check_number
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.games import Visit, told
from onlinrel_jax.core.normal import Formula
from onlinrel_jax.core.overrides import inherits
from onlinrel_jax.core.parts import Part
from onlinrel_jax.core.per_arm import of_arm
from onlinrel_jax.core.policy import (
    Bounds,
    Choice,
    Feedback,
    Offer,
    OptimisticPolicy,
    Policy,
    Problem,
    Trace,
)
from onlinrel_jax.core.probabilities import by_formula
from onlinrel_jax.core.rounding import Lost
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.policies.games.one_model import OneModel
from onlinrel_jax.policies.learners.least_squares import LeastSquares
from onlinrel_jax.policies.learners.sums import diagonal, is_blurred, products, row_of
from onlinrel_jax.policies.settings import count

MOST_LINKED_USERS = 2000  # The graph has an entry for each pair, in every run.


def _user(policy: Any, context: Any) -> Int[Array, ""]:
    visit = told(policy, context, Visit, "for many users, as in ol.ManyUsers")
    if visit.users != policy.users:
        name = type(policy).__name__
        raise SettingError(f"there are {visit.users} users: give {name} users={visit.users}")
    return visit.user


def _with_row(stacks: Any, row: Int[Array, ""], new: Any) -> Any:
    def one(stack: Array, own: Array) -> Array:
        return jax.lax.dynamic_update_index_in_dim(stack, own.astype(stack.dtype), row, 0)

    return jax.tree.map(one, stacks, new)


class UsersState(NamedTuple):
    models: Any  # The policy's state, with a leading axis for the users.
    latest: Int[Array, ""]  # Whose has changed last. Only that one can show a new fault.


class PerUser(Policy):
    """Gives each user a copy of a policy, which learns from that user's rounds alone.

    Args:
        policy: what is copied. Each copy is still told the true round.
        users: the environment's number of them.
    """

    policy: Any
    users: int = eqx.field(default=50, static=True, converter=count("users"))

    def __check_init__(self) -> None:
        check_kind("policy", self.policy, Policy)
        if self.policy.can_stop():
            raise SettingError("policy cannot be one that stops, since its copies would disagree")

    def parts(self) -> list[Part]:
        return [Part(self.policy, lambda state: of_arm(state.models, state.latest), shown=None)]

    def init(self, problem: Problem, key: PRNGKeyArray) -> UsersState:
        each = jax.vmap(lambda own: freeze(self.policy.init(problem, own)))
        return UsersState(each(random.split(key, self.users)), jnp.int32(0))

    def bounds(self, state: UsersState, offer: Offer) -> Bounds:
        return self.policy.bounds(self._model(state, offer), offer)

    def has_bounds(self) -> bool:
        return self.policy.has_bounds()

    def scores(self, state: UsersState, offer: Offer, key: PRNGKeyArray) -> Array:
        return self.policy.scores(self._model(state, offer), offer, key)

    def arm_probabilities(self, state: UsersState, offer: Offer) -> Formula:
        return by_formula(self.policy, self._model(state, offer), offer)

    def plays_scores(self) -> bool:
        return inherits(self, PerUser, "select") and self.policy.plays_scores()

    def select(self, state: UsersState, offer: Offer, key: PRNGKeyArray) -> Choice:
        choice = self.policy.select(self._model(state, offer), offer, key)
        if choice.state is None:
            return choice
        return dataclasses.replace(choice, state=self._with_model(state, offer, choice.state))

    def note_for(self, state: UsersState, offer: Offer, arm: Int[Array, ""]) -> Any:
        return self.policy.note_for(self._model(state, offer), offer, arm)

    def update(self, state: UsersState, feedback: Feedback) -> UsersState:
        taught = self.policy.update(self._model(state, feedback), feedback)
        return self._with_model(state, feedback, taught)

    def adopt(self, saved: UsersState, fresh: UsersState) -> UsersState:
        each = jax.vmap(lambda *own: freeze(self.policy.adopt(*thaw(own))), axis_size=self.users)
        return fresh._replace(models=each(*freeze((saved.models, fresh.models))))

    def wrap_learner(self, wrapper: Any) -> "PerUser":
        return self.with_held(lambda policy: policy.wrap_learner(wrapper))

    def _model(self, state: UsersState, message: Offer | Feedback) -> Any:
        return of_arm(state.models, _user(self, message.context))

    def _with_model(self, state: UsersState, message: Offer | Feedback, model: Any) -> UsersState:
        user = _user(self, message.context)
        return UsersState(_with_row(freeze(state.models), user, freeze(model)), user)


class Clusters(NamedTuple):
    sums: Float[Array, "users dim dim+1"]  # Σ z (z, r) over each user's rounds.
    thetas: Float[Array, "users dim"]
    lost: Lost
    rounds: Int[Array, " users"]
    links: Bool[Array, "users users"]
    labels: Int[Array, " users"]  # The lowest number in each user's cluster.


class CLUB(OneModel, OptimisticPolicy):
    """Online clustering of bandits (Gentile, Li and Zappella, 2014).

    All users begin linked, and a cluster is a connected set of them. Round t is LinUCB on all
    rounds of the user's cluster, with ridge 1:

        ucb = θ̂·z + alpha · sqrt(zᵀV⁻¹z · ln(t + 1)).

    Each user also has an estimate w from their own n rounds. The served user i loses the link to
    every j with

        ‖wᵢ − wⱼ‖ > cᵢ + cⱼ,    c = split · sqrt((1 + ln(1 + n)) / (1 + n)).

    The trace "clusters" counts them.

    Args:
        alpha: the weight of exploration.
        split: the paper's α₂. The smaller, the sooner users are parted. They never meet again.
        users: the environment's number of them, at most 2,000.
    """

    alpha: float = 0.3
    split: float = 1.0
    users: int = eqx.field(
        default=50, static=True, converter=count("users", most=MOST_LINKED_USERS)
    )

    def __check_init__(self) -> None:
        check_number("alpha", self.alpha, at_least=0)
        check_number("split", self.split, at_least=0)

    def init(self, problem: Problem, key: PRNGKeyArray) -> Clusters:
        n, d, zeros = self.users, problem.dim, jnp.zeros(self.users, jnp.int32)
        sums, thetas = jnp.zeros((n, d, d + 1)), jnp.zeros((n, d))
        return Clusters(sums, thetas, Lost.nothing(sums), zeros, jnp.ones((n, n), bool), zeros)

    def bounds(self, state: Clusters, offer: Offer) -> Bounds:
        together = state.labels == take(state.labels, _user(self, offer.context))
        fit = _fit(jnp.tensordot(together.astype(float), state.sums, 1))
        radius = self.alpha * jnp.sqrt(jnp.log1p(offer.round.astype(float)))
        radius = jnp.where(jnp.isnan(state.thetas).any(), jnp.nan, radius)
        return Bounds(offer.features @ fit.theta, radius * fit.spread(offer.features))

    def update(self, state: Clusters, feedback: Feedback) -> Clusters:
        user, n = _user(self, feedback.context), 1 + state.rounds
        doubts = self.split * jnp.sqrt((1 + jnp.log(n.astype(float))) / n)
        distances = jnp.linalg.norm(state.thetas - take(state.thetas, user), axis=1)
        cut = take(state.links, user) & (distances > doubts + take(doubts, user))
        is_served = jnp.arange(self.users) == user

        def parted() -> tuple[Array, Array]:
            links = state.links & ~(is_served[:, None] & cut) & ~(cut[:, None] & is_served)
            return links, _components(links)

        own, lost = of_arm((state.sums, state.lost), user)
        own, lost = lost.added(own, products(row_of(feedback)))
        sums, thetas, lost = _with_row(state[:3], user, (own, _fit(own).theta, lost))
        links, labels = when(cut.any(), parted, (state.links, state.labels))
        return Clusters(sums, thetas, lost, state.rounds + is_served, links, labels)

    def traces(self) -> dict[str, Trace]:
        return {"clusters": lambda state, *_: (state.labels == jnp.arange(self.users)).sum()}


def _fit(sums: Float[Array, "dim dim+1"]) -> LeastSquares:
    """Where rounding in the sums can move it by 1%, it is NaN, which stops the simulation."""
    fit = LeastSquares.from_gram(jnp.eye(len(sums)) + sums[:, :-1], sums[:, -1])
    return fit._replace(theta=jnp.where(is_blurred(fit, diagonal(sums)), jnp.nan, fit.theta))


def _components(links: Bool[Array, "users users"]) -> Int[Array, " users"]:
    """Each user takes the lowest label among their neighbours, until none changes."""

    def spread(so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        labels = jnp.where(links, so_far[0], len(links)).min(1)
        return labels, (labels != so_far[0]).any()

    start = jnp.arange(len(links), dtype=jnp.int32), jnp.bool(True)
    return iterate(lambda x: x[1], spread, start)[0]
