import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Gap, Stateless, simulate

X = np.random.default_rng(0).normal(size=(60, 2))
TABLE = ol.ClassificationBandit(X, (X[:, 0] > 0) + 2 * (X[:, 1] > 0))
NAMED = {
    "LinUCB": (ol.LinUCB(2, 3), ol.Composed(ol.Ridge(3), ol.Optimism(2))),
    "EpsilonGreedy": (ol.EpsilonGreedy(0.3), ol.Composed(ol.Ridge(), ol.Epsilon(0.3))),
    "SquareCB": (ol.SquareCB(), ol.Composed(ol.Ridge(), ol.InverseGap())),
    "LinTS": (ol.LinTS(scale=0.5), ol.Composed(ol.Ridge(), ol.Sampling(0.5))),
}


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.slow
def test_a_named_policy_plays_as_its_parts_do(name):
    policies = dict(zip("ab", NAMED[name], strict=True))
    result = simulate(policies, ol.LinearBandit(2, 3), 50, seeds=4, traces="arm", dtype="float64")
    np.testing.assert_array_equal(*result["arm"])


class RandUCB(ol.IndexRule):
    def scores(self, belief, offer, key):
        return belief.estimate + abs(ol.random.normal(key)) * belief.width


@pytest.mark.slow
def test_on_a_table_a_rule_sees_all_arms_and_tosses_one_coin():
    """With a coin for each arm, one that is worse in estimate and in width would sometimes win."""
    run = ol.inspect_run(ol.Composed(ol.Ridge(), RandUCB()), TABLE, 60)
    played = run.sel(arm=run["played"]).drop_vars("arm")
    beaten = (run["estimate"] > played["estimate"] + 1e-4) & (run["width"] > played["width"] + 1e-4)
    assert not beaten.any()
    assert run["regret"][-1] - run["regret"][29] < 0.75 * 30 / 2


class TakesTurns(Stateless):
    def init(self, problem, key):
        return 0

    def select(self, turns, offer, key):
        return ol.Choice(turns % 2, state=turns + 1)


def test_a_choice_can_change_the_state_before_any_feedback():
    arms = simulate(TakesTurns(), Gap(delay=9), 6, traces="arm")["arm"].values.ravel().tolist()
    agent = ol.Agent(TakesTurns(), 2, 2, 6)
    assert arms == [agent.choose(np.eye(2)).arm for _ in range(6)] == [0, 1] * 3


@pytest.mark.slow
def test_parts_are_built_and_swept_in_a_study(tmp_path):
    policy = {"kind": "Composed", "learner": {"kind": "Ridge"}, "rule": {"kind": "Optimism"}}
    environment = {"kind": "Tiring", "environment": {"kind": "LinearBandit", "arms": 3}}
    sweep = {"policies.Mine.rule.alpha": [0.1, 2], "environment.environment.noise_sd": [0, 1]}
    settings = {"horizon": 20, "policies": {"Mine": policy}, "environment": environment}
    result = ol.Study(settings | {"sweep": sweep}).run(tmp_path, progress=False)
    direct = simulate(ol.LinUCB(2), ol.Tiring(ol.LinearBandit(arms=3, noise_sd=1)), 20)
    swept = result["regret"].sel({"policy": "Mine(rule.alpha=2)", "environment.noise_sd": 1})
    np.testing.assert_allclose(swept, direct["regret"][0], 1e-5)
