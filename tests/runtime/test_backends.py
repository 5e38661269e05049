"""The two back ends play the same runs, and the choice between them is explained."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from onlinrel_jax.backend.native.machine import Processor
from onlinrel_jax.runtime import backends
from tests.helpers import Always, Gap, every_policy, simulate

# Every built-in policy can play it: the arms are fixed, and the rewards linear, and 0 or 1.
FEATURES = np.random.default_rng(0).uniform(0.05, 0.5, (6, 3))
CLICKS = ol.LinearBandit(features=FEATURES, theta=[0.7, 0.2, 0.6], noise="bernoulli")
POLICIES = every_policy()


def on_both(*arguments, **options):
    return [simulate(*arguments, backend=x, **options) for x in ("native", "xla")]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::onlinrel_jax.PolicyWarning")
@pytest.mark.parametrize("share", range(4))
def test_every_policy_plays_the_same_runs_in_float64(share):
    policies = dict(list(POLICIES.items())[share::4])
    options = {"seeds": 20, "record": 80, "traces": ["arm"], "dtype": "float64"}
    native, xla = on_both(policies, CLICKS, 80, **options)
    for label in policies:
        xr.testing.assert_allclose(native.sel(policy=label), xla.sel(policy=label), rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("arms", [10, 40])
def test_the_draws_are_the_same_in_float32(arms):
    class Seen(ol.Latest):
        def value(self, step):
            return {"features": step.offer.features, "reward": step.reward}

    environment = ol.LinearBandit(5, arms)
    native, xla = on_both(ol.Uniform(), environment, 30, instances=9, metrics={"seen": Seen()})
    for name in "seen.features", "seen.reward":  # A norm and a mean are sums, in either's order.
        np.testing.assert_allclose(native[name], xla[name], atol=4 * np.finfo("float32").eps)


@pytest.mark.slow
def test_a_run_does_not_depend_on_its_lane_its_tile_or_its_neighbours():
    policies = [ol.OnLinRel(), ol.LinRel(), ol.SupLinRel(width_scale=0.05), ol.LinTS()]
    problem, some = (policies, ol.LinearBandit(), 300), [37, 2, 19]
    whole = simulate(*problem, instances=41, backend="native")
    for tile in 1, 3, 16:
        part = simulate(*problem, instances=some, backend="native", tile=tile)
        xr.testing.assert_equal(part, whole.sel(instance=part["instance"]))


class Singular(Always):
    def select(self, state, offer, key):
        return ol.Choice(jnp.linalg.svd(offer.features)[1].argmax())


class Printing(Always):
    def select(self, state, offer, key):
        jax.debug.callback(lambda round: None, offer.round)
        return ol.Choice(0)


class Hoarding(Always):
    def init(self, problem, key):
        return jnp.ones(9, "float16")


@pytest.mark.parametrize(
    ("policy", "environment", "cause"),
    [
        (Hoarding(), Gap(), "no rule for float16"),
        (Singular(), Gap(), r"svd has no rule, at test_backends.py:\d+.*Singular.select"),
        (Printing(), Gap(), r"has a side effect, at test_backends.py:\d+.*Printing.select"),
        (ol.LinUCB(), ol.LinearBandit(64), r"multiplies large matrices, at least_squares.py"),
    ],
)
def test_what_is_not_for_the_native_loop_goes_to_xla(policy, environment, cause):
    with pytest.raises(ol.SettingError, match=cause) as refusal:
        simulate(policy, environment, 3, backend="native")
    said = simulate(policy, environment, 3).attrs
    assert said["backend"] == "xla"
    assert said["backend_reason"] in str(refusal.value)


@pytest.mark.parametrize(
    ("triple", "backend"),
    [
        ("x86_64-unknown-linux-gnu", "native"),
        ("aarch64-unknown-linux-gnu", "native"),
        ("arm64-apple-darwin24.1.0", "native"),
        ("x86_64-pc-windows-msvc", "xla"),
        ("powerpc64le-unknown-linux-gnu", "xla"),
    ],
)
def test_the_default_is_native_on_the_systems_that_it_is_for(triple, backend, monkeypatch):
    monkeypatch.setattr(backends, "this_processor", lambda: Processor(triple, "", ""))
    assert simulate(Always(), Gap(), 3, device="cpu").attrs["backend"] == backend


def test_an_unknown_back_end_is_refused():
    with pytest.raises(ol.SettingError, match=r"backend cannot be 'numpy'.*native, xla"):
        simulate(Always(), Gap(), 3, backend="numpy")


def test_the_loop_can_be_left_to_one_back_end_and_resumed_by_the_other():
    problem, options = (ol.LinTS(), Gap(), 20), {"seeds": 3, "dtype": "float64"}
    begun = simulate(*problem, until=9, keep_states=True, backend="xla", **options)
    resumed = simulate(*problem, resume=begun, backend="native")
    whole = simulate(*problem, backend="native", **options)
    xr.testing.assert_allclose(resumed["regret"], whole["regret"])
