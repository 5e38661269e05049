"""The compiled functions behind `Agent`."""

import contextlib
from collections import OrderedDict
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.backend.compiling import jitted
from onlinrel_jax.core import random
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.policy import Bounds, Choice, Feedback, Offer, Problem
from onlinrel_jax.core.state import thaw
from onlinrel_jax.engine import keys, protocol
from onlinrel_jax.engine.packing import Packed


class Steps(NamedTuple):
    start: Any
    select: Any
    update: Any
    symptoms: Any
    bounds: Any
    note_for: Any

    @classmethod
    def of(cls, hashed: Packed, problem: Problem) -> "Steps":
        functions = _start, _select, _update, _symptoms, _bounds, _note_for
        return cls(*(jitted(function, (hashed, problem)) for function in functions))

    def trace_now(self, hashed: Packed, state: Any, offer: Offer, key: PRNGKeyArray) -> None:
        """While a user's code is still what its hash says. A global may change before first use."""
        zero = np.int32(0)
        choice, _ = self.select.eval_shape(hashed, state, offer, key, zero)
        feedback = Feedback(offer.features[0], zero, offer.features[0, 0], offer.round, choice.note)  # type: ignore[arg-type]
        self.update.eval_shape(hashed, state, feedback)
        self.symptoms.eval_shape(hashed, state, state, offer)
        with contextlib.suppress(Exception):  # Not every policy can explain, or observe.
            self.bounds.eval_shape(hashed, state, offer)
        with contextlib.suppress(Exception):
            self.note_for.eval_shape(hashed, state, offer, zero, key)


def _start(packed: Packed, problem: Problem, seed: Array) -> tuple[PRNGKeyArray, Any]:
    _, run_key = keys.run_keys(jnp.asarray(keys.root_words(0)), 0, seed)
    return run_key, protocol.init(packed.unpack(), problem, keys.round_keys(run_key, 0)[1])


def _select(
    packed: Packed, state: Any, offer: Offer, run_key: PRNGKeyArray, earlier_selects: Array
) -> tuple[Choice, dict]:
    _, key = keys.round_keys(run_key, offer.round)
    # Counted down from the top, since the policy's own splits of the key count up from 0.
    key = jnp.where(earlier_selects == 0, key, random.fold_in(key, ~jnp.uint32(earlier_selects)))
    choice = protocol.select(packed.unpack(), state, offer, key)
    return choice, protocol.choice_faults(choice, offer, packed)


def _update(packed: Packed, state: Any, feedback: Feedback) -> tuple[Any, dict]:
    policy = packed.unpack()
    updated = protocol.update(policy, state, feedback)
    faults = OrderedDict(protocol.faults(policy, updated))
    return updated, faults | protocol.state_faults(state, updated, packed)


def _symptoms(packed: Packed, earlier: Any, state: Any, offer: Offer) -> list[Any]:
    return protocol.symptoms(packed.unpack(), earlier, state, offer)


def _bounds(packed: Packed, state: Any, offer: Offer) -> Bounds:
    return packed.unpack().bounds(thaw(state), offer)


def _note_for(packed: Packed, state: Any, offer: Offer, arm: Array, key: PRNGKeyArray) -> Any:
    policy = packed.unpack()
    note = policy.note_for(thaw(state), offer, arm)
    own_choice = jax.eval_shape(partial(protocol.select, policy), state, offer, key)
    if note is None and own_choice.note is not None:
        raise SettingError(
            f"{type(policy).__name__} cannot observe a round that it did not choose: "
            "its update needs a note, and it has no note_for"
        )
    return note
