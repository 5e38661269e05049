import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Always, simulate

FEATURES = np.arange(24).reshape(3, 2, 4)
REWARDS = np.array([[1, 2], [5, 3], [0, 4]])


def curves(environment):
    result = simulate(Always(0), environment, 3)
    return [
        result[name].values.ravel().tolist() for name in ("regret", "realized_regret", "reward")
    ]


def test_regret_is_against_the_best_available_mean():
    means, available = [[1, 3], [1, 3], [1, 9]], [[1, 1], [1, 1], [1, 0]]
    environment = ol.ArrayBandit(FEATURES, REWARDS, means, available)
    assert curves(environment) == [[2, 4, 4], [2, 0, 1], [1, 6, 6]]


def test_a_second_data_set_is_used_without_compiling(compilations):
    assert curves(ol.ArrayBandit(FEATURES, REWARDS)) == [[1, 1, 5], [1, 1, 5], [1, 6, 6]]
    compilations.clear()
    assert curves(ol.ArrayBandit(FEATURES, -REWARDS))[0] == [0, 2, 2]
    assert not compilations


def test_later_changes_to_the_users_array_do_not_reach_it():
    rewards = REWARDS.astype(float)
    environment = ol.ArrayBandit(FEATURES, rewards)
    rewards[0, 0] = np.nan
    assert environment.rewards[0, 0] == 1


def test_the_horizon_cannot_outrun_the_data():
    with pytest.raises(ol.SettingError, match="horizon is 4, but the arrays hold only 3"):
        simulate(Always(0), ol.ArrayBandit(FEATURES, REWARDS), 4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": FEATURES[0]}, r"features must have shape \[rounds, arms, dim\]"),
        ({"rewards": REWARDS.T}, r"rewards must have shape \[rounds=3, arms=2\]"),
        ({"rewards": REWARDS.astype(str)}, "rewards must hold real numbers"),
        ({"rewards": np.ma.masked_equal(REWARDS, 5)}, "rewards has masked"),
        ({"means": np.where(REWARDS == 5, np.nan, 1)}, r"means\[1, 0\] is nan"),
        ({"available": REWARDS > 2}, "at least one arm"),
    ],
)
def test_a_bad_array_is_named(changes, message):
    with pytest.raises(ol.SettingError, match=message):
        ol.ArrayBandit(**{"features": FEATURES, "rewards": REWARDS} | changes)
