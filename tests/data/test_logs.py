"""The ways in which a log can be laid out."""

import numpy as np
import pandas as pd
import pytest

import onlinrel_jax as ol
from tests.helpers import assert_within_errors, simulate

RAW = {"standardize": False, "normalize": False}
OFFERED = [[True, True, False], [False, True, True], [False, True, True]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (path := tmp_path / name).write_text(content)
        return ol.LoggedBandit.from_file(path, **options)

    return read


@pytest.mark.parametrize(
    "available",
    [[[0, 1], [1, 2], [2, 1]], ["0,1", "1 2", "[1, 2]"], OFFERED, np.array(OFFERED, int)],
)
def test_the_arms_on_offer(available):
    log = ol.LoggedBandit([0, 1, 2], [1, 0, 0], uniform=True, available=available)
    assert (log.offered.tolist(), log.propensities.tolist()) == (OFFERED, [0.5] * 3)


@pytest.mark.slow
def test_a_policy_is_not_credited_with_an_arm_that_is_not_on_offer():
    arm, offers = np.tile([0, 1, 1, 2], 500), [[0, 1], [0, 1], [1, 2], [1, 2]] * 500
    log = ol.LoggedBandit(arm, arm == 0, [0.5] * 2000, available=offers)
    result = simulate([ol.LinUCB(), ol.Uniform()], log, 500, seeds=32)
    learner, uniform = result["reward"].values[:, 0, :, -1] / 500
    assert 0.45 < learner.mean() < 0.5 + 4 * learner.std() / 32**0.5
    assert_within_errors(uniform, 0.25)
    assert ol.estimate_value(ol.Greedy(), log, samples=1).loc["ips", "mean"] == 0.5
    with pytest.raises(ol.SettingError, match="pass available"):
        simulate(ol.LinUCB(), ol.LoggedBandit(arm, arm == 0, [0.5] * 2000), 500)


def test_arms_with_labels_far_apart():
    ids = list(range(100, 310, 10))
    assert ol.LoggedBandit(ids * 50, [0, 1] * 525, uniform=True, arms=ids).arms == 21


def test_a_pattern_tells_arm_1_from_arm_10():
    frame = pd.DataFrame(np.arange(144).reshape(12, 12)).add_prefix("fit_")
    frame = frame.assign(a=range(12), r=0)
    log = ol.LoggedBandit.from_frame(
        frame, arm="a", reward="r", uniform=True, arm_features="fit_{}"
    )
    np.testing.assert_array_equal(log.rows, np.arange(144).reshape(12, 12, 1))


@pytest.mark.parametrize("columns", [[[3, 4], [5, 6]], range(3, 7)])
def test_arm_features_by_position_beside_those_of_the_round(read, columns):
    text, roles = "0,1,9,1,2,3,4\n1,0,8,5,6,7,8\n", {"arm": 0, "reward": 1, "uniform": True}
    options = {"features": [2], "arm_features": columns, **roles, **RAW}
    own, product = (read(text, combine=x, **options) for x in ("per_arm", "product"))
    assert own.features_of(np.array([0])).tolist() == [[[1, 2, 9, 1], [3, 4, 9, 1]]]
    assert product.features_of(np.array([0])).tolist() == [[[9, 1, 18, 2], [27, 3, 36, 4]]]
    with pytest.raises(ol.SettingError, match="is an outcome"):
        read(text, arm_features=[1, 2], **roles)


def test_an_arm_that_is_not_on_offer_needs_no_features(read):
    text = "a,r,on_u,on_v,x_u,x_v\nu,1,1,0,3,\nv,0,1,1,4,5\n"
    log = read(text, arm="a", reward="r", uniform=True, available="on_{}", arm_features="x_{}")
    assert (log.rows[..., 0].tolist(), log.propensities.tolist()) == ([[3, 0], [4, 5]], [1, 0.5])


@pytest.mark.slow
@pytest.mark.parametrize("combine", ["per_arm", "product"])
def test_a_policy_learns_from_features_of_both_kinds(combine):
    generator = np.random.default_rng(0)
    user, arm = generator.choice([-1, 1], 4000), generator.integers(2, size=4000)
    items = np.array([[1], [-1]])
    options = {"uniform": True, "arm_features": items, "combine": combine}
    log = ol.LoggedBandit(arm, user * items[arm, 0], None, user[:, None], **options)
    assert simulate(ol.LinUCB(), log, 200, seeds=8)["reward"][..., -1].min() > 180
    assert (ol.estimate_value(ol.LinUCB(), log, samples=1)["mean"] > 0.95).all()


def test_a_replay_in_the_order_of_the_file():
    log = ol.LoggedBandit(np.zeros(50), np.arange(50), uniform=True, shuffle=False)
    result = simulate(ol.Uniform(), log, 50, record=50)
    np.testing.assert_array_equal(result["reward"].values.ravel(), np.arange(50).cumsum())


def test_an_arm_that_was_played_must_have_been_on_offer():
    with pytest.raises(ol.SettingError, match="row 1, column 'arm', plays an arm that is not"):
        ol.LoggedBandit([0, 1], [0, 0], uniform=True, available=[[0, 1], [0]])
