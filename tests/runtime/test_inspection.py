import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import simulate


@pytest.mark.parametrize(
    "environment", [ol.LinearBandit(3, 4, change_after=[20], delay=2), ol.Corrupted(budget=5)]
)
@pytest.mark.slow
def test_an_inspected_run_is_that_of_the_sweep(environment):
    traces = ["arm", "estimate", "width"]
    sweep = simulate(ol.LinUCB(), environment, 40, instances=8, seeds=2, traces=traces, root_seed=4)
    own = sweep.sel(policy="LinUCB", instance=5, seed=1)
    run = ol.inspect_run(ol.LinUCB(), environment, 40, instance=5, seed=1, root_seed=4)
    np.testing.assert_array_equal(run["played"], own["arm"])
    played = run.sel(arm=run["played"])
    for name in ("estimate", "width", "regret", "reward"):
        np.testing.assert_allclose(played[name], own[name], 1e-5, 1e-6)
    np.testing.assert_allclose(
        (run["features"] * run["theta"]).sum("feature"), run["means"], atol=1e-6
    )
    alone = ol.inspect_instance(environment, 5, seed=1, round=30, root_seed=4)
    for name in ("theta", "features"):
        np.testing.assert_allclose(alone[name], run[name].sel(round=30), atol=1e-6)
    assert len(ol.plot_intervals(run).axes) == run.sizes["arm"]
