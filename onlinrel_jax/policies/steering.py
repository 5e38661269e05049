"""Wrappers that change how often each arm is played, as a trial needs."""

import abc
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import take, where
from onlinrel_jax.core.checks import as_count, check_kind, check_number, is_number
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.parts import family
from onlinrel_jax.core.policy import Choice, Offer, Policy, Problem, best_arm, one_arm
from onlinrel_jax.core.probabilities import SAMPLES, known, only, probabilities_of, summed_draws
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.core.ties import by_lot
from onlinrel_jax.core.wrapper import Wrapper
from onlinrel_jax.policies.settings import Schedule, at_round, check_schedule, count

Chances = Float[Array, " arms"]


class Steered(NamedTuple):
    stands: Bool[Array, ""]  # Whether the policy's own choice is played.
    other: Int[Array, ""]  # The arm to play if it is not.
    probabilities: Chances
    saw_nan: Any = False


class Steering(Wrapper):
    """Lets its policy choose, and sometimes plays another arm. The policy learns from all."""

    policy: Policy

    by_features_alone = True

    def __check_init__(self) -> None:
        check_kind("policy", self.policy, Policy)

    @property
    def inner(self) -> Policy:
        return self.policy

    @abc.abstractmethod
    def steer(self, state: Any, offer: Offer, choice: Choice, key: PRNGKeyArray) -> Steered: ...

    def select(self, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
        offer = self.shown(offer)
        choice = self.policy.select(state, offer, key)
        own = one_arm(choice, type(self).__name__)
        # Nested wrappers share `key`, and each has more parts than those inside it.
        key = random.aside(key, 2**30 + len([*family(self)]))
        stands, other, chances, saw_nan = self.steer(state, offer, choice, key)
        arm, note = where(
            stands, (own, choice.note), (other, self.policy.note_for(state, offer, other))
        )
        after = None if choice.state is None else where(stands, *freeze((choice.state, state)))
        saw_nan = choice.saw_nan is not False and choice.saw_nan | saw_nan
        return Choice(arm, None, note, saw_nan, probabilities=chances, state=thaw(after))


class Floor(Steering):
    """Keeps every arm on offer at or above a probability, so that all can be estimated afterwards.

    With the policy's own probabilities p, a floor f and K arms on offer, it plays by

        f + (1 − K·f) · (p − f)₊ / Σ (p − f)₊

    (Hadad, Hirshberg, Zhan, Wager and Athey, 2021). While every p is above f, it changes nothing.

    Args:
        policy: any that plays one arm.
        minimum: f: a number up to 1/K, or a JAX function of the round (a float), whose values above
            1/K count as 1/K.
        samples: the choices from which p is found, where it has no formula.
        decay: α, for a floor that falls as minimum · t^−α. Theirs has minimum=1/K and decay=0.7.

    Example:
        >>> import onlinrel_jax as ol
        >>> agent = ol.Agent(ol.Floor(ol.Greedy(), minimum=0.1), dim=1, arms=2, horizon=10)
        >>> agent.observe([[1], [-1]], 0, 1.0)
        >>> print(agent.probabilities([[1], [-1]]).round(3))
        [0.9 0.1]
    """

    minimum: float | Schedule = 0.05
    samples: int = eqx.field(default=SAMPLES, static=True, converter=count("samples"))
    decay: float = 0.0

    def __check_init__(self) -> None:
        check_schedule("minimum", self.minimum, at_least=0, at_most=1)
        check_number("decay", self.decay, at_least=0, below=1)

    def check_problem(self, problem: Problem) -> None:
        if is_number(self.minimum) and self.minimum * problem.arms > 1 + 1e-6:  # type: ignore[operator]
            raise SettingError(
                f"Floor cannot give {problem.arms} arms a minimum of {self.minimum:g} each: it can "
                f"be at most 1/{problem.arms}"
            )

    def steer(self, state: Any, offer: Offer, choice: Choice, key: PRNGKeyArray) -> Steered:
        own = probabilities_of(self.policy, state, offer, choice, key, self.samples)
        arms = offer.available.sum().astype(float)
        floor = at_round(self.minimum, offer.round) * offer.round.astype(float) ** -self.decay
        floor = jnp.minimum(floor, 1 / arms)
        above = jnp.maximum(own - floor, 0)
        spare = jnp.maximum(1 - arms * floor, 0) / jnp.maximum(above.sum(), 1e-30)
        chances = offer.available * floor + spare * above
        return _with_fewest_changes(choice, own, chances, random.after(key, 1))


class TopTwo(Steering):
    """Top-two Thompson sampling (Russo, 2016), which keeps testing the leader against its rivals.

    The policy's choice is the leader. It is played with probability β, and otherwise the winner of
    a draw that the leader does not win. So if arm a wins a share pₐ of the draws, it is played with

        pₐ · (β + (1 − β) · Σ_{b ≠ a} p_b / (1 − p_b)).

    Where one arm wins all draws, each rival's chance of an upset is taken from a normal curve
    that is fitted to its shortfalls in them.

    Args:
        policy: one that plays its highest random score, such as `BetaTS` or `LinTS`.
        leader: β.
        samples: the draws from which p is found. Two arms need none if it has a formula.
    """

    leader: float = 0.5
    samples: int = eqx.field(default=SAMPLES, static=True, converter=count("samples", least=3))

    def __check_init__(self) -> None:
        check_number("leader", self.leader, at_least=0, at_most=1)
        if not self.policy.plays_scores():
            raise SettingError(f"policy must play its highest score, and {self.policy!r} may not")

    def steer(self, state: Any, offer: Offer, choice: Choice, key: PRNGKeyArray) -> Steered:
        own = known(self.policy, state, offer, choice) if len(offer.available) == 2 else None
        if own is None:
            own, upsets = self._wins_and_upsets(state, offer, choice, key)
        else:
            upsets = offer.available.astype(float)
        others = 1 - jnp.eye(len(own))  # A row for each leader.
        rivals = jnp.where((others @ own > 0)[:, None], own, upsets) * others
        rivals = jnp.where(rivals.any(1, keepdims=True), rivals, 1 - others)  # It may have none.
        challengers = (own / rivals.sum(1)) @ rivals
        chances = self.leader * own + (1 - self.leader) * challengers
        return _with_fewest_changes(choice, own, chances, random.after(key, 1))

    def _wins_and_upsets(
        self, state: Any, offer: Offer, choice: Choice, key: PRNGKeyArray
    ) -> tuple[Chances, Chances]:
        def draw(key: PRNGKeyArray, tie_key: PRNGKeyArray) -> Array:
            scores = self.policy.scores(state, offer, key)  # type: ignore[attr-defined]
            best = best_arm(scores, offer.available, tie_key)
            shortfalls = jnp.nan_to_num(best.score - scores).clip(0, 1e9)
            return jnp.stack([only(best.arm, offer), shortfalls, shortfalls**2])

        draws = self.samples - 1
        wins, sums, squares = summed_draws(draw, jnp.zeros((3, len(offer.available))), key, draws)
        wins = (wins + only(choice.arm, offer)) / self.samples
        z2 = sums**2 / (jnp.maximum(draws * squares - sums**2, 0) + 1e-4 * sums**2 + 1e-30)
        is_rival = offer.available & (wins < 1)
        logs = jnp.where(is_rival, -z2 / 2 - jnp.log(z2 + 2 / math.pi) / 2, -1e30)
        return wins, is_rival * jnp.exp(logs - logs.max())


class Opening(Steering):
    """Plays uniformly at first, and then as its policy does, which has learnt from those rounds.

    Args:
        policy: any that plays one arm.
        rounds: how many are uniform. Under a `batch`, make it a whole number of batches.
    """

    rounds: int

    def __check_init__(self) -> None:
        if not isinstance(self.rounds, Array):
            object.__setattr__(self, "rounds", as_count("rounds", self.rounds, least=0))

    def steer(self, state: Any, offer: Offer, choice: Choice, key: PRNGKeyArray) -> Steered:
        lots_key, is_over = random.after(key, 1), offer.round > self.rounds
        own = probabilities_of(self.policy, state, offer, choice, key)
        chances = jnp.where(is_over, own, offer.available / offer.available.sum().astype(float))
        # The arm does not rest on those, so they cost nothing unless they are asked for.
        return Steered(is_over, by_lot(offer.available, lots_key).astype(jnp.int32), chances)


def _with_fewest_changes(
    choice: Choice, own: Chances, wanted: Chances, key: PRNGKeyArray
) -> Steered:
    """Turn a draw from `own` into one from `wanted`, by moving only the arms' excess."""
    coin, lot = random.uniform(key, (2,))
    lacking = jnp.maximum(wanted - own, 0).cumsum()
    other = (lacking < lot * lacking[-1]).sum().astype(jnp.int32)
    is_within = coin * take(own, choice.arm) <= take(wanted, choice.arm)
    return Steered(is_within | (lacking[-1] == 0), other, wanted, jnp.isnan(wanted.sum()))
