"""`Agent`: one policy, stepped by hand."""

import itertools
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from onlinrel_jax.agent.steps import Steps
from onlinrel_jax.core.checks import as_array, as_count, as_mask, check_number
from onlinrel_jax.core.errors import PolicyWarning, SettingError, SimulationError
from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.core.policy import Bounds, Choice, Feedback, Offer, Policy, Problem
from onlinrel_jax.core.state import adopted, freeze, thaw
from onlinrel_jax.engine import protocol
from onlinrel_jax.engine.packing import dtype_name, pack, precision
from onlinrel_jax.engine.symptoms import earlier_round
from onlinrel_jax.vetting.fingerprint import Fingerprinter
from onlinrel_jax.vetting.mistakes import Mistake

_ROUNDS_ALIKE = 5
_PREPARED = ("_packed", "_steps", "_key", "_fresh")
_LEARNT = ("_state", "_earlier", "_pending")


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
        state: the policy's state. One that was saved may be assigned, and then goes on under
            this agent's settings. An agent can also be pickled or copied whole.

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
        self._seed = as_count("seed", seed, least=0)
        if theta_norm is not None:
            check_number("theta_norm", theta_norm, at_least=0)
        self._theta_norm = None if theta_norm is None else np.array(theta_norm, self.dtype)
        self.round = 1
        self._pending: tuple[Offer, Choice] | None = None
        self._selects = 0  # In this round.
        self._rounds_alike = 0  # The latest rounds in which all arms showed the same features.
        try:
            self._prepare()
        except Mistake as mistake:
            raise mistake.with_traceback(None) from None
        self._state = self._earlier = self._fresh

    def _prepare(self) -> None:
        with precision(self.dtype):
            problem = Problem(self.dim, self.arms, self.horizon, self._theta_norm)
            self._packed = jax.device_put(
                Fingerprinter().policy(pack(self.policy, self.dtype), problem)
            )
            self._steps = Steps.of(self._packed, problem)
            self._key, self._fresh = self._steps.start(self._packed, problem, np.int32(self._seed))
            if self._packed.code:
                offer = self._offer(np.zeros((self.arms, self.dim)))
                self._steps.trace_now(self._packed, self._fresh, offer, self._key)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: x for name, x in vars(self).items() if name not in _PREPARED}
        # JAX would unpickle its own 64-bit arrays in 32 bits.
        return kept | {name: jax.tree.map(_on_host, kept[name]) for name in _LEARNT}

    def __setstate__(self, kept: dict[str, Any]) -> None:
        vars(self).update(kept)
        self._prepare()

    @property
    def state(self) -> Any:
        return thaw(self._state)

    @state.setter
    def state(self, saved: Any) -> None:
        saved = freeze(adopted(saved, thaw(self._fresh)))
        if _layout(saved) != _layout(self._fresh):
            raise SettingError(
                f"state is not one of {self.policy!r} with dim={self.dim}, arms={self.arms} and "
                f"horizon={self.horizon}"
            )
        with precision(self.dtype):
            self._state = jax.tree.map(lambda x, y: jnp.asarray(x, y.dtype), saved, self._fresh)

    def __repr__(self) -> str:
        return f"Agent({self.policy!r}, dim={self.dim}, arms={self.arms}, at round {self.round})"

    def select(self, features: Any, available: Any = None) -> int:
        """Choose among features [arms, dim]. `available` is a mask [arms].

        Each call draws afresh, and `update` is about the latest.
        """
        offer = self._offer(features, available)
        with precision(self.dtype):
            choice, faults = self._steps.select(
                self._packed, self._state, offer, self._key, np.int32(self._selects)
            )
        self._raise_faults(faults)
        self._pending, self._selects = (offer, choice), self._selects + 1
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
            note = self._steps.note_for(self._packed, self._state, offer, np.int32(arm), self._key)
        self._learn(offer, arm, reward, note)

    def explain(self, features: Any) -> Bounds:
        """The `estimate` and the `width` of each arm."""
        with precision(self.dtype):
            bounds = self._steps.bounds(self._packed, self._state, self._offer(features))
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
            state, faults = self._steps.update(self._packed, self._state, feedback)
        self._raise_faults(faults)
        if self.round == earlier_round(self.horizon):
            self._earlier = state
        if self.round == self.horizon and self.policy.warnings():
            with precision(self.dtype):
                symptoms = self._steps.symptoms(self._packed, self._earlier, state, offer)
            for message in itertools.compress(self.policy.warnings(), symptoms):
                warnings.warn(message, PolicyWarning, stacklevel=3)
        self._watch_for_shared_features(np.asarray(offer.features))
        self._state, self.round, self._pending, self._selects = state, self.round + 1, None, 0

    def _watch_for_shared_features(self, features: np.ndarray) -> None:
        alike = self.arms > 1 and features.any() and (features == features[0]).all()
        self._rounds_alike = self._rounds_alike + 1 if alike else 0
        if self._rounds_alike == _ROUNDS_ALIKE and _needs_copies(self.policy):
            warnings.warn(
                f"all arms have shown the same features for {_ROUNDS_ALIKE} rounds, and one model "
                "cannot tell them apart: pass ol.PerArm(policy), as simulate does on a table; or, "
                "if the policy tells arms apart by itself, let its wrap_learner return self",
                PolicyWarning,
                stacklevel=4,
            )

    def _raise_faults(self, faults: dict[str, Array]) -> None:
        for message, flag in faults.items():
            if flag:
                name = type(self.policy).__name__
                raise SimulationError(f"policy {name!r}, round {self.round}: {message}")


def _needs_copies(policy: Policy) -> bool:
    try:
        return policy.wrap_learner(PerArm) is not policy
    except SettingError:  # `PerArm` would refuse it, and say what to do.
        return True


def _layout(state: Any) -> tuple:
    return jax.tree.structure(state), [np.shape(leaf) for leaf in jax.tree.leaves(state)]


def _on_host(leaf: Any) -> Any:
    is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return leaf if is_key else np.asarray(leaf)
