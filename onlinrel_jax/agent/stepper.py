"""What an `Agent` is made of: its settings, its compiled steps and its memory."""

import contextlib
import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from onlinrel_jax.agent import steps
from onlinrel_jax.agent.files import Arrays
from onlinrel_jax.agent.memory import Decision, Memory
from onlinrel_jax.core.checks import (
    as_array,
    as_count,
    as_mask,
    check_kind,
    check_not_traced,
    check_number,
)
from onlinrel_jax.core.composition import Composition
from onlinrel_jax.core.defaults import FLOAT32
from onlinrel_jax.core.errors import SettingError, SimulationError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.overrides import keeps_to_features
from onlinrel_jax.core.parts import family, needs_of
from onlinrel_jax.core.policy import Feedback, Offer, Policy, Problem
from onlinrel_jax.core.precision import dtype_name, precision
from onlinrel_jax.core.state import SavedState, as_saved, filled, named_arrays, thaw
from onlinrel_jax.data.matching import offered_arms
from onlinrel_jax.engine.demands import OUT_OF_RANGE, is_out_of_range
from onlinrel_jax.jaxprs.traced import signature
from onlinrel_jax.policies.order import Order
from onlinrel_jax.vetting.tracer import is_foreign

_SETTINGS = ("dim", "arms", "horizon", "seed", "dtype", "theta_norm", "noise_scale")


class Stepper:
    def __init__(
        self,
        policy: Policy,
        dim: int,
        arms: int,
        horizon: int,
        *,
        seed: int = 0,
        dtype: Any = FLOAT32,
        theta_norm: float | None = None,
        noise_scale: float | None = None,
    ) -> None:
        self.dim, self.arms = as_count("dim", dim), as_count("arms", arms)
        self.horizon, self.seed = as_count("horizon", horizon), as_count("seed", seed, least=0)
        self.dtype = dtype_name(dtype, self.horizon)
        self.theta_norm = _scale("theta_norm", theta_norm)
        self.noise_scale = _scale("noise_scale", noise_scale)
        norm, noise = jax.tree.map(np.dtype(self.dtype).type, (self.theta_norm, self.noise_scale))
        self._problem = Problem(self.dim, self.arms, self.horizon, norm, noise_scale=noise)
        self._policy, self._steps = policy, self._steps_for(policy)
        self._memory = Memory(self._steps.fresh, self._steps.fresh)

    def __repr__(self) -> str:
        return f"Agent({self.policy!r}, dim={self.dim}, arms={self.arms}, at round {self.round})"

    @property
    def round(self) -> int:
        return self._memory.round

    @round.setter
    def round(self, number: int) -> None:
        self._memory.round = as_count("round", number)

    @property
    def open_choices(self) -> list[Decision]:
        return [x.decision for x in self._memory.open.values()]

    @property
    def policy(self) -> Policy:
        return self._policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        own = self._steps_for(policy)
        self._adopt(own, self.saved_state().arrays)
        self._policy, self._steps = policy, own

    @property
    def state(self) -> Any:
        return thaw(self._memory.state)

    @state.setter
    def state(self, state: Any) -> None:
        saved = as_saved(state)
        self._adopt(self._steps, saved.arrays)
        own_round = 1 if isinstance(state, SavedState) else self.round
        self.round = max(saved.rounds + 1, own_round)

    def saved_state(self) -> SavedState:
        """What it has learnt, and in how many rounds, for `WarmStart` or another agent."""
        return SavedState(named_arrays(self._memory.state), self.round - 1)

    def _adopt(self, own: steps.Steps, arrays: Arrays) -> None:
        with precision(self.dtype):
            try:
                saved = filled(own.fresh, arrays)
            except SettingError as error:
                raise SettingError(
                    f"state is not one of {own.policy!r} with dim={self.dim}, arms={self.arms} and "
                    f"horizon={self.horizon}: {error}"
                ) from None
        state, faults = own(steps.adopt, own.fresh, saved)
        self._raise_faults(faults)
        self._memory.state = state
        if signature(self._memory.earlier) != signature(state):
            self._memory.earlier = state

    def _steps_for(self, policy: Policy) -> steps.Steps:
        check_kind("policy", policy, Policy)
        check_not_traced(policy)
        if Need.VARIANCES in needs_of(policy):
            raise SettingError(f"{Need.VARIANCES.message(policy)}, and an Agent is told none")
        own = steps.Steps(policy, self._problem, self.seed, self.dtype)
        if is_foreign(policy):  # Traced now, so that no later change to a global reaches it.
            offer, zero = self._blank_offer(self.arms), np.int32(0)
            choice, _ = own.shapes(steps.select, own.fresh, offer, zero)
            z = offer.features[0]
            feedback = Feedback(z, zero, z[0], offer.round, choice.note)
            own.shapes(steps.update, own.fresh, feedback, offer)
            with contextlib.suppress(Exception):  # Not every policy can explain.
                own.shapes(steps.bounds, own.fresh, offer)
        return own

    def _flattened(self) -> tuple[dict[str, Any], Arrays]:
        facts, arrays = self._memory.flattened()
        return facts | {name: getattr(self, name) for name in _SETTINGS}, arrays

    def __getstate__(self) -> dict[str, Any]:
        facts, arrays = self._flattened()
        added = {k: x for k, x in vars(self).items() if k not in ("_steps", "_memory")}
        return {"policy": self.policy, "facts": facts, "arrays": arrays, "attributes": added}

    def __setstate__(self, kept: dict[str, Any]) -> None:
        def like(count: int) -> Any:
            offer = self._blank_offer(count)
            choice, _ = self._steps.shapes(steps.select, self._steps.fresh, offer, np.int32(0))
            return offer, choice.note

        vars(self).update(kept.get("attributes", {}))  # A subclass may have its own.
        settings = {name: x for name, x in kept["facts"].items() if name in _SETTINGS}
        Stepper.__init__(self, kept["policy"], **settings)
        with precision(self.dtype):
            self._memory = Memory.restored(kept["facts"], kept["arrays"], self._steps.fresh, like)

    def _blank_offer(self, count: int) -> Offer:
        return Offer(np.zeros((count, self.dim), self.dtype), np.ones(count, bool), np.int32(1))  # type: ignore[arg-type]

    def _offer(self, features: Any, available: Any = None) -> tuple[Offer, int]:
        """An offer, and how many arms it was given."""
        features, available = offered_arms(features, available)
        features = as_array("features", features, arms=None, dim=self.dim)
        count = size = len(features)
        mask = np.ones(count, bool) if available is None else available
        mask = as_mask("available", mask, arms=count)
        self._check_offer(features, mask)
        if count != self.arms:
            self._check_shares_one_model(count)
            # Padding with unavailable arms saves compilations. Other code might notice them.
            padded = max(self.arms, 1 << (count - 1).bit_length())
            size = padded if _keeps_to_features(self.policy) else count
            features, mask = (
                np.pad(features, [(0, size - count), (0, 0)]),
                np.pad(mask, (0, size - count)),
            )
        return Offer(features.astype(self.dtype), mask, np.int32(self.round)), count  # type: ignore[arg-type]

    def _check_offer(self, features: np.ndarray, mask: np.ndarray) -> None:
        if not mask.all() and Need.ALL_ARMS in needs_of(self.policy):
            raise SettingError(Need.ALL_ARMS.message(self.policy))
        if is_out_of_range(features, self.dtype):
            raise SettingError(OUT_OF_RANGE)

    def _check_shares_one_model(self, count: int) -> None:
        other = dataclasses.replace(self._problem, arms=self.arms + 1)
        if _shapes(self._steps.fresh) != _shapes(self._steps.shapes(steps.begin, other)):
            raise SettingError(
                f"features must have shape [arms={self.arms}, dim={self.dim}], not "
                f"{[count, self.dim]}, since the policy keeps something for each arm: to leave "
                "arms out, pass available"
            )

    def _raise_faults(self, faults: dict[str, Array]) -> None:
        for message, flag in faults.items():
            if flag:
                name = type(self.policy).__name__
                raise SimulationError(f"policy {name!r}, round {self.round}: {message}")


def _keeps_to_features(policy: Policy) -> bool:
    rules = [x.ingredients()[1] for x in family(policy) if isinstance(x, Composition)]
    return all(map(keeps_to_features, [*family(policy), *rules]))


def _scale(name: str, value: Any) -> float | None:
    if value is None:
        return None
    check_number(name, value, at_least=0)
    return float(value)


def _shapes(state: Any) -> list[tuple[int, ...]]:
    """An `Order` serves any number of arms."""
    leaves = jax.tree.leaves(state, is_leaf=lambda x: isinstance(x, Order))
    return [np.shape(x) for x in leaves if not isinstance(x, Order)]
