"""The compiled functions behind `Agent`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import take
from onlinrel_jax.core.component import changed
from onlinrel_jax.core.history import History, check_can_observe
from onlinrel_jax.core.parts import Faults, family, joined, name_of
from onlinrel_jax.core.policy import (
    Bounds,
    Choice,
    Feedback,
    Offer,
    Policy,
    Problem,
    best_arm,
    one_arm,
)
from onlinrel_jax.core.precision import as_jax, precision
from onlinrel_jax.core.probabilities import known
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.engine import choosing, demands, keys, protocol
from onlinrel_jax.engine.locating import located
from onlinrel_jax.jaxprs.traced import Traced, signature
from onlinrel_jax.vetting.mistakes import Mistake, explaining
from onlinrel_jax.vetting.tracer import Tracer, compiled

_SAMPLES_AT_ONCE, _NUMBERS_AT_ONCE = 250, 2**17


class Steps:
    """Calls the functions below, each of which takes the policy and the run's key first."""

    def __init__(self, policy: Policy, problem: Problem, seed: int, dtype: str) -> None:
        self._dtype, self._known = dtype, dict[Any, tuple[Traced, Any]]()
        with precision(dtype), explaining():
            for part in family(policy):
                part.check_problem(problem)
            self.policy = located(policy, problem)
            self._settings, self.key = as_jax(self.policy), keys.trial_key()
        self.key, self.fresh = self(_start, problem, np.int32(seed))

    def __call__(self, function: Callable[..., Any], *arguments: Any, samples: int = 0) -> Any:
        with precision(self._dtype):
            return self._traced(function, arguments, samples)[1](
                self._settings, self.key, *arguments
            )

    def shapes(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with precision(self._dtype):
            return self._traced(function, arguments, 0)[0].results

    def _traced(self, function: Callable[..., Any], arguments: tuple, samples: int) -> Any:
        """Users' code is traced afresh for each new kind of call, and then stays as it is."""
        if (known_as := (function, signature(arguments), samples)) not in self._known:
            given = self._settings, self.key, *arguments, *[samples] * bool(samples)
            try:
                traced = Tracer().traced(function, *given, runs=self._settings, key=known_as)
            except Mistake as mistake:
                raise mistake.with_traceback(None) from None
            # Without a tile's barriers, XLA would repeat each of many draws ten times over.
            in_tiles = bool(samples) and jax.default_backend() == "cpu"
            self._known[known_as] = traced, compiled(traced, in_tiles=in_tiles)
        return self._known[known_as]


def _start(
    policy: Policy, _: PRNGKeyArray, problem: Problem, seed: Array
) -> tuple[PRNGKeyArray, Any]:
    _, run_key = keys.run_keys(jnp.asarray(keys.root_words(0)), 0, seed)
    return run_key, protocol.init(policy, problem, keys.round_keys(run_key, 0)[1])


def begin(policy: Policy, run_key: PRNGKeyArray, problem: Problem) -> Any:
    return protocol.init(policy, problem, run_key)


def select(
    policy: Policy, run_key: PRNGKeyArray, state: Any, offer: Offer, earlier_selects: Array
) -> tuple[Choice, dict]:
    _, key = keys.round_keys(run_key, offer.round)
    # Counted down from the top, since the policy's own splits of the key count up from 0.
    key = jnp.where(earlier_selects == 0, key, random.fold_in(key, ~jnp.uint32(earlier_selects)))
    return _chosen(policy, state, offer, key)


def _chosen(policy: Policy, state: Any, offer: Offer, key: PRNGKeyArray) -> tuple[Choice, Faults]:
    choice, faults = choosing.select(policy, state, offer, key)
    is_offered = take(offer.available, one_arm(choice, "an Agent"))
    if (chances := known(policy, thaw(state), offer, choice)) is not None:
        choice = changed(choice, probability=take(chances, choice.arm), probabilities=chances)
    return choice, joined(faults, {demands.illegal_arm(offer): ~is_offered})


def update(
    policy: Policy, run_key: PRNGKeyArray, state: Any, feedback: Feedback, offer: Offer
) -> tuple[Any, dict]:
    updated, faults = _with_faults(policy, protocol.update(policy, state, feedback))
    of_select = choosing.select(policy, state, offer, run_key)[1]
    return updated, faults | choosing.state_faults(policy, state, updated, offer, of_select)


def teach(
    policy: Policy, run_key: PRNGKeyArray, state: Any, past: History, problem: Problem, first: Array
) -> tuple[Any, dict]:
    taught = past.taught(policy, thaw(state), problem, run_key, first)
    return _with_faults(policy, freeze(taught))


def adopt(policy: Policy, run_key: PRNGKeyArray, fresh: Any, saved: Any) -> tuple[Any, dict]:
    demand = f"{name_of(policy)}.adopt must return a state"
    adopted = protocol.alike(freeze(policy.adopt(thaw(saved), thaw(fresh))), fresh, demand)
    return _with_faults(policy, adopted)


def _with_faults(policy: Policy, state: Any) -> tuple[Any, dict]:
    return state, protocol.faults(policy, state)


def symptoms(
    policy: Policy, run_key: PRNGKeyArray, earlier: Any, state: Any, offer: Offer
) -> list[Any]:
    return protocol.symptoms(policy, earlier, state, offer)


def bounds(policy: Policy, run_key: PRNGKeyArray, state: Any, offer: Offer) -> Bounds:
    return Bounds(*policy.bounds(thaw(state), offer))


def note_for(policy: Policy, run_key: PRNGKeyArray, state: Any, offer: Offer, arm: Array) -> Any:
    check_can_observe(policy, thaw(state), offer, run_key)
    return policy.note_for(thaw(state), offer, arm)


def recommend(policy: Policy, run_key: PRNGKeyArray, state: Any, offer: Offer) -> Array:
    if (own := policy.recommend(thaw(state), offer)) is not None:
        return own
    estimate, _ = policy.bounds(thaw(state), offer)
    return best_arm(estimate, offer.available, keys.metrics_key(run_key, offer.round)).arm


def stops(policy: Policy, run_key: PRNGKeyArray, state: Any, offer: Offer) -> Array:
    return protocol.stops(policy, state, offer)


def sample_choices(
    policy: Policy, run_key: PRNGKeyArray, state: Any, offer: Offer, samples: int
) -> tuple[Array, Array | None, dict]:
    """The arms of many independent choices, their mean declared probabilities, and faults."""
    return _sampled(policy, state, offer, keys.metrics_key(run_key, offer.round), samples)


def sample_rounds(
    policy: Policy, run_key: PRNGKeyArray, state: Any, offers: Offer, seed: Array, samples: int
) -> tuple[Array, Array | None, dict]:
    """`sample_choices` for a stack of offers of one round, in which one arm may stand for all."""

    def of_row(row: tuple[Array, Array, PRNGKeyArray]) -> tuple[Array, Array | None, dict]:
        features, available, key = row
        features = jnp.broadcast_to(features, (len(available), features.shape[1]))
        return _sampled(policy, state, Offer(features, available, offers.round), key, samples)

    (count, arms), dim = offers.available.shape, offers.features.shape[2]
    row_keys = random.split(random.fold_in(keys.metrics_key(run_key, offers.round), seed), count)
    at_once = max(1, _NUMBERS_AT_ONCE // (min(samples, _SAMPLES_AT_ONCE) * arms * dim))
    rows = offers.features, offers.available, row_keys
    chosen, declared, faults = _mapped(of_row, rows, count, at_once)
    return chosen, declared, jax.tree.map(jnp.any, faults)


def _sampled(
    policy: Policy, state: Any, offer: Offer, key: PRNGKeyArray, samples: int
) -> tuple[Array, Array | None, dict]:
    def one(key: PRNGKeyArray) -> tuple[Array, Array | None, dict]:
        choice, faults = _chosen(policy, state, offer, key)
        return choice.arm, choice.probabilities, faults

    arms, declared, faults = _mapped(one, jax.random.split(key, samples), samples, _SAMPLES_AT_ONCE)
    mean = jax.tree.map(lambda x: x[0] + (x - x[0]).mean(0), declared)  # Exact if all are the same.
    return arms, mean, jax.tree.map(jnp.any, faults)


def _mapped(function: Callable[..., Any], stack: Any, count: int, most: int) -> Any:
    """In batches that leave no remainder, which would be compiled too."""
    size = next(size for size in range(min(most, count), 0, -1) if count % size == 0)
    return jax.lax.map(function, stack, batch_size=size)
