"""One pass over each run's rounds, which adds up all that the weighted estimators need.

It is written for one run, and compiled like a simulation. For each arm, with its probability e, its
mean reward m before the round, and a weight h, the round's score is Γ = m + 1{played}·(r − m)/e.
"""

import threading
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from onlinrel_jax.backend.limits import usable_cores
from onlinrel_jax.backend.native.backend import Native
from onlinrel_jax.backend.protocol import Program
from onlinrel_jax.runtime.threads import in_threads
from onlinrel_jax.trials.records import Trials

_ROUNDS_A_CALL, _RUNS_A_CALL = 256, 1024
_FAR_FROM_ZERO = 5  # Standard deviations.


class Scoring(NamedTuple):
    """What fixes the program."""

    augmented: bool  # Otherwise m is 0.
    weighted: bool  # Otherwise h is 1.
    contextual: bool
    paired: bool


class OfContexts(NamedTuple):
    rarity: Any  # The recent mean of 1/e.
    c2: Any  # Sums of powers of h/e, over the arm's plays.
    c4: Any


class Sums(NamedTuple):
    """Over the rounds so far, for each arm. Rewards are taken from their run's mean."""

    plays: Any
    rewards: Any
    squares: Any
    cubes: Any
    expected_plays: Any
    least_probability: Any
    left: Any  # The share of the variance that is still to be allocated.
    h: Any
    h_score: Any
    hh: Any  # These three give Σ h²(Γ − Q)², for any Q.
    hh_score: Any
    hh_squares: Any
    # Σ hΓ is linear in the arm's rewards. These are the sums of its coefficients, and of their
    # squares.
    w: Any
    ww: Any
    of_contexts: OfContexts | None
    pair: Any  # Σ h·h'·(1, Γ, Γ', ΓΓ'), with the arm that all are compared to.


class Summed(NamedTuple):
    sums: Sums  # Each with a leading axis for the runs.
    centre: np.ndarray  # [run, 1]: what was taken from the rewards.
    guess: np.ndarray  # m before an arm's first reward.
    are_rates: np.ndarray


def summed(trials: Trials, scoring: Scoring, decay: float, versus: int | None) -> Summed:
    """With `decay` 0, the variance is allocated evenly over the rounds."""
    count = len(trials.rounds)
    t = np.arange(1.0, count + 1)
    shares = 1 / (count - t + 1), (1 - decay) / (1 - decay + count * (t / count) ** decay - t)
    schedule = np.stack([np.ones(count), *shares, 4 / (t + 4)], 1)[None]
    known = trials.propensities if trials.probabilities is None else trials.probabilities
    chances = np.reshape(known, (*trials.played.shape, -1))  # type: ignore[arg-type]
    kinds = trials.arms, chances.shape[2], chances.dtype, trials.paid.dtype, trials.played.dtype
    program = Program(partial(_added, scoring), ("sums of a trial", scoring, kinds))
    is_versus, found = np.arange(trials.arms) == versus, {}

    def of_block(runs: slice) -> None:
        paid = trials.paid[runs]
        centre, sd = paid.mean(1, float), paid.std(1)
        # A first guess of 0, as in the paper, would swamp rewards such as 120 ± 10.
        guess = np.where(scoring.augmented & (abs(centre) > _FAR_FROM_ZERO * sd), 0, -centre)
        add, sums = Native(len(paid)).mapped(program), _at_first(len(paid), trials.arms, scoring)
        for start in range(0, count, _ROUNDS_A_CALL):
            rows = [_from(start, x[runs]) for x in (trials.played, trials.paid, chances)]
            sums = add((_from(start, schedule)[0], is_versus), sums, centre, guess, rows)
        facts = centre, guess, trials.are_rates(runs)
        found[runs.start] = Summed(sums, *(x[:, None] for x in facts))

    calls = [partial(of_block, runs) for runs in trials.blocks(_RUNS_A_CALL)]
    in_threads(calls, "float64", threading.Event(), most=usable_cores())
    return jax.tree.map(lambda *x: np.concatenate(x), *(found[x] for x in sorted(found)))


def _at_first(runs: int, arms: int, scoring: Scoring) -> Sums:
    zeros = np.zeros((runs, arms))
    sums = Sums._make([zeros] * len(Sums._fields))
    return sums._replace(
        least_probability=zeros + 1,
        left=zeros + 1,
        of_contexts=OfContexts(zeros + arms, zeros, zeros) if scoring.contextual else None,
        pair=(zeros,) * 4 if scoring.paired else None,
    )


def _from(start: int, rows: np.ndarray) -> np.ndarray:
    """A call's rounds. Those past the end are filled with 0, and do not count."""
    rows = rows[:, start : start + _ROUNDS_A_CALL]
    missing = [(0, 0), (0, _ROUNDS_A_CALL - rows.shape[1]), (0, 0)][: rows.ndim]
    return np.pad(rows, missing) if missing[1][1] else rows


def _added(
    scoring: Scoring, shared: Any, sums: Sums, centre: Array, guess: Array, rows: Any
) -> Sums:
    schedule, is_versus = shared

    def add(so_far: Sums, row: Any) -> tuple[Sums, None]:
        (counts, even_share, early_share, pace), (arm, paid, chances) = row
        played, reward = counts * (jnp.arange(len(is_versus)) == arm), paid - centre
        e = jnp.broadcast_to(jnp.where(counts > 0, chances, 1).astype(float), played.shape)
        boost = played * (1 / (played @ e + 1 - counts))
        per_play = (scoring.augmented & (so_far.plays > 0)) / jnp.maximum(so_far.plays, 1)
        mean = jnp.where(per_play > 0, so_far.rewards * per_play, guess)
        score = mean + boost * (reward - mean)

        # A weight that went by this round's context would favour some contexts over others.
        contexts = so_far.of_contexts
        likely = e if contexts is None else 1 / contexts.rarity
        share = jnp.minimum(likely * even_share + (1 - likely) * early_share, 1) * so_far.left
        h = jnp.sqrt(likely * share) if scoring.weighted else jnp.full_like(e, counts)
        own, through_mean = h * boost, h * (1 - boost) * per_play
        gains = Sums(
            plays=played,
            rewards=played * reward,
            squares=played * reward**2,
            cubes=played * reward**3,
            expected_plays=counts * e,
            least_probability=jnp.zeros_like(e),
            left=-share,
            h=h,
            h_score=h * score,
            hh=h**2,
            hh_score=h * (h * score),
            hh_squares=(h * score) ** 2,
            w=own + so_far.plays * through_mean,
            ww=own**2 + through_mean * (2 * so_far.w + so_far.plays * through_mean),
            of_contexts=contexts and OfContexts(pace * (1 / e - contexts.rarity), own**2, own**4),
            pair=so_far.pair and _paired(h, score, is_versus),
        )
        least = jnp.minimum(so_far.least_probability, e)
        return jax.tree.map(jnp.add, so_far, gains)._replace(least_probability=least), None

    return lax.scan(add, sums, (schedule, rows))[0]


def _paired(h: Array, score: Array, is_versus: Array) -> tuple[Array, ...]:
    weight, other = h * (h * is_versus).sum(), (score * is_versus).sum()
    return weight, weight * score, weight * other, weight * score * other
