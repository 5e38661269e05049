"""The GPU against the CPU. Run them with `pytest -m gpu`."""

import jax
import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.policies.catalog import POLICIES as BUILT_IN
from tests.helpers import assert_within_errors, simulate

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(jax.default_backend() != "gpu", reason="there is no GPU"),
]


def on_both(*arguments, **settings):
    cpu, gpu = (simulate(*arguments, device=x, **settings) for x in ("cpu", "gpu"))
    assert cpu.attrs["device"] != gpu.attrs["device"]
    return cpu, gpu


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-5)])
@pytest.mark.parametrize("dim", [5, 40])  # At 40 they are matrix products, and TF32 would show.
def test_scores_agree_for_as_long_as_the_histories_do(dim, dtype, tolerance):
    """Normal draws are 32-bit in either dtype, and their last bit may differ between devices."""
    policies = [ol.OnLinRel(), ol.LinUCB(0.6, 2.5), ol.LinTS(0.6, 2.5)]
    options = {"instances": 64, "record": 60, "traces": ["arm", "estimate", "width"]}
    cpu, gpu = on_both(policies, ol.LinearBandit(dim, 7), 60, dtype=dtype, **options)
    same = np.logical_and.accumulate((cpu["arm"] == gpu["arm"]).values, axis=-1)
    assert same[..., -1].mean() > 0.9
    for name in ("estimate", "width"):
        np.testing.assert_allclose(
            gpu[name].values[same], cpu[name].values[same], rtol=tolerance, atol=tolerance
        )


@pytest.mark.parametrize("kind", BUILT_IN.values())
@pytest.mark.filterwarnings("ignore::onlinrel_jax.PolicyWarning")
def test_regret_agrees(kind):
    clicks = ol.LinearBandit(fixed_arms=True, noise="bernoulli", link="logistic", theta_scale=2)
    cpu, gpu = on_both(kind(), clicks, 300, instances=512, record=1)
    assert_within_errors((gpu["regret"] - cpu["regret"]).values.ravel(), 0, expected_se=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_native_kernel_agrees(dtype):
    problem = [*ol.figure2_policies().values(), ol.LinTS()], ol.LinearBandit(), 300
    cpu, gpu = on_both(*problem, instances=512, record=1, dtype=dtype, backend="native")
    for gaps in (gpu["regret"] - cpu["regret"]).values:
        assert_within_errors(gaps.ravel(), 0, expected_se=1e-3)


def test_a_table_agrees():
    X = np.random.default_rng(0).normal(size=(400, 3))
    cpu, gpu = on_both(ol.LinUCB(), ol.ClassificationBandit(X, X.argmax(1)), 400, seeds=256)
    assert_within_errors((gpu["regret"] - cpu["regret"]).values[0, 0, :, -1], 0)
