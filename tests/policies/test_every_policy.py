"""All built-in policies in one program, which is slow to compile, so these tests share it."""

import pytest
import xarray as xr

import onlinrel_jax as ol
from onlinrel_jax.runtime.plan import Plan
from tests.helpers import every_policy, simulate

CLICKS = ol.LinearBandit(
    3, 4, fixed_arms=True, noise="bernoulli", link="logistic", delay=3, batch=2
)
# Clicks are not linear, so those that promise a δ play them only with a scale that is given.
SCALED = {x.__name__: x(noise_scale=1) for x in (ol.PhasedElimination, ol.LinGapE, ol.RoundRobin)}
PROBLEM = every_policy() | SCALED, CLICKS, 61
OPTIONS = {"instances": 2, "seeds": 2, "root_seed": 7, "record": [1, 2, 9, 50], "dtype": "float64"}
OPTIONS |= {"traces": ["arm", "estimate", "width"], "metrics": ["switches", "stopped"]}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("every_policy"),
    pytest.mark.filterwarnings("ignore::onlinrel_jax.PolicyWarning"),
]


@pytest.fixture(scope="module")
def whole():
    return simulate(*PROBLEM, **OPTIONS)


def test_a_resumed_simulation_equals_an_unbroken_one(whole, tmp_path):
    part = simulate(*PROBLEM, until=5, keep_states=True, **OPTIONS)
    for until in (16, 21, None):
        ol.save(part, tmp_path / "part.nc")
        resume = ol.load(tmp_path / "part.nc")
        part = simulate(*PROBLEM, resume=resume, until=until, keep_states=bool(until))
    xr.testing.assert_equal(part, whole)
    assert part.attrs["warnings"] == whole.attrs["warnings"]


def test_a_gpu_s_blocks_give_the_scores_of_the_cpu_loop(whole, monkeypatch):
    monkeypatch.setattr(Plan, "on_gpu", True)
    xr.testing.assert_allclose(simulate(*PROBLEM, backend="xla", **OPTIONS), whole, rtol=1e-8)
