"""Policies that have learnt something before round 1."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from onlinrel_jax.core.checks import as_count, check_kind
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.history import History
from onlinrel_jax.core.policy import Policy, Problem
from onlinrel_jax.core.state import as_saved, filled, thaw
from onlinrel_jax.core.wrapper import Message, Wrapper
from onlinrel_jax.data.matching import past_rounds


class WarmStart(Wrapper):
    """A policy that begins every run with a saved state, or with some past rounds learnt.

    Its own settings apply, and not those under which the state was learnt. It is told that round 1
    is the round after the earlier ones, so schedules and windows go on from there.

    Args:
        policy: what to play.
        state: from `saved_state` or `Agent.saved_state`. A bare `Agent.state` also serves.
        rounds: how many rounds the state has seen, which a bare one may not know.
        features: of past rounds: the played arm's [rounds, dim], or all arms' [rounds, arms, dim].
        rewards: of those rounds.
        arms: which arm each round played. It is needed beside all arms' features, and on tables.

    Example:
        >>> import onlinrel_jax as ol
        >>> warm = ol.WarmStart(ol.LinUCB(), features=[(1, 0), (0, 1)], rewards=[1, -1])
        >>> print(ol.Agent(warm, dim=2, arms=1, horizon=10).explain([(2, 0)]).estimate)
        [1.]
    """

    policy: Policy
    state: dict[str, np.ndarray] | None
    history: History | None
    rounds: int

    by_features_alone = True
    parts = Wrapper.parts  # Its own init gives a state of the same form.

    def __init__(
        self,
        policy: Policy,
        state: Any = None,
        *,
        rounds: int | None = None,
        features: Any = None,
        rewards: Any = None,
        arms: Any = None,
    ) -> None:
        check_kind("policy", policy, Policy)
        if (state is None) == (features is None and rewards is None):
            raise SettingError("WarmStart needs either a state, or past features and rewards")
        self.policy = policy
        if state is None:
            self.state, self.history = None, History.checked(**past_rounds(features, rewards, arms))
            self.rounds = len(self.history.rewards)
            return
        saved = as_saved(state)
        self.state, self.history = dict(saved.arrays), None
        self.rounds = as_count("rounds", saved.rounds if rounds is None else rounds, least=0)

    def __repr__(self) -> str:
        return f"WarmStart({self.policy!r}, after {self.rounds} rounds)"

    @property
    def inner(self) -> Policy:
        return self.policy

    def shown(self, message: Message) -> Message:
        return dataclasses.replace(message, round=message.round + jnp.int32(self.rounds))

    def init(self, problem: Problem, key: PRNGKeyArray) -> Any:
        fresh = self.policy.init(problem, key)
        if self.history is not None:
            return self.history.taught(self.policy, fresh, problem, key)
        return self.policy.adopt(thaw(filled(fresh, self.state or {})), fresh)

    def around(self, policy: Policy) -> "WarmStart":
        """The same start, for another policy."""
        return eqx.tree_at(lambda x: x.policy, self, policy)
