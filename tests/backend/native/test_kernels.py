"""The loop for a GPU: its threads are played on the CPU, and `ptxas` is given its PTX."""

import importlib.util
import json
import subprocess

import jax
import numpy as np
import pytest
import xarray as xr
from jax import lax

import onlinrel_jax as ol
from onlinrel_jax.backend.compiling import forget_all
from onlinrel_jax.backend.native import cuda
from onlinrel_jax.backend.native.ptx import as_ptx, kernel_text
from onlinrel_jax.backend.native.rules.pointwise import OF_THE_C_LIBRARY
from onlinrel_jax.policies.catalog import POLICIES
from onlinrel_jax.runtime import backends
from onlinrel_jax.runtime.plan import Plan
from tests.backend.native.card import Card, Status, for_this_cpu
from tests.backend.native.comparing import FLOATS, numbers, plain
from tests.backend.native.test_programs import SHAPES, random_program
from tests.helpers import ROOT, run_python, simulate


@pytest.fixture
def card(monkeypatch):
    yield Card(monkeypatch)
    forget_all()  # Or a later test would be given this card's kernels.


@pytest.fixture
def on_the_card(card, monkeypatch):
    def play(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(Plan, "on_gpu", True)
            return simulate(*arguments, backend="native", device="cpu", **options)

    return play


def test_each_thread_computes_its_own_run(rng, card):
    def function(shift, key, *given):
        after = [x + shift for x in random_program(3, given, 25, 2)[-8:]]
        return *after, after[0] > 0, jax.random.split(key), np.arange(5) + 2**40 + given[0]

    own = [np.tile(numbers(rng, "int32", x).T, 4).T for x in SHAPES]  # More than a block.
    own = jax.device_put([jax.random.split(jax.random.key(0), len(own[0])), *own])
    program = jax.make_jaxpr(function)(shift := np.int32(2), *(x[0] for x in own))
    ours = cuda.Kernel(program, 1)(len(own[0]), shift, *own)
    wanted = [jax.jit(function)(shift, *run) for run in zip(*own, strict=True)]
    for got, *rows in zip(ours, *wanted, strict=True):
        assert plain(got).tobytes() == np.stack(list(map(plain, rows))).tobytes()
    assert (card.launches, card.contexts) == (1, 0)


@pytest.mark.slow
def test_it_plays_the_runs_of_the_cpu(on_the_card):
    problem = [*ol.figure2_policies().values(), ol.LinTS()], ol.LinearBandit(3, 4, delay=2), 200
    options = {"seeds": 70, "record": 9, "traces": ["arm"], "dtype": "float64"}
    begun = on_the_card(*problem, until=90, keep_states=True, **options)
    ended = on_the_card(*problem, resume=begun)
    # Normal draws have 32 bits in any dtype, and the last may differ between devices.
    xr.testing.assert_allclose(ended, simulate(*problem, **options), atol=1e-4)


@pytest.mark.slow
def test_a_kernel_that_differs_from_xla_is_refused(on_the_card, monkeypatch):
    monkeypatch.setattr(cuda, "as_ptx", lambda text: for_this_cpu(text.replace("fsub", "fadd")))
    with pytest.raises(ol.SimulationError, match=r"differs from XLA in \d+ of 16 runs"):
        on_the_card(ol.Greedy(), ol.LinearBandit(), 50, seeds=16, tile=16)


@pytest.mark.slow
def test_a_failure_of_the_driver_is_named(on_the_card, card):
    card.cuLaunchKernel = lambda *_: (Status.CUDA_ERROR_OUT_OF_MEMORY,)
    with pytest.raises(ol.SimulationError, match="cuLaunchKernel gave CUDA_ERROR_OUT_OF_MEMORY"):
        on_the_card(ol.Uniform(), ol.LinearBandit(), 5)
    assert card.contexts == 0


@pytest.mark.slow
def test_a_run_that_is_too_large_for_a_thread_is_refused(on_the_card):
    with pytest.raises(ol.SettingError, match=r"would need [\d,]+ bytes for each thread"):
        on_the_card(ol.LinUCB(), ol.LinearBandit(20, 1000), 5)


def test_a_gpu_uses_it_only_when_asked(monkeypatch):
    assert backends.chosen_backend(None, None, "gpu").backend == "xla"
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    with pytest.raises(ol.SettingError, match="extra 'cuda12' or 'cuda13'"):
        backends.chosen_backend("native", None, "gpu")


needs_assembler = pytest.mark.skipif(
    not importlib.util.find_spec("cuda"), reason="needs the extra gpu-compile"
)


@needs_assembler
@pytest.mark.parametrize("dtype", FLOATS)
def test_ptxas_accepts_every_function_of_the_c_library(rng, dtype, tmp_path):
    from cuda.pathfinder import find_nvidia_binary_utility

    def function(x, y):
        names = set(OF_THE_C_LIBRARY.split()) - {"atan2", "nextafter"}
        of_two = [f(x, y) for f in (lax.atan2, lax.nextafter, lax.pow, lax.rem)]
        return of_two + [getattr(lax, name)(x) for name in sorted(names)]

    text, _ = kernel_text(jax.make_jaxpr(function)(*np.ones(2, dtype)), 0)
    (tmp_path / "functions.ptx").write_bytes(ptx := as_ptx(text))
    assert b".extern" not in ptx
    command = find_nvidia_binary_utility("ptxas"), "-arch=sm_90", "functions.ptx"
    subprocess.run(command, cwd=tmp_path, check=True)


@needs_assembler
@pytest.mark.slow
def test_ptxas_accepts_every_policy_that_fits_a_thread():
    program = ROOT / "experiments/benchmarks/gpu_kernels.py"
    found = json.loads(run_python(program, "--json", *POLICIES).stdout)
    refused = {name: x["refused"] for name, x in found.items() if "registers" not in x}
    assert set(refused) == {"GLMTS", "KernelUCB", "LinPHE", "NeuralLinear", "UCBGLM"}  # Histories.
    assert all("bytes for each thread" in cause for cause in refused.values())
