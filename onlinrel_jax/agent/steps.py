"""The compiled functions behind `Agent`."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.backend.compiling import jitted
from onlinrel_jax.core import random
from onlinrel_jax.core.history import History, check_can_observe
from onlinrel_jax.core.policy import Bounds, Choice, Feedback, Offer, Policy, Problem, best_arm
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.engine import choosing, keys, protocol
from onlinrel_jax.engine.packing import Packed, pack, precision, signature
from onlinrel_jax.vetting.fingerprint import Fingerprinter
from onlinrel_jax.vetting.mistakes import Mistake

_SAMPLES_AT_ONCE, _NUMBERS_AT_ONCE = 250, 2**17


class Steps:
    """Calls the functions below, each of which takes the policy and the run's key first."""

    def __init__(self, policy: Policy, problem: Problem, seed: int, dtype: str) -> None:
        self.policy, self._dtype = policy, dtype
        self._compiled: dict[Any, Any] = {}
        with precision(dtype):
            self.packed = jax.device_put(pack(policy, dtype))
            packed = self._hashed(_start, problem, np.int32(seed))
            start = jitted(_start, (packed, problem))
            self.key, self.fresh = start(packed, problem, np.int32(seed))

    def __call__(self, function: Callable[..., Any], *arguments: Any, **static: Any) -> Any:
        with precision(self._dtype):
            compiled, packed = self._traced(function, arguments, static)
            return compiled(packed, self.key, *arguments)

    def shapes(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with precision(self._dtype):
            compiled, packed = self._traced(function, arguments, {})
            return compiled.eval_shape(packed, self.key, *arguments)

    def _traced(self, function: Callable[..., Any], arguments: tuple, static: dict) -> Any:
        """Users' code is hashed afresh for each new trace, since a global may have changed."""
        known_as = function, signature(arguments), *static.items()
        if known_as not in self._compiled:
            packed = self._hashed(function, self.key, *arguments, **static)
            # Without a tile's barriers, XLA would repeat each of many draws ten times over.
            in_tiles = "samples" in static and jax.default_backend() == "cpu"
            compiled = jitted(function, (packed, arguments), in_tiles=in_tiles, **static)
            self._compiled[known_as] = compiled, packed
        return self._compiled[known_as]

    def _hashed(self, function: Callable[..., Any], *arguments: Any, **static: Any) -> Packed:
        try:
            return Fingerprinter().hashed(self.packed, function, *arguments, **static)
        except Mistake as mistake:
            raise mistake.with_traceback(None) from None


def _start(packed: Packed, problem: Problem, seed: Array) -> tuple[PRNGKeyArray, Any]:
    _, run_key = keys.run_keys(jnp.asarray(keys.root_words(0)), 0, seed)
    return run_key, protocol.init(packed.unpack(), problem, keys.round_keys(run_key, 0)[1])


def begin(packed: Packed, run_key: PRNGKeyArray, problem: Problem) -> Any:
    return protocol.init(packed.unpack(), problem, run_key)


def select(
    packed: Packed, run_key: PRNGKeyArray, state: Any, offer: Offer, earlier_selects: Array
) -> tuple[Choice, dict]:
    _, key = keys.round_keys(run_key, offer.round)
    # Counted down from the top, since the policy's own splits of the key count up from 0.
    key = jnp.where(earlier_selects == 0, key, random.fold_in(key, ~jnp.uint32(earlier_selects)))
    return choosing.select(packed, state, offer, key)


def update(
    packed: Packed, run_key: PRNGKeyArray, state: Any, feedback: Feedback, offer: Offer
) -> tuple[Any, dict]:
    updated, faults = _with_faults(packed, protocol.update(packed.unpack(), state, feedback))
    return updated, faults | choosing.state_faults(packed, state, updated, offer)


def teach(
    packed: Packed, run_key: PRNGKeyArray, state: Any, past: History, problem: Problem, first: Array
) -> tuple[Any, dict]:
    taught = past.taught(packed.unpack(), thaw(state), problem, run_key, first)
    return _with_faults(packed, freeze(taught))


def adopt(packed: Packed, run_key: PRNGKeyArray, fresh: Any, saved: Any) -> tuple[Any, dict]:
    policy = packed.unpack()
    demand = f"{type(policy).__name__}.adopt must return a state"
    adopted = protocol.alike(freeze(policy.adopt(thaw(saved), thaw(fresh))), fresh, demand)
    return _with_faults(packed, adopted)


def _with_faults(packed: Packed, state: Any) -> tuple[Any, dict]:
    return state, OrderedDict(protocol.faults(packed.unpack(), state))


def symptoms(
    packed: Packed, run_key: PRNGKeyArray, earlier: Any, state: Any, offer: Offer
) -> list[Any]:
    return protocol.symptoms(packed.unpack(), earlier, state, offer)


def bounds(packed: Packed, run_key: PRNGKeyArray, state: Any, offer: Offer) -> Bounds:
    return Bounds(*packed.unpack().bounds(thaw(state), offer))


def note_for(packed: Packed, run_key: PRNGKeyArray, state: Any, offer: Offer, arm: Array) -> Any:
    policy = packed.unpack()
    check_can_observe(policy, thaw(state), offer, run_key)
    return policy.note_for(thaw(state), offer, arm)


def recommend(packed: Packed, run_key: PRNGKeyArray, state: Any, offer: Offer) -> Array:
    policy = packed.unpack()
    if (own := policy.recommend(thaw(state), offer)) is not None:
        return own
    estimate, _ = policy.bounds(thaw(state), offer)
    return best_arm(estimate, offer.available, keys.metrics_key(run_key, offer.round)).arm


def stops(packed: Packed, run_key: PRNGKeyArray, state: Any, offer: Offer) -> Array:
    return protocol.stops(packed.unpack(), state, offer)


def sample_choices(
    packed: Packed, run_key: PRNGKeyArray, state: Any, offer: Offer, *, samples: int
) -> tuple[Array, Array | None, dict]:
    """The arms of many independent choices, their mean declared probabilities, and faults."""
    return _sampled(packed, state, offer, keys.metrics_key(run_key, offer.round), samples)


def sample_rounds(
    packed: Packed, run_key: PRNGKeyArray, state: Any, offers: Offer, seed: Array, *, samples: int
) -> tuple[Array, Array | None, dict]:
    """`sample_choices` for a stack of offers of one round, in which one arm may stand for all."""

    def of_row(row: tuple[Array, Array, PRNGKeyArray]) -> tuple[Array, Array | None, dict]:
        features, available, key = row
        features = jnp.broadcast_to(features, (len(available), features.shape[1]))
        return _sampled(packed, state, Offer(features, available, offers.round), key, samples)

    (count, arms), dim = offers.available.shape, offers.features.shape[2]
    row_keys = random.split(random.fold_in(keys.metrics_key(run_key, offers.round), seed), count)
    at_once = max(1, _NUMBERS_AT_ONCE // (min(samples, _SAMPLES_AT_ONCE) * arms * dim))
    rows = offers.features, offers.available, row_keys
    chosen, declared, faults = _mapped(of_row, rows, count, at_once)
    return chosen, declared, jax.tree.map(jnp.any, faults)


def _sampled(
    packed: Packed, state: Any, offer: Offer, key: PRNGKeyArray, samples: int
) -> tuple[Array, Array | None, dict]:
    def one(key: PRNGKeyArray) -> tuple[Array, Array | None, dict]:
        choice, faults = choosing.select(packed, state, offer, key)
        return choice.arm, choice.probabilities, faults

    arms, declared, faults = _mapped(one, jax.random.split(key, samples), samples, _SAMPLES_AT_ONCE)
    mean = jax.tree.map(lambda x: x[0] + (x - x[0]).mean(0), declared)  # Exact if all are the same.
    return arms, mean, jax.tree.map(jnp.any, faults)


def _mapped(function: Callable[..., Any], stack: Any, count: int, most: int) -> Any:
    """In batches that leave no remainder, which would be compiled too."""
    size = next(size for size in range(min(most, count), 0, -1) if count % size == 0)
    return jax.lax.map(function, stack, batch_size=size)
