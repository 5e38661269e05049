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

_ROUNDS_A_CALL, _RUNS_A_CALL = 128, 512
_FAR_FROM_ZERO = 5  # Standard deviations.


class Scoring(NamedTuple):
    """What fixes the program."""

    augmented: bool  # Otherwise m is 0.
    weighted: bool  # Otherwise h is 1.
    contextual: bool
    paired: bool


class Sums(NamedTuple):
    """Over the rounds so far, for each arm. Rewards are taken from their run's mean."""

    plays: Any
    rewards: Any
    squares: Any
    cubes: Any
    expected_plays: Any
    least_probability: Any
    left: Any  # The share of the variance that is still to be allocated.
    rarity: Any  # The recent mean of 1/e.
    h: Any
    h_score: Any
    hh: Any  # These three give Σ h²(Γ − Q)², for any Q.
    hh_score: Any
    hh_squares: Any
    # Σ hΓ is linear in the arm's rewards. These are the sums of its coefficients, and of their
    # squares.
    w: Any
    ww: Any
    c2: Any  # And of powers of those coefficients' main part, h/e.
    c4: Any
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
    schedule = np.stack([np.ones(count), *shares, 4 / (t + 4)], 1)
    is_versus, blocks = np.arange(trials.arms) == versus, list(trials.blocks(_RUNS_A_CALL))
    program = Program(partial(_added, scoring), ("trial sums", scoring, trials.arms))
    found: dict[int, Summed] = {}

    def of_block(runs: slice) -> None:
        played, paid = trials.played[runs], trials.paid[runs]
        chances = trials.propensities if trials.probabilities is None else trials.probabilities
        chances = chances[runs].reshape(*played.shape, -1)  # type: ignore[index]
        centre, sd = paid.mean(1, float), paid.std(1)
        # A first guess of 0, as in the paper, would swamp rewards such as 120 ± 10.
        guess = np.where(scoring.augmented & (abs(centre) > _FAR_FROM_ZERO * sd), 0, -centre)
        add, sums = (
            Native(len(played)).mapped(
                program._replace(name=(program.name, paid.dtype, chances.dtype, chances.shape[2]))
            ),
            _none(trials, runs),
        )
        for start in range(0, count, _ROUNDS_A_CALL):
            part = slice(start, start + _ROUNDS_A_CALL)
            rows = (
                _padded(played[:, part], -1),
                _padded(paid[:, part], 0),
                _padded(chances[:, part], 1),
            )
            shared = _padded(schedule[None, part], 0)[0], is_versus
            sums = add(shared, sums, centre, guess, rows)
        found[runs.start] = Summed(
            sums, *(x[:, None] for x in (centre, guess, trials.are_rates(runs)))
        )

    calls = [partial(of_block, runs) for runs in blocks]
    in_threads(calls, "float64", threading.Event(), most=usable_cores())
    return jax.tree.map(lambda *x: np.concatenate(x), *(found[runs.start] for runs in blocks))


def _none(trials: Trials, runs: slice) -> Sums:
    zeros = np.zeros((len(trials.played[runs]), trials.arms))
    return Sums(*[zeros] * len(Sums._fields))._replace(
        least_probability=zeros + 1, left=zeros + 1, rarity=zeros + trials.arms, pair=(zeros,) * 4
    )


def _padded(rows: np.ndarray, blank: float) -> np.ndarray:
    missing = [(0, 0), (0, _ROUNDS_A_CALL - rows.shape[1]), (0, 0)][: rows.ndim]
    return np.pad(rows, missing, constant_values=blank) if missing[1][1] else rows


def _added(
    scoring: Scoring, shared: Any, sums: Sums, centre: Array, guess: Array, rows: Any
) -> Sums:
    schedule, is_versus = shared

    def add(so_far: Sums, row: Any) -> tuple[Sums, None]:
        (counts, even_share, early_share, gain), (arm, paid, chances) = row
        played = (jnp.arange(len(is_versus)) == arm).astype(float)
        e, reward = jnp.broadcast_to(chances.astype(float), played.shape), paid - centre
        rarity, per_play = 1 / jnp.maximum(e, 1e-300), 1 / jnp.maximum(so_far.plays, 1)
        has_mean = scoring.augmented & (so_far.plays > 0)
        mean = jnp.where(has_mean, so_far.rewards * per_play, guess)
        score = mean + played * rarity * (reward - mean)

        # A weight that went by this round's context would favour some contexts over others.
        likely = 1 / so_far.rarity if scoring.contextual else e
        share = jnp.minimum(likely * even_share + (1 - likely) * early_share, 1)
        h = jnp.sqrt(likely * share * so_far.left) if scoring.weighted else counts
        own, through_mean = h * played * rarity, h * (1 - played * rarity) * per_play * has_mean
        gains = Sums(
            plays=played,
            rewards=played * reward,
            squares=played * reward**2,
            cubes=played * reward**3,
            expected_plays=counts * e,
            least_probability=0,
            left=-share * so_far.left,
            rarity=gain * (rarity - so_far.rarity) if scoring.contextual else 0,
            h=h,
            h_score=h * score,
            hh=h**2,
            hh_score=h * (h * score),
            hh_squares=(h * score) ** 2,
            w=own + so_far.plays * through_mean,
            ww=own**2 + through_mean * (2 * so_far.w + so_far.plays * through_mean),
            c2=own**2 if scoring.contextual else 0,
            c4=own**4 if scoring.contextual else 0,
            pair=_paired(h * jnp.ones_like(e), score, is_versus) if scoring.paired else (0,) * 4,
        )
        least = jnp.minimum(so_far.least_probability, e)
        return jax.tree.map(jnp.add, so_far, gains)._replace(least_probability=least), None

    return lax.scan(add, sums, (schedule, rows))[0]


def _paired(h: Array, score: Array, is_versus: Array) -> tuple[Array, ...]:
    weight, other = h * (h * is_versus).sum(), (score * is_versus).sum()
    return weight, weight * score, weight * other, weight * score * other
