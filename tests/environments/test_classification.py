import json

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import onlinrel_jax as ol
from onlinrel_jax.environments.tables import shuffled
from tests.helpers import assert_within_errors, drawn_rounds, simulate

RAW = {"standardize": False, "intercept": False, "normalize": False}


@pytest.mark.parametrize(
    ("labels", "classes", "arms"),
    [
        ([3, 1, 2], [1, 2, 3], [2, 0, 1]),
        ([1, -1, 1], [-1, 1], [1, 0, 1]),
        (["10", "2", "2.0"], [2, 10], [1, 0, 0]),
        (["no", " yes", "yes "], ["no", "yes"], [0, 1, 1]),
    ],
)
def test_labels_become_arms_and_the_mapping_is_kept(labels, classes, arms):
    table = ol.ClassificationBandit([[0], [1], [2]], labels, **RAW)
    assert table.classes == classes
    drawn = drawn_rounds(table, 0, 0, 3)
    rows = drawn.features[:, 0, 0].astype(int)
    np.testing.assert_array_equal(drawn.rewards, np.eye(len(classes))[arms][rows])


def test_the_steps_and_their_record():
    X = pd.DataFrame({"n": [1, 3, None, 2], "c": ["b", "a", None, "b"], "k": 0.1})
    table = ol.ClassificationBandit(X, [0, 1, 0, 1], missing="mean")
    s = 2**0.5
    plain = np.array(
        [[-s, 0, 1, 0, 0, 1], [s, 1, 0, 0, 0, 1], [0, 0, 0, 1, 0, 1], [0, 0, 1, 0, 0, 1]]
    )
    np.testing.assert_allclose(table.rows, plain / np.linalg.norm(plain, axis=1, keepdims=True))
    notes = json.loads(simulate(ol.Uniform(), table, 4).attrs["environment"])["notes"]
    assert notes["features"] == ["n", "c=a", "c=b", "c=?", "k", "intercept"]
    assert notes["missing_cells"] == {"n": 1, "c": 1}
    assert notes["steps"] == ["one_hot", "standardize", "intercept", "normalize"]


def test_a_constant_column_becomes_zeros():
    table = ol.ClassificationBandit(np.full((1000, 1), 0.1), np.arange(1000) % 2)
    assert not table.rows[:, 0].any()


@pytest.mark.parametrize("rows", [1, 2, 7, 1000])
def test_each_seed_meets_every_row_once(rows):
    words = ol.random.bits(jax.random.key(rows), (2, 32))
    assert sorted(jax.vmap(shuffled, (0, None, None))(np.arange(rows), rows, words)) == [
        *range(rows)
    ]


def test_all_orders_are_equally_likely():
    def order(key):
        return jax.vmap(shuffled, (0, None, None))(np.arange(4), 4, ol.random.bits(key, (2, 32)))

    orders = np.asarray(
        jax.vmap(order)(jax.random.split(jax.random.key(0), 50_000))
    ) @ 4 ** np.arange(4)
    assert_within_errors(orders[:, None] == np.unique(orders), 1 / 24)


def test_seeds_differ_and_a_long_horizon_needs_resampling():
    X, y = np.arange(50)[:, None], np.arange(50) % 2
    table = ol.ClassificationBandit(X, y, **RAW)
    first, second = (drawn_rounds(table, 0, seed, 50).features[:, 0, 0] for seed in (0, 1))
    assert sorted(first) == sorted(second) == [*range(50)]
    assert (first != second).any()
    with pytest.raises(ol.SettingError, match=r"only 50 rows.*resample"):
        simulate(ol.Uniform(), table, 51)
    rows = drawn_rounds(ol.ClassificationBandit(X, y, resample=True, **RAW), 0, 0, 9000).features
    assert_within_errors(rows[:, 0] == np.arange(50), 1 / 50)


def test_two_tables_of_one_shape_share_a_compilation(compilations):
    X = np.random.default_rng(0).normal(size=(61, 2))
    easy = simulate(ol.LinUCB(), ol.ClassificationBandit(X, X[:, 0] > 0), 61)
    compilations.clear()
    hard = simulate(ol.LinUCB(), ol.ClassificationBandit(X, np.arange(61) % 2), 61)
    assert not compilations
    assert hard["regret"].max() > 2 * easy["regret"].max()
    assert json.loads(hard.attrs["environment"])["notes"]["arms"] == [0, 1]


ROWS = 3000
Y = pd.Series(np.arange(ROWS) % 2, name="y")


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ({"id": [f"u{i}" for i in range(ROWS)]}, Y, {}, "'id' has 3,000 different.*limit is 500"),
        ({"a": Y + 1}, pd.Series(np.arange(ROWS) / 7, name="price"), {}, "'price' has 3,000.*500"),
        ({c: [f"u{i % 400}" for i in range(ROWS)] for c in "abc"}, Y, {}, "1,201 features.*1,000"),
        ({"y": Y}, Y, {}, "'y' is an outcome"),
        ({"y": Y}, Y.astype("category"), {}, "'y' is an outcome"),
        ({"PassengerId": np.arange(ROWS)}, Y, {}, "'PassengerId' is an ID"),
        ({"day": pd.to_datetime(Y, unit="D")}, Y, {}, "'day' holds times"),
        ({"a": [1, 2]}, pd.Series([0, 1], [1, 2]), {}, "another index"),
        ({"a": [1, 2]}, [[0], [1, 1]], {}, "row 1, column 'y', lists a label twice"),
        ({"a": [1, 2]}, [[0, 1], [1, 0]], {}, "every label in every row"),
        ({"a": [1, 2]}, np.eye(2), {}, "pass them as rewards"),
        (
            {"a": [1, 2]},
            None,
            {"rewards": pd.DataFrame({"a": [1, 2], "b": 0})},
            "'a' is an outcome",
        ),
        ({"a": [1, 2]}, [0, 1, 1], {}, r"y must have shape \[2\]"),
        ({"a": [1, 2]}, pd.Series([0, 1], [1, 0]), {}, "another order"),
        ({"a": [1, 2]}, [1, 1], {}, "only one class"),
        ({"a": [1, 2]}, ["yes", None], {}, "row 1, column 'y', is blank"),
        ({"a": [1, 2, 3]}, ["yes", "no", "Yes"], {}, "several ways"),
        ({"a": [1, np.nan]}, [0, 1], {}, "row 1, column 'a', lacks.*missing='mean'"),
        ({"a": [1, np.inf]}, [0, 1], {}, "row 1, column 'a', is infinite"),
        ({"a": ["u", "v"]}, [0, 1], {"one_hot": False}, "'a' holds text"),
        ({"a": [1, 2]}, [0, 1], {"standardise": False}, "did you mean 'standardize'"),
    ],
)
def test_a_table_that_cannot_serve_is_refused_by_name(X, y, options, message):
    with pytest.raises(ol.SettingError, match=message):
        ol.ClassificationBandit(pd.DataFrame(X), y, **options)


def test_a_copy_of_the_label_is_noticed():
    with pytest.warns(UserWarning, match="'target' is a copy of 'y'"):
        ol.ClassificationBandit(pd.DataFrame({"target": Y}), Y.to_numpy())


def test_a_sparse_matrix_and_a_shuffled_series_are_matched_by_position():
    table = ol.ClassificationBandit(scipy.sparse.eye(2), pd.Series(["b", "a"], [1, 0]), **RAW)
    assert (table.rows.tolist(), table.labels.tolist()) == ([[1, 0], [0, 1]], [1, 0])


@pytest.mark.parametrize(
    ("options", "paid"),
    [
        ({"y": pd.Series([[4], [4, 5], [5, 6]])}, [[1, 0, 0], [1, 1, 0], [0, 1, 1]]),
        ({"rewards": [[2, 0.5], [0, -1], [3, 3]]}, [[2, 0.5], [0, -1], [3, 3]]),
    ],
)
def test_several_arms_may_pay_in_a_row(options, paid):
    table = ol.ClassificationBandit([[0], [1], [2]], **options, **RAW)
    drawn = drawn_rounds(table, 0, 0, 3)
    np.testing.assert_array_equal(
        drawn.rewards, np.array(paid)[drawn.features[:, 0, 0].astype(int)]
    )
    assert (ol.Need.UNIT_REWARDS in table.unmet_needs()) == ("rewards" in options)
