"""The rule that weighs an arm's regret against what it would teach about the best arm."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import computed_once, repeat, take
from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.policy import Choice, Offer, best_arm
from onlinrel_jax.core.rule import Belief, Rule
from onlinrel_jax.policies.settings import count

AT_A_TIME = 20


class InformationDirected(Rule):
    """Plays the mix of two arms with the least Δ²/g. On `Ridge` this is IDS.

    Δ is the expected regret of a round, and g the variance of an arm's expected reward over which
    arm is the best. Both are estimated from draws of the posterior.

    Args:
        samples: how many draws a round makes, rounded up to a multiple of 20.
        scale: multiplies a draw's distance from the estimate.
    """

    samples: int = eqx.field(default=1000, static=True, converter=count("samples", least=2))
    scale: float = 1.0

    by_features_alone, reads_widths = True, False

    def __check_init__(self) -> None:
        check_number("scale", self.scale, at_least=0)

    def choose(self, belief: Belief, offer: Offer, key: PRNGKeyArray) -> Choice:
        def draw(key: PRNGKeyArray) -> tuple[Array, Array]:
            samples = jax.vmap(belief.sample)(random.split(key, AT_A_TIME))
            departures = self.scale * (samples - belief.estimate)
            return belief.estimate + departures, departures

        draws_key, choice_key = random.split(key)
        regrets, gains = regrets_and_gains(draw, self.samples, None, offer, draws_key)
        return least_ratio(regrets, gains, offer, choice_key)


def regrets_and_gains(
    draw: Callable[[PRNGKeyArray], tuple[Array, Array]],
    samples: int,
    loadings: Float[Array, "arms causes"] | None,
    offer: Offer,
    key: PRNGKeyArray,
) -> tuple[Float[Array, " arms"], Float[Array, " arms"]]:
    """Δ and g, from a few draws at a time, which stay in the cache.

    `draw` gives their means [draws, arms], and causes [draws, causes] that move those by
    `loadings`, or else one for one.
    """

    def add(turn: Array, sums: tuple[Array, ...]) -> tuple[Array, ...]:
        means, causes = draw(random.fold_in(key, turn))
        means = computed_once(jnp.where(offer.available, means, -jnp.inf))
        shortfalls = means.max(1, keepdims=True) - means
        is_best = (shortfalls == 0).astype(float)
        wins = is_best * (1 / is_best.sum(1, keepdims=True))  # Arms that are alike share a win.
        return sums[0] + shortfalls.sum(0), sums[1] + wins.sum(0), sums[2] + causes.T @ wins

    arms, turns = len(offer.available), -(-samples // AT_A_TIME)
    causes = arms if loadings is None else loadings.shape[1]
    sums = repeat(turns, add, (jnp.zeros(arms), jnp.zeros(arms), jnp.zeros((causes, arms))))
    regrets, chances, moments = (x / (turns * AT_A_TIME) for x in sums)
    shifts = moments - jnp.outer(moments.sum(1), chances)  # p_b (μ_b − μ)
    shifts = shifts if loadings is None else loadings @ shifts
    gains = (shifts**2 * jnp.where(chances > 0, 1 / chances, 0)).sum(1)
    return jnp.where(offer.available, regrets, 0), gains


def least_ratio(regrets: Array, gains: Array, offer: Offer, key: PRNGKeyArray) -> Choice:
    """The best mix needs at most two arms. One that wins every draw has the ratio 0."""

    def with_each(regret: Array, gain: Array) -> tuple[Array, Array]:
        """An arm's best share beside each other arm, and the ratio of that mix."""
        more_regret, more_gain = regret - regrets, gain - gains
        share = regrets / more_regret - 2 * gains / more_gain
        share = jnp.where(share > 0, jnp.minimum(share, 1), 0)  # And 0 for 0/0.
        cost = (regrets + share * more_regret) ** 2
        ratios = jnp.where(cost == 0, 0, cost / jnp.abs(gains + share * more_gain))
        return share, jnp.where(offer.available, ratios, jnp.inf)

    first_key, second_key, coin_key = random.split(key, 3)
    least = jax.vmap(with_each, out_axes=1)(regrets, gains)[1].min(0)
    first = best_arm(-least, offer.available, first_key)
    shares, ratios = with_each(take(regrets, first.arm), take(gains, first.arm))
    second = best_arm(-ratios, offer.available, second_key).arm
    arm = jnp.where(random.uniform(coin_key) < take(shares, second), first.arm, second)
    return Choice(arm, saw_nan=first.saw_nan)
