"""The warning about Condition 1. Everywhere else in the tests, a warning is an error."""

import json

import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import simulate

FIXED = ol.LinearBandit(fixed_arms=True)
SUBSPACE = np.random.default_rng(0).normal(size=(3, 6)) / 4


def found(environment, horizon, **settings):
    return json.loads(simulate(ol.OnLinRel(), environment, horizon, **settings).attrs["warnings"])


@pytest.mark.parametrize("summary", [False, True])
@pytest.mark.slow
def test_it_fires_on_fixed_arms_for_onlinrel_alone(summary):
    policies = {"a": ol.LinUCB(), "b": ol.OnLinRel(), "c": ol.LinUCB(2)}
    pattern = "^policy 'b', in 20 of 20 runs: .*Condition 1.*fixed arms.*use LinUCB"
    with pytest.warns(ol.PolicyWarning, match=pattern) as caught:
        simulate(policies, FIXED, 5000, instances=20, summary=summary)
    assert [warning.filename.endswith("helpers.py") for warning in caught] == [True]


@pytest.mark.slow
def test_it_fires_on_many_fresh_arms_in_two_dimensions():
    with pytest.warns(ol.PolicyWarning, match="many arms in few dimensions"):
        found(ol.LinearBandit(2, 100), 5000, instances=64)


@pytest.mark.parametrize(
    ("environment", "horizon", "instances"),
    [
        (ol.LinearBandit(), 5000, 128),
        (ol.LinearBandit(), 800, 128),
        (FIXED, 500, 128),
        (ol.LinearBandit(100), 400, 4),
        (ol.LinearBandit(100), 4000, 4),
        (ol.LinearBandit(features=lambda key: ol.random.normal(key, (10, 3)) @ SUBSPACE), 5000, 32),
    ],
)
@pytest.mark.slow
def test_it_is_silent_where_residuals_fall_or_it_is_too_early(environment, horizon, instances):
    assert found(environment, horizon, instances=instances) == []


def test_a_study_names_the_cell_also_from_the_store(tmp_path, monkeypatch):
    monkeypatch.setattr("onlinrel_jax.study.study.report", lambda *arguments: None)
    sweep = {"environment.fixed_arms": [False, True], "environment.noise_sd": [0.1, 0.2]}
    study = ol.Study(
        {"horizon": 1000, "instances": 20, "policies": {"OnLinRel": {}}, "sweep": sweep}
    )
    for _ in range(2):
        with pytest.warns(ol.PolicyWarning, match="at fixed_arms=True, noise_sd=0.1, .* 1 more"):
            study.run(tmp_path, progress=False)
    stored = ol.load(tmp_path / "result.nc")["warnings"]
    assert (stored == "[]").values.tolist() == [[True, True], [False, False]]


def test_an_agent_warns_at_its_horizon():
    agent, features = ol.Agent(ol.OnLinRel(), 2, 2, 800), np.eye(2)
    for _ in range(799):
        agent.observe(features, 0, 1)
    with pytest.warns(ol.PolicyWarning, match="Condition 1"):
        agent.observe(features, 0, 1)
