"""A bandit that plays back given arrays."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from onlinrel_jax.core.checks import as_array, as_mask
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need, flagged
from onlinrel_jax.core.overrides import inherits
from onlinrel_jax.data.matching import in_one_order


class ArrayBandit(Environment):
    """Round t offers `features[t − 1]` and pays from `rewards[t − 1]`.

    Every run sees the same data, so runs differ only by the policies' own randomness, and a band
    over them says nothing of the data's sampling error. What carries labels is matched by them.

    Args:
        features: [rounds, arms, dim].
        rewards: [rounds, arms], for every arm, played or not.
        means: [rounds, arms], the expected rewards. Without them, regret is measured against
            each round's highest reward, which no policy can match if the rewards are noisy.
        available: [rounds, arms], true for the arms on offer. By default, all of them.
        delay, batch: hold feedback back, as in every `Environment`.
    """

    features: Any
    rewards: Any
    means: Any
    available: Any

    def __init__(
        self,
        features: Any,
        rewards: Any,
        means: Any = None,
        available: Any = None,
        *,
        delay: int = 0,
        batch: int = 1,
    ) -> None:
        self.delay, self.batch = delay, batch
        features, rewards, means, available = in_one_order(
            ["arms"],
            features=(features, ["rows", "arms", "columns"]),
            rewards=(rewards, ["rows", "arms"]),
            means=(means, ["rows", "arms"]),
            available=(available, ["rows", "arms"]),
        ).values()
        self.features = as_array("features", features, rounds=None, arms=None, dim=None)
        axes = dict(zip(("rounds", "arms"), self.features.shape, strict=False))
        self.rewards = as_array("rewards", rewards, **axes)
        self.means = None if means is None else as_array("means", means, **axes)
        self.available = None if available is None else as_mask("available", available, **axes)

    def arms_share_features(self) -> bool:
        return self.features.shape[1] > 1 and bool((self.features == self.features[:, :1]).all())

    def unmet_needs(self) -> set[Need]:
        unmet = {
            Need.FIXED_ARMS: (self.features != self.features[0]).any(),
            Need.ALL_ARMS: self.available is not None and not self.available.all(),
            Need.UNIT_REWARDS: self.rewards.min() < 0 or self.rewards.max() > 1,
            Need.LINEAR: not self._may_be_linear(),
        }
        return flagged(unmet) if inherits(self, ArrayBandit, "draw") else set()

    def noise_scale(self, instance: None) -> Array:
        """Without `means`, all that an arm's rewards vary is taken for noise."""
        noise = self.rewards if self.means is None else self.rewards - self.means
        return jnp.nan_to_num(jnp.std(noise, axis=0, where=self.available)).max()

    def _may_be_linear(self) -> bool:
        """False if the arms are fixed, and their means change or are clearly those of no θ."""
        features, values = self.features[0], self.rewards if self.means is None else self.means
        if (self.features != features).any():
            return True
        averages, errors = values.mean(0, float), values.std(0, float) / len(values) ** 0.5
        misfit = averages - features @ np.linalg.lstsq(features, averages, rcond=None)[0]
        rounding = 1e-5 * abs(averages).max()
        changes = self.means is not None and np.ptp(values, axis=0).max() > rounding
        return not changes and abs(misfit).max() <= 6 * errors.max() + rounding

    def check_horizon(self, horizon: int) -> None:
        if horizon > len(self.features):
            raise SettingError(
                f"horizon is {horizon:,}, but the arrays hold only {len(self.features):,} rounds"
            )

    def draw(self, instance: None, round: Int[Array, ""], key: PRNGKeyArray) -> Round:
        row = round - 1
        return Round(
            features=self.features[row],
            means=(self.rewards if self.means is None else self.means)[row],
            rewards=self.rewards[row],
            available=None if self.available is None else self.available[row],
        )
