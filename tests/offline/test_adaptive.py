"""Values from logs whose policy learnt as it went."""

import numpy as np
import pandas as pd
import pytest

import onlinrel_jax as ol
from onlinrel_jax.offline.adapting import is_adaptive
from tests.helpers import assert_within_errors
from tests.offline.logs import World
from tests.trials.arms import leaning

pytestmark = pytest.mark.filterwarnings("ignore:a few weights carry|about .* of its choices")


def logs_of(runs, order=slice(None)):
    arrays = (runs[name].values[:, order] for name in ("arm", "paid", "probabilities"))
    return [
        ol.LoggedBandit(a, r, probabilities=p, arms=p.shape[1])
        for a, r, p in zip(*arrays, strict=True)
    ]


@pytest.mark.slow
def test_a_policy_is_not_credited_with_the_luck_that_chose_the_logs_favourite():
    """All arms pay 1, and the log turns to the luckiest. A large ridge learns to follow it."""
    logs = logs_of(leaning([1.0] * 5, 100, 200, batch=100, floor=0.02))
    ours, as_if_independent = (
        pd.concat(
            ol.estimate_value(ol.Greedy(100), x, samples=1, adaptive=said).loc[["dr"]] for x in logs
        )
        for said in (None, False)
    )
    assert_within_errors(ours["mean"], 1, errors=3)
    assert ((ours["low"] < 1) & (ours["high"] > 1)).mean() > 0.95 - 3 * (0.95 * 0.05 / 100) ** 0.5
    assert as_if_independent["mean"].mean() > 1 + 4 * as_if_independent["mean"].sem()


@pytest.mark.slow
def test_a_fixed_policy_is_judged_on_all_rows_without_bias():
    logs = logs_of(leaning([0.3, 0.5, 0.4], 200, 200, batch=20, floor=0.04))
    tables = pd.concat(
        ol.estimate_value([0.8, 0.1, 0.1], x, level=0.9, adaptive=True) for x in logs
    )
    for name, own in tables.groupby("estimator"):
        covered = (own["low"] < 0.33) & (own["high"] > 0.33)
        assert covered.mean() > 0.9 - 3 * (0.9 * 0.1 / len(logs)) ** 0.5, name
    assert_within_errors(tables.loc["dr", "mean"], 0.33, errors=3)
    weights = np.take([0.8, 0.1, 0.1], logs[0].played) / logs[0].propensities
    assert tables["mean"].iloc[0] == pytest.approx((weights * logs[0].rewards).mean())


def test_a_log_is_taken_for_adaptive_if_its_choices_drift_in_an_order_that_may_be_times():
    runs = leaning([0.3, 0.5, 0.4], 1, 600, batch=200)
    assert is_adaptive(*logs_of(runs), None)
    assert not any(is_adaptive(World(skew=3).log(500, seed)[0], None) for seed in range(20))
    for name in ("arm", "paid"):
        (log,) = logs_of(runs, runs[name].values[0].argsort(kind="stable"))
        assert not is_adaptive(log, None)
        with pytest.raises(ol.SettingError, match="in order of time"):
            ol.estimate_value([1, 0, 0], log, adaptive=True)


def test_rounds_in_which_an_arm_had_no_chance_widen_the_interval():
    """Too few to show in the weights, they could have paid anything."""
    generator = np.random.default_rng(0)
    chances = np.where(generator.random((1000, 1)) < 0.05, [0.5, 0.5, 0], [0.45, 0.45, 0.1])
    arm = (generator.random((1000, 1)) > chances.cumsum(1)).sum(1)
    log = ol.LoggedBandit(arm, generator.random(1000) < 0.5, probabilities=chances)
    with pytest.warns(UserWarning, match=f"about {100 * (chances[:, 2] == 0).mean():.2g}% of its"):
        ol.estimate_value([0, 0, 1], log)


@pytest.mark.parametrize("shows_it", [True, False])
def test_a_log_that_is_sorted_by_a_context_is_not_taken_for_adaptive(shows_it):
    generator, x = np.random.default_rng(0), np.linspace(0, 1, 6000)
    arm = generator.random(len(x)) < 0.3 + 0.4 * x
    reward = generator.random(len(x)) < 0.1 + 0.6 * x + 0.2 * arm
    propensity = np.where(arm, 0.3 + 0.4 * x, 0.7 - 0.4 * x)
    log = ol.LoggedBandit(1 * arm, reward, propensity, x[:, None] if shows_it else None)
    with pytest.warns(UserWarning, match="taken to be independent"):
        assert not is_adaptive(log, None)
