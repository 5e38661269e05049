"""Choosing a device, and planning for a GPU, on any machine."""

import os
from dataclasses import dataclass

import jax
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import onlinrel_jax as ol
from onlinrel_jax.backend.blas import one_blas_thread
from onlinrel_jax.cli.main import main
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.simulation import Simulation
from onlinrel_jax.runtime.tiles import Job
from tests.helpers import run_python, simulate

without_gpu = pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
SMALL = ol.LinUCB(), ol.LinearBandit(), 10


@dataclass
class Card:
    stats: dict | None
    platform = "gpu"

    def memory_stats(self):
        return self.stats


def tile_on(*free, dim=5):
    request = Request.checked(ol.OnLinRel(), ol.LinearBandit(dim), 100, instances=10**6)
    cards = [Card({"bytes_limit": 2**40, "bytes_in_use": 2**40 - x}) for x in free]
    return Simulation(request, cards).plan.tile


def test_a_tile_follows_the_free_memory_of_the_fullest_gpu():
    assert tile_on(2**27) == 4 * tile_on(2**25) > 1000
    assert tile_on(2**27, 2**25) == tile_on(2**25)
    assert tile_on(2**27, dim=50) < tile_on(2**27) / 8
    with pytest.raises(ol.SettingError, match="is free for it"):
        tile_on(1000)


def test_a_gpu_that_reports_no_memory_still_gets_a_large_tile():
    assert Simulation(Request.checked(*SMALL, instances=10**6), [Card(None)]).plan.tile > 1000


def test_the_cpu_can_be_asked_for():
    assert simulate(*SMALL, device="cpu").attrs["device"] == "cpu"
    with pytest.raises(ol.SettingError, match=r"device.*cpu, gpu"):
        simulate(*SMALL, device="cuda")


@without_gpu
@pytest.mark.parametrize("function", [ol.simulate, ol.estimate_c, ol.tune])
def test_an_absent_gpu_is_an_error(function):
    with pytest.raises(ol.SettingError, match="no GPU: install"):
        function(*SMALL, *["alpha"] * (function is ol.tune), device="gpu", progress=False)


@without_gpu
@pytest.mark.parametrize(
    "command", ["figure2", "reproduce russac", "run s.toml", "evaluate t.csv --label 0"]
)
def test_every_command_says_so_in_one_line(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text("horizon = 5\n[policies.LinUCB]")
    (tmp_path / "t.csv").write_text("a,1\nb,2")
    assert main([*command.split(), "--device", "gpu"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "no GPU" in line


@pytest.mark.slow
def test_a_second_command_loads_what_the_first_compiled(tmp_path):
    (tmp_path / "s.toml").write_text(
        "horizon = 5\n[environment]\ndim = 64\n[policies.LinUCB]"
    )  # For XLA.
    script = """
import sys, jax, platformdirs
from onlinrel_jax.cli.main import main
platformdirs.user_cache_dir = lambda name: name
jax.monitoring.register_event_listener(lambda event, **details: print(event))
main(["run", "s.toml", "--out", sys.argv[1]])
"""
    environment = {k: x for k, x in os.environ.items() if "COMPILATION_CACHE" not in k}
    first, second = (  # Sets of words have another order in each.
        run_python("-c", script, x, cwd=tmp_path, env=environment | {"PYTHONHASHSEED": seed})
        for x, seed in ("a1", "b2")
    )
    assert "cache_misses" not in second.stdout
    assert second.stdout.count("cache_hits") == first.stdout.count("cache_misses") > 0
    assert ol.load(tmp_path / "a" / "result.nc").equals(ol.load(tmp_path / "b" / "result.nc"))

    for entry in (tmp_path / "onlinrel-jax").iterdir():
        entry.write_bytes(entry.read_bytes()[:100])
    mended, later = (run_python("-c", script, x, cwd=tmp_path, env=environment) for x in "cd")
    assert "warning" not in mended.stderr + later.stderr
    assert "cache_misses" not in later.stdout


def test_lapack_keeps_to_one_thread_only_while_tiles_play(monkeypatch):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    if not blas_threads():
        pytest.skip("this BLAS has no threads to set")
    during = set()
    monkeypatch.setattr(Job, "_raise_faults", lambda *_: during.update(blas_threads()))
    with threadpool_limits(2, "blas"):
        simulate(*SMALL)
        assert (during, blas_threads()) == ({1}, {2})

        first, second = one_blas_thread(), one_blas_thread()  # As of calls that overlap.
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


MANY_CORES = """
import jax, jax.numpy as jnp, onlinrel_jax as ol
from onlinrel_jax.backend import devices
devices.usable_cores = lambda: 40
{before}
result = ol.simulate(ol.Uniform(), ol.LinearBandit(), 5, seeds=40, tile=1, device="cpu")
print(result.attrs["workers"], len(jax.devices("cpu")))
"""


@pytest.mark.slow
def test_more_than_32_cores_get_more_devices_or_a_warning():
    assert run_python("-c", MANY_CORES.format(before="")).stdout.split() == ["40", "2"]
    late = run_python("-c", MANY_CORES.format(before="jnp.zeros(1)"))
    assert int(late.stdout.split()[0]) <= 32
    assert "only 32 of 40 cores are used" in late.stderr
