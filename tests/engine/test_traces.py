import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import Gap, Stateless, drawn_rounds, simulate
from tests.reference import learners, staged

ENVIRONMENT, HORIZON = ol.LinearBandit(2, 4, features="gaussian"), 60
POLICIES = [ol.OnLinRel(width_scale=0.3), ol.SupLinRel(width_scale=0.1), ol.Uniform()]
TRACES = ["arm", "estimate", "width", "covered", "misses", "residual", "stage"]

pytestmark = pytest.mark.xdist_group("traces")


def play(**settings):
    return simulate(POLICIES, ENVIRONMENT, HORIZON, seeds=3, dtype="float64", **settings)


@pytest.fixture(scope="module")
def result():
    return play(traces=TRACES)


@pytest.mark.slow
def test_onlinrel_traces_are_those_before_the_update(result):
    run, drawn = result.isel(policy=0, instance=0, seed=1), drawn_rounds(ENVIRONMENT, 0, 1, HORIZON)
    reference, misses = learners.OnLinRel(2, 0.3 * learners.beta(HORIZON, 4, 0.1)), 0
    for t, arm in enumerate(run["arm"].values):
        (estimate, width), z = reference.bounds(drawn.features[t]), drawn.features[t, arm]
        covered = (abs(estimate - drawn.means[t]) <= width).all()
        misses += not covered
        left = z - learners.section2_coefficients(reference.history, z) @ reference.history
        expected = [estimate[arm], width[arm], covered, misses, np.linalg.norm(left), np.nan]
        np.testing.assert_allclose([run[x][t] for x in TRACES[1:]], expected, atol=1e-10)
        reference.update(z, drawn.rewards[t, arm])
    assert 0 < misses < HORIZON - 1


@pytest.mark.slow
def test_the_stage_is_the_one_that_decided(result):
    run, drawn = result.isel(policy=1, instance=0, seed=1), drawn_rounds(ENVIRONMENT, 0, 1, HORIZON)
    reference = staged.SupLinRel(2, 4, HORIZON, 0.1, 0.1, "widest")
    for t, arm in enumerate(run["arm"].values):
        decision = reference.decide(drawn.features[t])
        assert run["stage"][t] == decision.stage
        reference.update(decision, drawn.features[t, arm], drawn.rewards[t, arm])
    assert run["stage"].max() >= 3


@pytest.mark.slow
def test_a_policy_without_a_trace_holds_nan(result):
    assert result[TRACES[1:]].sel(policy="Uniform").to_dataarray().isnull().all()


@pytest.mark.slow
def test_misses_count_the_rounds_that_are_not_recorded(result):
    xr.testing.assert_equal(play(traces=TRACES, record=3), result.sel(round=[20, 40, 60]))


@pytest.mark.slow
def test_traces_change_nothing_and_are_analysed_and_saved(result, tmp_path):
    xr.testing.assert_allclose(play(), result.drop_vars(TRACES))
    mean = ol.band(result, metric="width")["mean"]
    xr.testing.assert_allclose(mean, result["width"].mean(["instance", "seed"]))
    ol.save(result, tmp_path / "run.nc")
    xr.testing.assert_equal(ol.load(tmp_path / "run.nc"), result)


def test_an_unavailable_arm_need_not_be_covered():
    means = np.array([[0.0, 9.0]] * 2)
    environment = ol.ArrayBandit([np.eye(2)] * 2, means, means, [[1, 0], [1, 1]])
    covered = simulate(ol.LinUCB(), environment, 2, traces=["covered"])["covered"]
    assert covered.values.ravel().tolist() == [1, 0]


class Costly(Stateless):
    def select(self, state, offer, key):
        return ol.Choice(0)

    def traces(self):
        return {"wide": lambda state, offer, choice: offer.features}


def test_a_trace_is_untouched_until_it_is_asked_for():
    assert "wide" not in simulate(Costly(), Gap(), 5)
    wide = simulate([Costly(), ol.Uniform()], Gap(), 5, traces=["wide"])["wide"]
    assert (wide.sel(policy="Costly") == np.eye(2)).all()
    assert wide.sel(policy="Uniform").isnull().all()


def test_a_trace_that_no_policy_has_is_refused():
    with pytest.raises(ol.SettingError, match=r"traces cannot be 'stage'.*residual"):
        simulate(ol.OnLinRel(), Gap(), 5, traces=["stage"])
