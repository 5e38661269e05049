"""`Agent`: one policy, stepped by hand."""

import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.core.checks import as_array, as_count, as_mask, check_number
from onlinrel_jax.core.errors import PolicyWarning, SettingError, SimulationError
from onlinrel_jax.core.policy import Bounds, Choice, Feedback, Offer, Policy, Problem
from onlinrel_jax.engine import keys, protocol
from onlinrel_jax.engine.fingerprint import Sealer
from onlinrel_jax.engine.packing import Packed, dtype_name, pack, precision
from onlinrel_jax.engine.review import earlier_round


class Agent:
    """Steps one policy by hand, with NumPy arrays in and out.

    With the same features and rewards, it chooses as that seed of `simulate`'s instance 0 does.
    A call that fails leaves the agent as it was.

    Args:
        policy: any policy.
        dim, arms: every round's features have shape [arms, dim].
        horizon: the T in the policy's formulas. The agent may play on past it.
        seed: decides the policy's own randomness, such as ties.
        dtype: "float32" or "float64".
        theta_norm: ‖θ‖, for a policy that asks an oracle for it.

    Attributes:
        round: the number of the coming round, from 1.
        state: the policy's state.

    Example:
        >>> import onlinrel_jax as ol
        >>> agent = ol.Agent(ol.LinUCB(), dim=2, arms=2, horizon=100)
        >>> agent.select([(1, 0), (0, 2)])
        1
        >>> agent.update(reward=1.0)
        >>> print(agent.explain([(1, 0), (0, 2)]).estimate)
        [0.  0.8]
    """

    def __init__(
        self,
        policy: Policy,
        dim: int,
        arms: int,
        horizon: int,
        *,
        seed: int = 0,
        dtype: Any = "float32",
        theta_norm: float | None = None,
    ) -> None:
        protocol.check_kind("policy", policy, Policy)
        self.policy, self.dtype = policy, dtype_name(dtype)
        self.dim, self.arms = as_count("dim", dim), as_count("arms", arms)
        self.horizon = as_count("horizon", horizon)
        seed = as_count("seed", seed, least=0)
        if theta_norm is not None:
            check_number("theta_norm", theta_norm, at_least=0)
        norm = None if theta_norm is None else np.array(theta_norm, self.dtype)
        self.round = 1
        self._pending: tuple[Offer, Choice] | None = None
        with precision(self.dtype):
            problem = Problem(self.dim, self.arms, self.horizon, norm)
            self._packed = jax.device_put(Sealer().policy(pack(policy, self.dtype), problem))
            self._key, self.state = _start(self._packed, problem, np.int32(seed))
        self._earlier = self.state

    def __repr__(self) -> str:
        return f"Agent({self.policy!r}, dim={self.dim}, arms={self.arms}, at round {self.round})"

    def select(self, features: Any, available: Any = None) -> int:
        """Choose among features [arms, dim]. `available` is a mask [arms]."""
        offer = self._offer(features, available)
        with precision(self.dtype):
            choice, faults = _select(self._packed, self.state, offer, self._key)
        self._raise_faults(faults)
        self._pending = offer, choice
        return int(choice.arm)

    def update(self, reward: float) -> None:
        """Learn the reward of the latest `select`."""
        if self._pending is None:
            raise SettingError("update needs a select before it; for another's choice, use observe")
        offer, choice = self._pending
        self._learn(offer, int(choice.arm), reward, choice.note)

    def observe(self, features: Any, arm: int, reward: float) -> None:
        """Learn from a round that the agent did not choose."""
        offer = self._offer(features)
        arm = as_count("arm", arm, least=0, most=self.arms - 1)
        with precision(self.dtype):
            note = _note_for(self._packed, self.state, offer, np.int32(arm), self._key)
        self._learn(offer, arm, reward, note)

    def explain(self, features: Any) -> Bounds:
        """The `estimate` and the `width` of each arm."""
        with precision(self.dtype):
            bounds = _bounds(self._packed, self.state, self._offer(features))
        return jax.tree.map(np.array, Bounds(*bounds))

    def _offer(self, features: Any, available: Any = None) -> Offer:
        features = as_array("features", features, arms=self.arms, dim=self.dim)
        available = np.ones(self.arms, bool) if available is None else available
        mask = as_mask("available", available, arms=self.arms)
        return Offer(features.astype(self.dtype), mask, np.int32(self.round))  # type: ignore[arg-type]

    def _learn(self, offer: Offer, arm: int, reward: Any, note: Any) -> None:
        reward = as_array("reward", reward).astype(self.dtype)
        feedback = Feedback(offer.features[arm], np.int32(arm), reward, offer.round, note)  # type: ignore[arg-type]
        with precision(self.dtype):
            state, faults = _update(self._packed, self.state, feedback)
        self._raise_faults(faults)
        if self.round == earlier_round(self.horizon):
            self._earlier = state
        if self.round == self.horizon and self.policy.warnings():
            with precision(self.dtype):
                symptoms = _symptoms(self._packed, self._earlier, state, offer)
            for message in filter(symptoms.get, symptoms):
                warnings.warn(message, PolicyWarning, stacklevel=3)
        self.state, self.round, self._pending = state, self.round + 1, None

    def _raise_faults(self, faults: dict[str, Array]) -> None:
        for message, flag in faults.items():
            if flag:
                name = type(self.policy).__name__
                raise SimulationError(f"policy {name!r}, round {self.round}: {message}")


@jax.jit
def _start(packed: Packed, problem: Problem, seed: Array) -> tuple[PRNGKeyArray, Any]:
    _, run_key = keys.run_keys(jnp.asarray(keys.root_words(0)), 0, seed)
    return run_key, protocol.init(packed.unpack(), problem, keys.round_keys(run_key, 0)[1])


@jax.jit
def _select(packed: Packed, state: Any, offer: Offer, run_key: PRNGKeyArray) -> tuple[Choice, dict]:
    _, key = keys.round_keys(run_key, offer.round)
    choice = protocol.select(packed.unpack(), state, offer, key)
    return choice, protocol.choice_faults(choice, offer)


@jax.jit
def _update(packed: Packed, state: Any, feedback: Feedback) -> tuple[Any, dict]:
    policy = packed.unpack()
    state = protocol.update(policy, state, feedback)
    return state, policy.faults(state)


@jax.jit
def _symptoms(packed: Packed, earlier: Any, state: Any, offer: Offer) -> dict[str, Any]:
    own = packed.unpack().warnings()
    return {message: applies(earlier, state, offer) for message, applies in own.items()}


@jax.jit
def _bounds(packed: Packed, state: Any, offer: Offer) -> Bounds:
    return packed.unpack().bounds(state, offer)


@jax.jit
def _note_for(packed: Packed, state: Any, offer: Offer, arm: Array, key: PRNGKeyArray) -> Any:
    policy = packed.unpack()
    note = policy.note_for(state, offer, arm)
    own_choice = jax.eval_shape(partial(protocol.select, policy), state, offer, key)
    if note is None and own_choice.note is not None:
        raise SettingError(
            f"{type(policy).__name__} cannot observe a round that it did not choose: "
            "its update needs a note, and it has no note_for"
        )
    return note
