import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest

import onlinrel_jax as ol
from onlinrel_jax.offline.folds import folds_of
from tests.helpers import assert_within_errors
from tests.offline.logs import ARMS, World


@pytest.mark.parametrize("count", [3, 4, 5, 10])
def test_no_two_folds_teach_each_others_policies(count):
    folds = list(folds_of(103, count, seed=0))
    assert sorted(np.concatenate([fold.judged for fold in folds])) == [*range(103)]
    for fold in folds:
        assert len(set(np.concatenate(fold))) == sum(map(len, fold))
    for a, b in itertools.combinations(folds, 2):
        assert not (set(a.judged) & set(b.for_policy) and set(b.judged) & set(a.for_policy))


@pytest.mark.slow
def test_an_agent_is_judged_as_its_probabilities_are():
    world, agent = World(), ol.Agent(ol.PerArm(ol.EpsilonGreedy(0.2)), 2, ARMS, 1000)
    past, (log, _) = world.log(1000, seed=1)[0], world.log(1000, seed=0)
    agent.observe_many(past.rows, past.rewards, past.played)
    chances = [agent.probabilities([row] * ARMS, samples=1) for row in log.rows]
    pd.testing.assert_frame_equal(ol.estimate_value(agent, log), ol.estimate_value(chances, log))
    assert agent.round == 1001
    with pytest.raises(ol.SettingError, match="the agent has dim=2 and arms=4"):
        ol.estimate_value(agent, ol.LoggedBandit([0, 1] * 5, [0, 1] * 5, uniform=True))


@pytest.mark.slow
def test_an_agent_is_not_judged_on_features_that_were_rescaled_unasked():
    """Arm 1 pays where x is above 2, and the mean of x is 5."""
    x, arm = np.tile([1.0, 1, 3, 3, 11, 11], 100)[:, None], np.arange(600) % 2
    reward, agent = arm == (x[:, 0] > 2), ol.Agent(ol.PerArm(ol.Greedy()), 2, 2, 1000)
    agent.observe_many(np.c_[x, np.ones(600)][x[:, 0] < 5], reward[x[:, 0] < 5], arm[x[:, 0] < 5])

    def value(**steps):
        log = ol.LoggedBandit(arm, reward, None, x, uniform=True, **steps)
        return ol.estimate_value(agent, log, samples=1).loc["ips", "mean"]

    with pytest.raises(ol.SettingError, match="standardize=False, normalize=False"):
        value()
    assert value(standardize=False, normalize=False) == 1
    assert value(standardize=True, normalize=True) == pytest.approx(1 / 3)


def test_sampled_probabilities_are_independent_between_rows_and_seeds():
    agent, offer = ol.Agent(ol.LinTS(), 1, 3, 10), [[1], [-1], [0]]  # Two would have a formula.
    agent.observe(offer, 0, 1.0)
    first, second = (
        agent.probabilities_many([offer] * 2000, samples=1, seed=x)[:, 0] for x in (0, 1)
    )
    chance = 0.76025  # That N(1/2, 1/2) is above 0.
    assert_within_errors(first, chance)
    assert_within_errors(first * second, chance**2)


@pytest.mark.slow
def test_a_subclass_is_not_judged_by_its_parents_probabilities():
    class Contrary(ol.Uniform):
        def select(self, state, offer, key):
            return dataclasses.replace(super().select(state, offer, key), arm=offer.round * 0 + 1)

    log = ol.LoggedBandit([0, 1] * 500, [0, 1] * 500, uniform=True)
    table = ol.estimate_value([Contrary(), ol.Uniform()], log, samples=1)
    assert table.xs("ips", level="estimator")["mean"].tolist() == [1, 0.5]


@pytest.mark.slow
def test_a_policy_that_learns_reaches_nearly_the_best_value():
    world = World(skew=1)
    log, _ = world.log(20_000, seed=0)
    table = ol.estimate_value([ol.Greedy(), ol.LinTS(0.5)], log, samples=4)
    best = world.value(lambda x: np.eye(ARMS)[world.means(x).argmax(1)])
    assert (abs(table["mean"] - best) < 4 * table["se"]).all()
    assert (table["low"] > 0.6).all()


@pytest.mark.slow
def test_a_policy_is_not_credited_with_the_noise_that_it_has_learnt():
    """All arms are equal, so every policy's value is 0."""
    tables, logs = [], 200
    for seed in range(logs):
        rewards = np.random.default_rng(seed).normal(size=500)
        log = ol.LoggedBandit(np.arange(500) % 2, rewards, uniform=True)
        tables.append(ol.estimate_value(ol.Greedy(), log, samples=1, seed=seed))
    for estimator, own in pd.concat(tables).groupby("estimator"):
        assert_within_errors(own["mean"], 0)
        covered = (own["low"] < 0) & (own["high"] > 0)
        assert covered.mean() > 0.95 - 3 * (0.95 * 0.05 / logs) ** 0.5, estimator


@pytest.mark.slow
def test_a_log_of_thompson_sampling_gives_the_value_of_another_policy(tmp_path):
    environment = ol.LinearBandit(2, 3, theta=[0.8, -0.6], noise_sd=1)
    frame = ol.export_log(ol.LinTS(scale=30), environment, 6000)
    assert frame["propensity"].max() > 20 * frame["propensity"].min()
    assert_within_errors(1 / frame["propensity"], 3)
    agent = ol.Agent(ol.Greedy(), 2, 3, 2)
    agent.observe([[0.8, -0.6]] * 2 + [[0, 0]], 0, 1.0)
    rounds = ol.inspect_run(ol.Uniform(), environment, 6000)
    table = ol.estimate_value(agent, frame, samples=1)
    assert (abs(table["mean"] - rounds["means"].max("arm").mean().item()) < 4 * table["se"]).all()


@pytest.mark.slow
def test_a_deterministic_policy_is_exported_with_the_arms_on_offer(tmp_path):
    generator = np.random.default_rng(0)
    offered = generator.random((300, 3)) < [1, 0.5, 0.5]
    features, rewards = generator.normal(size=(300, 3, 2)), generator.random((300, 3))
    frame = ol.export_log(ol.LinUCB(), ol.ArrayBandit(features, rewards, available=offered), 300)
    assert (frame["propensity"] == 1).all()
    frame.to_csv(tmp_path / "log.csv", index=False)
    columns = {name: name for name in ("arm", "reward", "propensity", "available")}
    log = ol.LoggedBandit.from_file(tmp_path / "log.csv", arm_features="arm{}_", **columns)
    np.testing.assert_array_equal(log.offered, offered)
    table = ol.estimate_value(np.eye(3)[log.played], log)
    assert table.loc["ips", "mean"] == pytest.approx(frame["reward"].mean())
