import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.neighbors import KNeighborsClassifier

import onlinrel_jax as ol
from onlinrel_jax.offline.evaluation import Evaluation
from tests.helpers import assert_within_errors
from tests.offline.logs import ARMS, RAW, World

few_weights = pytest.mark.filterwarnings("ignore:.*(a few weights|hardly ever)")


def library_inputs():
    log, x = World(skew=1).log(2000, seed=0)
    return log, World().target(x), World(curved=True).means(x)


def test_point_estimates_are_those_of_open_bandit_pipeline():
    """Its version 0.4.1 gave these for `library_inputs`. It needs PyTorch, so is not run."""
    log, target, predictions = library_inputs()
    expected = {
        "ips": 0.6366854167202906,
        "snips": 0.6413815397876061,
        "dm": 0.5130535176874188,
        "dr": 0.6448535970789628,
    }
    assert ol.estimate_value(target, log, model=predictions)["mean"].to_dict() == pytest.approx(
        expected, abs=1e-12
    )


def test_clipping_caps_the_weights_and_does_not_narrow_the_interval():
    log, target, predictions = library_inputs()
    plain, clipped = (ol.estimate_value(target, log, model=predictions, clip=x) for x in (None, 2))
    weights = np.minimum(target[np.arange(2000), log.played] / log.propensities, 2)
    assert clipped.loc["ips", "mean"] == pytest.approx((weights * log.rewards).mean())
    size = weights.sum() ** 2 / (weights**2).sum()
    assert clipped["effective_sample_size"].tolist() == pytest.approx([size] * 4)
    assert (clipped["se"] < plain["se"]).all()
    assert ((clipped["low"] <= plain["low"]) & (plain["high"] <= clipped["high"])).all()


@few_weights
@pytest.mark.slow
@pytest.mark.parametrize(
    "world",
    [
        pytest.param(World(), id="even"),
        pytest.param(World(skew=2), id="skewed"),
        pytest.param(World(skew=2, curved=True), id="wrong model"),
        pytest.param(World(1, rate=0.003), id="rare clicks"),
        pytest.param(World(1, noise=1), id="Gaussian"),
    ],
)
def test_bias_and_coverage(world):
    logs, values, gains = 300, [], []
    for seed in range(logs):
        log, x = world.log(1000, seed)
        targets = {"new": world.target(x), "even": np.full(ARMS, 1 / ARMS)}
        found = Evaluation.of(targets, log, model="ridge")
        values.append(found.values(0.95).loc["new"])
        gains.append(found.differences(0.95, None, "holm").set_index("estimator"))
    value, least = world.value(), 0.95 - 3 * (0.95 * 0.05 / logs) ** 0.5
    gain = value - world.value(lambda x: 1 / ARMS)
    for tables, column, truth in [(values, "mean", value), (gains, "difference", gain)]:
        for estimator, own in pd.concat(tables).groupby("estimator"):
            assert ((own["low"] < truth) & (truth < own["high"])).mean() > least, estimator
            if estimator != "dm":
                assert_within_errors(own[column], truth)
                # Not by being wide. With 4 clicks in a log, an interval must be.
                most = 2.2 if world.rate < 0.01 else 1.4
                assert (own["high"] - own["low"]).mean() < most * 3.92 * own[column].std()
    direct = pd.concat(values).loc["dm", "mean"]
    assert (abs(direct.mean() - value) > 2 * direct.std()) == world.curved


@pytest.mark.parametrize("clicks", [0, 1, 500])
def test_intervals_stay_within_what_a_reward_can_be(clicks):
    log = ol.LoggedBandit(np.arange(500) % 2, np.arange(500) < clicks, uniform=True)
    table = ol.estimate_value([1, 0], log)
    assert (
        (table["low"] >= 0) & (table["low"] < table["high"] - 0.01) & (table["high"] <= 1)
    ).all()


def test_with_no_click_the_interval_is_wilsons_but_for_its_second_order():
    table = ol.estimate_value("logged", ol.LoggedBandit([0, 1] * 500, [0] * 1000, uniform=True))
    assert table["high"].tolist() == pytest.approx([1.96**2 / (1000 + 1.96**2)] * 4, 0.01)


def test_one_tiny_propensity_stops_a_replay_and_not_the_estimators():
    arm = np.arange(2000) % 2
    log = ol.LoggedBandit(arm, arm, np.where(np.arange(2000), 0.5, 0.0005))
    with pytest.raises(ol.SettingError, match=r"only about 1 of the 2,000 rows.*estimate_value"):
        ol.simulate(ol.Uniform(), log, 100)
    with pytest.warns(UserWarning, match="a few weights carry the estimate") as caught:
        table = ol.estimate_value(ol.Uniform(), log)
    assert caught[0].filename == __file__
    assert table["mean"][["ips", "dm", "dr"]].tolist() == pytest.approx([0.5] * 3)
    assert ((table["low"] < 0.5) & (table["high"] > 0.5)).all()


@pytest.mark.parametrize("hidden", [0.0, 1.0])
@pytest.mark.parametrize("kind", ["an arm", "a context", "deterministic"])
def test_where_the_log_never_plays_any_reward_is_allowed_for(kind, hidden):
    generator = np.random.default_rng(0)
    x, coin = generator.integers(2, size=(2, 4000))
    arm, propensity, unseen = {
        "an arm": (coin, np.full(4000, 0.5), 1 / 3),
        "a context": (x + coin, np.full(4000, 0.5), 1 / 3),
        "deterministic": (x, np.ones(4000), 2 / 3),
    }[kind]
    log = ol.LoggedBandit(arm, generator.random(4000) < 0.4, propensity, x[:, None], arms=3)
    with pytest.warns(UserWarning, match=f"about {100 * unseen:.0f}% of its choices lie where"):
        table = ol.estimate_value(np.full(3, 1 / 3), log)
    truth = 0.4 * (1 - unseen) + hidden * unseen
    assert ((table["low"] < truth) & (truth < table["high"])).all()
    assert (table["high"] - table["low"] < unseen + 0.15).all()
    with pytest.raises(ol.SettingError, match="cannot be replayed"):
        ol.simulate(ol.Uniform(), log, 10)


@few_weights
def test_a_target_that_never_agrees_with_the_log_is_unknown():
    table = ol.estimate_value([0, 1], ol.LoggedBandit([0] * 9, [1, 0, 0] * 3, [1] * 9, arms=2))
    assert table[["low", "high"]].values.tolist() == [[0, 1]] * 4


@pytest.mark.parametrize(
    "model",
    [RandomForestRegressor(10, min_samples_leaf=20, random_state=0), KNeighborsClassifier(20)],
)
def test_a_model_from_scikit_learn_fits_what_the_default_cannot(model):
    world = World(curved=True)
    log, x = world.log(6000, seed=0)
    own, default = (ol.estimate_value(world.target(x), log, model=y) for y in (model, None))
    value, se = world.value(), own.loc["dr", "se"]
    assert abs(own.loc["dm", "mean"] - value) < 4 * se
    assert se < 0.95 * default.loc["dr", "se"]


def test_no_row_is_predicted_by_a_model_that_has_seen_it():
    generator = np.random.default_rng(0)
    log = ol.LoggedBandit(
        [0] * 2000, generator.random(2000) < 0.5, [1] * 2000, generator.random((2000, 1)), **RAW
    )
    judged = Evaluation.of([1], log, model=KNeighborsClassifier(1)).judged["policy"]
    assert_within_errors(judged.predicted == log.rewards, 0.5)


def test_paired_differences_cancel_what_two_policies_share():
    log, target, _ = library_inputs()
    policies = {"a": target, "b": 0.95 * target + 0.05 / ARMS, "twin": target, "old": "logged"}
    values, table = ol.estimate_value(policies, log), ol.compare_values(policies, log, baseline="a")
    rows = table.set_index(["policy", "estimator"])
    np.testing.assert_allclose(
        rows.loc["b", "difference"], values.loc["b", "mean"] - values.loc["a", "mean"]
    )
    assert (rows.loc["b", "se"] < values.loc["b", "se"] / 10).all()
    assert rows.loc["twin", ["difference", "p_value"]].values.tolist() == [[0, 1]] * 4
    assert (rows.loc["old", "p_adjusted"] < 1e-6).all()
    assert values.loc["old", "mean"].tolist() == pytest.approx([log.rewards.mean()] * 4)
    for drawn, column in [(values, "mean"), (table, "difference")]:
        points = [x for line in ol.plot_values(drawn).axes[0].lines[:4] for x in line.get_xdata()]
        assert sorted(points) == sorted(drawn[column])


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ([0.5, 0.6], {}, "add up to 1"),
        ([np.nan, 1], {}, "add up to 1"),
        ([0, 1, 0], {}, r"rows=400, arms=2"),
        ([0, 1], {}, "row 0 play an arm not on offer"),
        (ol.LinUCB, {}, "is a class"),
        (ol.LinUCB(), {"folds": 2}, "3 folds or more"),
        (ol.PhasedElimination(), {}, "PhasedElimination needs"),
        ([1, 0], {"model": "forest"}, "model cannot be 'forest'"),
        ([1, 0], {"model": KNeighborsClassifier()}, "pass a regressor"),
        ([1, 0], {"reward_range": (0, 1)}, "must hold all rewards"),
        ([1, 0], {"clip": 0.5}, "clip must be"),
    ],
)
def test_what_cannot_be_judged_is_refused(policy, options, message):
    offered = [[0], *[[0, 1]] * 399]
    log = ol.LoggedBandit([0, 1] * 200, range(400), uniform=True, available=offered)
    with pytest.raises(ol.SettingError, match=message):
        ol.estimate_value(policy, log, **options)
