"""The GPU's loop, played on the CPU and compiled for an H100."""

import importlib.util
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from onlinrel_jax.backend.blocks import block_length, in_a_block, one_by_one
from onlinrel_jax.policies.catalog import POLICIES
from onlinrel_jax.runtime.plan import Plan
from tests.helpers import ROOT, run_python, simulate

SOME = [*ol.figure2_policies().values(), ol.LinTS()]
ARMS = np.random.default_rng(0).integers(2, size=300)


@pytest.mark.parametrize(
    ("policies", "environment"),
    [
        (SOME, ol.LinearBandit(3, 4, delay=2, availability=0.8)),
        (ol.UntilCertain(ol.LinUCB(0.5)), ol.LinearBandit(4, 64, fixed_arms=True)),
        (ol.LinUCB(), ol.LoggedBandit(ARMS, ARMS, uniform=True)),
    ],
    ids=["delay", "fixed arms", "log"],
)
@pytest.mark.filterwarnings("ignore::onlinrel_jax.PolicyWarning")
@pytest.mark.slow
def test_blocks_give_the_scores_of_the_cpu_loop(policies, environment, monkeypatch):
    options = {"seeds": 4, "record": [1, 2, 9, 50], "dtype": "float64"}
    options |= {"traces": ["arm", "estimate", "width"]}
    expected = simulate(policies, environment, 61, **options)
    monkeypatch.setattr(Plan, "on_gpu", True)
    xr.testing.assert_allclose(
        simulate(policies, environment, 61, backend="xla", **options), expected, rtol=1e-8
    )


def short_sums(round, x):
    v, table = x[0] + round, jnp.arange(24.0).reshape(2, 4, 3)
    of_flags = ((x > 0) @ (v > 0)).sum() + (x > 0).sum(0)
    of_tables = jnp.einsum("kd,akd->ad", x, table).sum(0) + jnp.einsum("kd,akd->", x, table)
    return jnp.sin(x @ (x.T @ x) + (x @ v)[:, None] + v @ v + of_flags + of_tables / 100)


def with_a_reference(round, x):
    reference = jax.new_ref(x)
    reference[...] += round
    return reference[...]


@pytest.mark.parametrize("step", [jax.vmap(short_sums, (None, 0)), with_a_reference])
def test_a_block_equals_its_rounds_one_by_one(step):
    with jax.enable_x64():
        x, rounds = np.random.default_rng(0).normal(size=(6, 4, 3)), (np.int32(2), np.int32(5))
        in_blocks = jax.jit(lambda x: in_a_block(step, x, 4)(*rounds, x))
        np.testing.assert_allclose(in_blocks(x), one_by_one(step, *rounds, x), atol=1e-9)


@pytest.mark.parametrize(("gap", "length"), [(1, 1), (25, 25), (50, 25), (33, 17), (5000, 32)])
def test_a_block_fits_the_recorded_rounds(gap, length):
    assert block_length(gap * np.arange(1, 201)) == length


def counts(*arguments):
    program = ROOT / "experiments/benchmarks/gpu_program.py"
    return json.loads(run_python(program, "--json", *arguments).stdout)


needs_compiler = pytest.mark.skipif(
    not importlib.util.find_spec("jax_cuda12_plugin"), reason="needs the extra gpu-compile"
)


@needs_compiler
@pytest.mark.slow
def test_every_policy_compiles_for_an_h100_with_no_call_to_the_host():
    found = counts("--block=7", *POLICIES)  # A prime, so that a round is compiled only once.
    assert [name for name, x in found.items() if x["kernels"] >= 1] == list(POLICIES)
    (called,) = {call for x in found.values() for call in x["calls"] if "cublas" not in call}
    assert "solver_syev" in called


@needs_compiler
@pytest.mark.slow
def test_the_main_policies_compile_to_few_kernels_for_an_h100():
    found = counts("OnLinRel", "LinUCB", "LinTS", "Figure2")
    for name in ("OnLinRel", "LinUCB", "LinTS"):
        assert found[name]["kernels"] <= 10
        assert found[name]["host_reads"] <= 0.05
    assert found["Figure2"]["host_reads"] <= 2
