"""What an edit costs, counted in compilations."""

import os

import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import Gap, Stateless, run_python, simulate

ARMS = ol.LinearBandit(3, 7)
BASELINES = {"LinUCB": ol.LinUCB(), "LinTS": ol.LinTS(), "SupLinUCB": ol.SupLinUCB()}
WEIGHT = 1.0


def defined(weight):
    class Mine(Stateless, ol.IndexPolicy):
        def scores(self, state, offer, key):
            return weight() * offer.features[:, 0]

    return Mine()


@pytest.mark.slow
def test_only_what_has_changed_is_compiled(compilations):
    def compiled(horizon=50, instances=256, **others):
        compilations.clear()
        result = simulate(BASELINES | others, ARMS, horizon, instances=instances)
        return result, sum("advance" in x["fun_name"] for x in compilations)

    first, _ = compiled(mine=defined(lambda: 1.0))
    assert compiled(mine=defined(lambda: 1.0))[1] == 0
    assert compilations == []
    assert compiled(instances=40, mine=defined(lambda: 1.0))[1] == 0
    assert compilations == []
    assert compiled(horizon=900, mine=defined(lambda: 1.0))[1] == 0
    edited, count = compiled(mine=defined(lambda: -1.0), second=ol.LinUCB(2))
    assert count == 2
    xr.testing.assert_equal(*(x.sel(policy=list(BASELINES)) for x in (first, edited)))


@pytest.mark.slow
def test_how_policies_are_compiled_together_changes_no_bit():
    policies = BASELINES | {"second": ol.LinUCB(2), "OnLinRel": ol.OnLinRel()}
    options = {"instances": 128, "traces": ["estimate", "width"]}
    together = simulate(policies, ol.LinearBandit(4, 6), 200, **options)
    apart = simulate(policies, ol.LinearBandit(4, 6), 200, timed=True, **options)
    assert apart["seconds_per_decision"].dims == ("policy",)
    assert np.isfinite(apart["seconds_per_decision"]).all()
    xr.testing.assert_equal(together, apart.drop_vars("seconds_per_decision"))


@pytest.mark.slow
def test_an_earlier_class_does_not_stand_in_once_it_does_otherwise(monkeypatch):
    def regret(policy, horizon):
        return simulate(policy, Gap(1), horizon, seeds=horizon)["regret"].max().item()

    assert regret(defined(lambda: WEIGHT), 1) == 1
    monkeypatch.setitem(globals(), "WEIGHT", -1.0)
    assert regret(defined(lambda: 1.0), 2) == 2  # Another tile, and so a new trace.


def test_help_does_not_import_jax():
    imports = run_python("-X", "importtime", "-m", "onlinrel_jax", "--help").stderr
    assert "onlinrel_jax.cli" in imports
    assert " jax" not in imports


@pytest.mark.slow
def test_one_line_keeps_compilations_for_the_next_process(tmp_path):
    environment = {k: x for k, x in os.environ.items() if not k.startswith("JAX_")}
    script = """import jax, onlinrel_jax as ol
jax.numpy.ones(3) + 1
print(ol.cache_compilations())
ol.simulate(ol.Uniform(), ol.LinearBandit(), 5)"""

    def entries():
        run_python("-c", script, env=environment | {"XDG_CACHE_HOME": str(tmp_path)})
        return {x: x.stat().st_mtime_ns for x in tmp_path.glob("onlinrel-jax/native-*-cache")}

    assert (first := entries())
    assert entries() == first
