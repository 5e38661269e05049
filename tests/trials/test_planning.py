import numpy as np
import pytest
from scipy import stats

import onlinrel_jax as ol
from tests.helpers import simulate
from tests.trials.arms import coins

SIZES, TRIALS = [64, 100, 200], 2000
NORMAL = ol.LinearBandit(features=np.eye(2), theta=[0, 0.5], noise_sd=1)

pytestmark = pytest.mark.xdist_group("planning")


def plan_of(*arguments, **options):
    return ol.plan_trial(*arguments, progress=False, **options)


@pytest.fixture(scope="module")
def plan():
    designs = {"Even": ol.Uniform(), "$Thompson": ol.Floor(ol.LinTS(), 0.01)}
    return plan_of(designs, NORMAL, SIZES, trials=TRIALS)


def assert_near(table, name, expected):
    assert (abs(table[name] - expected) <= 4 * table[f"{name}_se"]).all(), name


@pytest.mark.slow
def test_an_even_split_has_the_figures_of_the_textbook(plan):
    table, n = plan.table.loc["Even"].loc["mean"], np.array(SIZES)
    critical, shifts = stats.t(n - 2).ppf(0.975), 0.5 * ((n - 1) / 4) ** 0.5
    assert_near(table, "calibrated_power", stats.nct(n - 2, shifts).sf(critical))
    assert_near(table, "threshold", critical * (n / (n - 2)) ** 0.5)
    assert_near(table, "false_positives", 2 * stats.t(n - 2).sf(1.96 * ((n - 2) / n) ** 0.5))
    assert_near(table, "bias", 0)
    assert_near(table, "reward", 0.25)
    np.testing.assert_allclose(table["width"], 2 * 1.96 * 2 / n**0.5, rtol=0.03)
    assert_near(
        plan.smallest.loc["Even"].loc[["mean"]].rename(columns={"se": "size_se"}), "size", 129
    )


@pytest.mark.slow
def test_adapting_earns_more_costs_power_and_needs_the_weights(plan):
    even, thompson = (plan.table.loc[x] for x in ("Even", "$Thompson"))
    assert (thompson["reward"] > even["reward"] + 0.05).all()
    assert (thompson["calibrated_power"] < even["calibrated_power"] - 0.1).all()
    assert (thompson.loc["mean"]["false_positives"] > 0.1).all()
    assert_near(thompson.loc["weighted"], "false_positives", 0.05)
    assert plan.smallest.loc["$Thompson", "remark"].tolist() == ["more than 200"] * 2
    assert "more than 200" in repr(plan)


@pytest.mark.slow
def test_the_figures_are_those_of_simulate_and_estimate_arms(plan):
    runs = simulate(ol.Uniform(), NORMAL, 100, instances=TRIALS, history=True)
    found = ol.estimate_arms(runs, versus=0)
    row = plan.table.to_dict("index")["Even", "weighted", 100]
    assert row["power"] == ((found["low"] > 0) | (found["high"] < 0)).mean()
    assert row["coverage"] == ((found["low"] <= 0.5) & (found["high"] >= 0.5)).mean()


@pytest.mark.slow
def test_the_errors_are_the_spread_between_root_seeds():
    options = {"methods": "mean", "trials": 500}
    plans = [plan_of(ol.Uniform(), NORMAL, SIZES, root_seed=x, **options) for x in range(24)]
    rows = [
        {**x.table.iloc[1], "size": x.smallest["size"].item(), "size_se": x.smallest["se"].item()}
        for x in plans
    ]
    for name in ("threshold", "calibrated_power", "width", "size"):
        spread, error = (
            np.std([x[name] for x in rows], ddof=1),
            np.mean([x[f"{name}_se"] for x in rows]),
        )
        assert abs(np.log(spread / error)) < 3.5 / (2 * 23) ** 0.5, name


@pytest.mark.slow
def test_the_figure_has_a_line_for_each_design_and_method(plan):
    axes = plan.plot().axes
    assert len(axes) == 6
    drawn = np.concatenate([line.get_ydata() for line in axes[1].lines[:4]])
    np.testing.assert_array_equal(drawn, plan.table["calibrated_power"])


@pytest.mark.slow
def test_a_method_that_cannot_analyse_a_design_is_left_out():
    with pytest.warns(UserWarning, match="'Uniform' is left without 'batched'.*needs waves"):
        plan = plan_of(ol.Uniform(), NORMAL, [64], methods=["batched", "mean"], trials=500)
    assert plan.table.index.tolist() == [("Uniform", "mean", 64)]
    with pytest.raises(ol.SettingError, match="needs waves"):
        plan_of(ol.Uniform(), NORMAL, [64], methods="batched", trials=500)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sizes": []}, "each of sizes"),
        ({"methods": ["t-test"]}, "each of methods"),
        ({"trials": 50}, "trials must be a whole number from 100"),
        ({"power": 80}, "power"),
        ({"seeds": 3}, "name of a setting"),
        ({"arm": 0}, "different arms"),
        ({"null": coins(0.4, 0.5)}, "must have the same mean"),
        ({"environment": ol.Tiring()}, "reacts"),
        ({"environment": ol.LinearBandit()}, "means stay the same"),
    ],
)
def test_refusals(options, cause):
    given = {"environment": coins(0.4, 0.5), "sizes": [50], "trials": 128} | options
    with pytest.raises(ol.SettingError, match=cause):
        plan_of(ol.Uniform(), **given)


@pytest.mark.slow
def test_a_sequence_keeps_the_threshold_that_allows_every_look():
    table = plan_of(ol.Uniform(), NORMAL, [200], methods="anytime", trials=500).table
    assert table["calibrated_power"].item() == table["power"].item() < 0.5
