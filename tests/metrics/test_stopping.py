import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Always, Gap, simulate


class Patient(Always):
    """Stops in a round that it draws, from 1 to `most`, and names arm 1."""

    most: float = 20.0

    def init(self, problem, key):
        return self.most * ol.random.uniform(key)

    def should_stop(self, last, offer):
        return offer.round >= last

    def recommend(self, state, offer):
        return 1


POLICIES = {"soon": Patient(most=10), "late": Patient(most=40)}
OPTIONS = {"seeds": 16, "record": 6, "metrics": ["stopping_time", "simple_regret"]}


@pytest.mark.slow
def test_metrics_stay_as_they_were_when_the_run_stopped():
    result = simulate(POLICIES, Gap(), 30, **OPTIONS)
    played = np.minimum(result["stopping_time"], result["round"])
    np.testing.assert_allclose(result["regret"], 0.1 * played, 1e-6)
    assert not result["simple_regret"].any()


@pytest.mark.parametrize("summary", [False, True])
@pytest.mark.slow
def test_a_censored_run_is_counted_and_never_averaged(summary, tmp_path):
    truth = simulate(POLICIES, Gap(), 60, **OPTIONS)["stopping_time"].sel(round=60, instance=0)
    result = simulate(POLICIES, Gap(), 30, summary=summary, **OPTIONS)
    table = ol.summarize(result, metric="stopping_time")
    assert table["censored"].tolist() == [0, (truth[1] > 30).sum()] != [0, 0]
    assert table.loc["soon", "mean"] == truth[0].mean()
    assert table.loc["late", ["mean", "se", "low", "high"]].isna().all()
    np.testing.assert_array_equal(table["median"], truth.median("seed"))
    paired = ol.compare(result, metric="stopping_time")
    assert paired[["difference", "p_value", "p_adjusted"]].isna().all(axis=None)
    assert ol.band(result, metric="stopping_time")["mean"].sel(policy="late").isnull().all()
    written = {path.name for path in ol.report(tmp_path, result)}
    assert {"stopping_time.summary.csv", "stopping_time.distribution.png"} <= written


def test_a_tile_ends_when_all_its_runs_have():
    """Otherwise these two thousand million rounds would outlast any test."""
    result = simulate(POLICIES, Gap(), 2 * 10**9, dtype="float64", **OPTIONS)
    assert (result["stopping_time"] <= 40).all()


@pytest.mark.slow
def test_until_certain_is_right_as_often_as_its_bounds_promise():
    explorer = ol.Composed(ol.OFUL(delta=0.1, noise_scale=0.3), ol.Epsilon(1))
    arms = ol.LinearBandit(2, 4, fixed_arms=True, noise_sd=0.3)
    options = {"instances": 128, "record": 1, "metrics": ["stopped", "simple_regret"]}
    result = simulate(ol.UntilCertain(explorer, tolerance=0.2), arms, 10**5, **options)
    assert result["stopped"].all()
    assert (result["simple_regret"] > 0.2).mean() <= 0.1
