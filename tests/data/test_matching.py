"""What carries labels is matched by them, or refused. Arms a, b and c pay 1, 2 and 3."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import onlinrel_jax as ol

ROWS = 300
LOG = pd.DataFrame({"arm": [*"abc"] * 100, "reward": [1.0, 2, 3] * 100})
SHUFFLED = np.random.default_rng(0).permutation(ROWS)
NAMED = LOG.set_axis([f"r{x}" for x in range(ROWS)])
ITEMS = pd.DataFrame({"worth": [3.0, 1, 2], "new": [True, False, False]}, [*"cab"])


def log_of(frame=LOG, **options):
    return ol.LoggedBandit.from_frame(frame, arm="arm", reward="reward", uniform=True, **options)


def ips(policy, log, **options):
    return ol.estimate_value(policy, log, samples=1, **options).loc["ips", "mean"]


@pytest.mark.parametrize(
    "items",
    [
        ITEMS,
        {"c": [3.0, 1], "a": [1, 0], "b": [2, 0]},
        {"c": {"worth": 3, "new": 1}, "a": {"new": 0, "worth": 1}, "b": {"worth": 2, "new": 0}},
        xr.DataArray(ITEMS.astype(float)),
        xr.DataArray(ITEMS.astype(float), dims=["arm", "feature"]).T,
        xr.DataArray(ITEMS.astype(float)).expand_dims(row=ROWS),
        {
            arm: pd.DataFrame([own] * ROWS, range(ROWS))
            for arm, own in ITEMS.astype(float).iterrows()
        },
    ],
    ids=["frame", "dict", "dicts", "xarray", "transposed", "for each row", "frames"],
)
def test_the_features_of_arms(items):
    assert log_of(arm_features=items).rows[-1].tolist() == [[1, 0], [2, 0], [3, 1]]


@pytest.mark.slow
def test_greedy_finds_the_arm_whose_features_are_best():
    assert ips(ol.Greedy(), log_of(arm_features=ITEMS[["worth"]])) == pytest.approx(3)


def test_each_arms_columns_may_be_named_in_a_dict():
    columns = {"c": ["z"], "a": ["x"], "b": ["y"]}
    log = log_of(LOG.assign(x=1, y=2, z=3), arm_features=columns)
    assert log.rows[0].tolist() == [[1], [2], [3]]


def test_numbers_as_labels_are_no_positions():
    items = pd.DataFrame([20.0, 0, 10], ["2", "0", "1"])
    log = ol.LoggedBandit([0, 1, 2], [0, 0, 0], uniform=True, arm_features=items, arms=[1, 2, 0])
    assert log.rows.ravel().tolist() == [10, 20, 0]


OFFERS = pd.DataFrame({"c": LOG["arm"] == "c", "a": True, "b": LOG["arm"] != "a"})


@pytest.mark.parametrize(
    "offers",
    [
        OFFERS,
        OFFERS.astype(int),
        OFFERS.astype("boolean"),
        OFFERS.to_dict("list"),
        OFFERS.to_dict("records"),
        xr.DataArray(OFFERS),
        pd.Series([["a"], ["b", "a"], ["c", "b", "a"]] * 100),
    ],
    ids=["flags", "numbers", "nullable", "dict", "records", "xarray", "lists"],
)
def test_the_arms_on_offer(offers):
    log = ol.LoggedBandit(LOG["arm"], LOG["reward"], uniform=True, available=offers)
    np.testing.assert_array_equal(log.offered[:3], np.tri(3))


def test_columns_that_share_a_shuffled_index_stay_beside_an_array():
    arm, offers = LOG["arm"][SHUFFLED], OFFERS.iloc[SHUFFLED]
    log = ol.LoggedBandit(arm, SHUFFLED, None, SHUFFLED[:, None], uniform=True, available=offers)
    np.testing.assert_array_equal(log.offered, np.tri(3)[SHUFFLED % 3])


CHANCES = {"c": 0.7, "a": 0.1, "b": 0.2}


@pytest.mark.parametrize(
    "chances",
    [
        CHANCES,
        pd.Series(CHANCES),
        xr.DataArray(pd.Series(CHANCES)),
        pd.DataFrame([CHANCES] * ROWS),
        [pd.Series(CHANCES), pd.Series(CHANCES).sort_index()] * 150,
    ],
    ids=["dict", "Series", "xarray", "frame", "list"],
)
def test_a_targets_probabilities(chances):
    assert ips(chances, log_of()) == pytest.approx(2.6)


@pytest.mark.parametrize("frame", [LOG, NAMED], ids=["numbers", "names"])
def test_the_rows_of_targets_and_predictions(frame):
    played = pd.get_dummies(frame["arm"]).iloc[SHUFFLED, ::-1]
    table = ol.estimate_value(played, log_of(frame), model=played * [3.0, 2, 1])
    assert table["mean"].to_dict() == pytest.approx({"ips": 6, "snips": 2, "dm": 2, "dr": 2})


def test_the_rows_of_a_table():
    X, y = NAMED[["reward"]], NAMED["arm"].iloc[SHUFFLED]
    for labels in (y, xr.DataArray(y)):
        assert ol.ClassificationBandit(X, labels).labels.tolist() == [0, 1, 2] * 100
    paid = ol.ClassificationBandit(X, rewards=pd.get_dummies(y))
    np.testing.assert_array_equal(paid.labels, np.tile(np.eye(3), (100, 1)))


def test_arrays_that_are_played_back():
    features = xr.DataArray(ITEMS.astype(float)).expand_dims(row=ROWS)
    means = pd.DataFrame({"b": 2.0, "a": 1, "c": 3}, LOG.index)
    bandit = ol.ArrayBandit(features, means + 1, means[[*"abc"]], OFFERS[[*"bca"]])
    found = bandit.features[0, :, 0], bandit.rewards[0], bandit.means[0], bandit.available[0]
    assert [x.tolist() for x in found] == [[3, 1, 2], [4, 2, 3], [3, 1, 2], [False, True, False]]
    numbered = ol.ArrayBandit(np.ones((1, 3, 1)), pd.DataFrame([[20, 0, 10]], columns=[2, 0, 1]))
    assert numbered.rewards.tolist() == [[0, 10, 20]]


def test_past_rounds_and_an_agents_offer():
    features = pd.DataFrame({1: [0.0, 1], 0: [1.0, 0]}, ["first", "second"])
    past = {"features": features, "rewards": pd.Series({"second": -1.0, "first": 1.0})}
    warm, taught = (ol.Agent(x, 2, 2, 10) for x in (ol.WarmStart(ol.LinUCB(), **past), ol.LinUCB()))
    taught.observe_many(**past)
    for agent in (warm, taught):
        assert agent.explain(np.eye(2)).estimate.tolist() == pytest.approx([0.5, -0.5])
    assert taught.select(features, pd.Series({"second": True, "first": False})) == 1


def from_arrays():
    return ol.LoggedBandit(LOG["arm"].tolist(), LOG["reward"].tolist(), uniform=True)


EVEN = pd.DataFrame(1 / 3, LOG.index, [*"abc"])
REFUSED = {
    r"labels its arms \['c', 'a', 'x'\]": lambda: log_of(arm_features=ITEMS.rename({"b": "x"})),
    r"labels its arms \['c', 'a', 'a'\]": lambda: log_of(arm_features=ITEMS.rename({"b": "a"})),
    r"labels its arms \[0, 1, 2\]": lambda: ips({0: 0.2, 1: 0.3, 2: 0.5}, log_of()),
    "transpose it": lambda: log_of(arm_features=EVEN[:3]),
    "positions of columns or features": lambda: log_of(arm_features=dict.fromkeys("abc", 1)),
    "available labels its arms": lambda: log_of(available=OFFERS.add_prefix("on_")),
    "policy labels its arms": lambda: ips(EVEN.rename(columns=str.upper), log_of()),
    "model labels its arms": lambda: ips(EVEN, log_of(), model=EVEN.add_prefix("q_")),
    "policy labels its rows": lambda: ips(EVEN.set_axis(NAMED.index), log_of()),
    "count from 0": lambda: ips(EVEN, log_of(LOG.iloc[SHUFFLED])),
    "rows have no labels": lambda: ips(EVEN.iloc[SHUFFLED], from_arrays()),
    "y has another index than X": lambda: ol.ClassificationBandit(EVEN, LOG["arm"][SHUFFLED]),
    "means has another index than rewards for its arms": lambda: ol.ArrayBandit(
        np.ones((ROWS, 3, 1)), EVEN, EVEN[[*"cab"]]
    ),
    "rewards labels its rows": lambda: ol.WarmStart(
        ol.LinUCB(), features=ITEMS, rewards=pd.Series(1, [*"abx"])
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_labels_that_do_not_match_are_refused(message):
    with pytest.raises(ol.SettingError, match=message):
        REFUSED[message]()
