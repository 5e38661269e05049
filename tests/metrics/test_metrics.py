import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import onlinrel_jax as ol
from tests.helpers import Always, Gap, simulate

ARMS = ol.LinearBandit(2, 4, fixed_arms=True)
POLICIES = [ol.LinUCB(), ol.LinTS()]


class LargestGap(ol.Metric):
    scale: float = 1.0

    def init(self, problem):
        return 0.0

    def update(self, largest, step):
        return jnp.maximum(largest, self.scale * (step.means.max() - step.means[step.choice.arm]))


METRICS = {"gap": LargestGap()} | {x: x for x in ("simple_regret", "best_arm_error", "switches")}


@pytest.fixture(scope="module")
def result():
    return simulate(POLICIES, ARMS, 30, instances=4, seeds=2, record=30, metrics=METRICS)


@pytest.mark.slow
def test_metrics_equal_what_numpy_finds_from_the_inspected_run(result):
    run = ol.inspect_run(ol.LinTS(), ARMS, 30, instance=3, seed=1)
    own = result.sel(policy="LinTS", instance=3, seed=1)
    played, means = run["played"].values, run["means"].values[0]
    gaps, named = means.max() - means, run["estimate"].values.argmax(1)[1:]
    np.testing.assert_allclose(own["gap"], np.maximum.accumulate(gaps[played]), 1e-6)
    np.testing.assert_array_equal(own["switches"][1:], np.cumsum(np.diff(played) != 0))
    np.testing.assert_allclose(own["simple_regret"][:-1], gaps[named], 1e-6)
    np.testing.assert_array_equal(own["best_arm_error"][:-1], gaps[named] > 0)


@pytest.mark.parametrize("metric", ["gap", "switches"])
def test_a_summary_gives_the_same_statistics(result, metric):
    summary = simulate(
        POLICIES, ARMS, 30, instances=4, seeds=2, record=30, metrics=METRICS, summary=True
    )
    for table in (
        ol.summarize,
        ol.compare,
        lambda x, metric: ol.band(x, metric=metric).to_dataframe(),
    ):
        pd.testing.assert_frame_equal(table(summary, metric=metric), table(result, metric=metric))


@pytest.mark.slow
def test_a_report_has_files_for_each_metric(result, tmp_path):
    names = {path.name for path in ol.report(tmp_path, result[["regret", "gap"]])}
    assert {"regret.png", "gap.curve.png", "gap.summary.csv", "gap.differences.csv"} <= names


@pytest.mark.slow
def test_a_study_plays_again_only_when_a_metric_changes(result, tmp_path, monkeypatch):
    monkeypatch.setattr("onlinrel_jax.study.study.report", lambda *arguments: None)

    def study(scale):
        metrics = {"gap": {"kind": LargestGap, "scale": scale}, "switches": {}}
        settings = {"horizon": 30, "instances": 4, "seeds": 2, "metrics": metrics}
        environment = {"dim": 2, "arms": 4, "fixed_arms": True}
        settings |= {"environment": environment, "policies": {"LinUCB": {}}}
        return ol.Study(settings).run(tmp_path, progress=False)

    np.testing.assert_allclose(study(1)["gap"], result["gap"][:1], 1e-6)
    assert study(1).attrs["new_runs"] == 0
    np.testing.assert_allclose(study(2)["gap"], 2 * result["gap"][:1], 1e-6)


class Grows(LargestGap):
    def update(self, state, step):
        return step.means


class Spoils(LargestGap):
    def update(self, state, step):
        return jnp.sqrt(3.5 - step.round)


class ReadsNaN(LargestGap):
    def read(self, state):
        return jnp.log(-1 - state)


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"mine": Grows()}, "the metric 'mine': Grows.update must return a state with the shapes"),
        ({"mine": Spoils()}, "round 4: the metric 'mine' put NaN"),
        ({"mine": ReadsNaN()}, "the metric 'mine' reads NaN"),
        ({"regret": Spoils()}, "already use the name 'regret'"),
        (["swiches"], "did you mean 'switches'"),
        ([Spoils], "with the brackets"),
        (["stopping_time"], "needs a policy that stops"),
    ],
)
def test_a_bad_metric_is_named(metrics, message):
    with pytest.raises(ol.OnLinRelError, match=message):
        simulate(Always(), Gap(), 10, metrics=metrics)
