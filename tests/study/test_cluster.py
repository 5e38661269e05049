"""A real cluster on loopback, whose workers are processes of their own."""

import os
import signal
import sys
import types

import distributed
import jax
import pytest
import xarray as xr

import onlinrel_jax as ol
from onlinrel_jax.study.store import Store
from onlinrel_jax.vetting.fingerprint import software

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("summary", [False, True])
def test_a_cluster_gives_the_local_result(run, client, write_policy, summary):
    write_policy(1)  # The workers cannot import it.
    policies = {
        "wide": {"kind": "mine:Mine", "window": 2},
        "light": {"kind": "mine:Mine", "weight": 0},
        "LinUCB": {"alpha": lambda t: 1 / t},
    }
    settings = {"policies": policies, "sweep": {"environment.noise_sd": [0, 1]}, "summary": summary}
    settings["metrics"] = {"switches": {}, "played": {"kind": "mine:Played"}}
    remote = run("remote", client.scheduler.address, **settings)
    xr.testing.assert_equal(remote, run("local", **settings))
    assert run("remote", **settings).attrs["new_runs"] == 0


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_workers_without_the_device_contribute_nothing(client, tmp_path):
    study = ol.Study({"horizon": 5, "policies": {"Uniform": {}}})
    with (
        pytest.warns(UserWarning, match="left out"),
        pytest.raises(ol.SimulationError, match="no GPU"),
    ):
        study.run(tmp_path, client=client, device="gpu", progress=False)


def test_a_worker_of_another_version_contributes_nothing(run, client):
    def claim(version):
        from onlinrel_jax.vetting.fingerprint import software

        software()["jax"] = version

    first, second = client.nthreads()
    try:
        client.run(claim, "0.0", workers=[first])
        with pytest.warns(UserWarning, match=f"{first} is left out: it has jax 0.0"):
            xr.testing.assert_equal(run("remote", client), run("local"))
        client.run(claim, "0.0", workers=[second])
        with (
            pytest.warns(UserWarning, match="left out"),
            pytest.raises(ol.SimulationError, match="no worker can"),
        ):
            run("none", client)
    finally:
        client.run(claim, software()["jax"])


def test_a_worker_with_an_older_copy_of_the_code_contributes_nothing(run, client, write_policy):
    def install_helper(arm):
        sys.modules["helper"] = types.ModuleType("helper")
        sys.modules["helper"].ARM = arm

    write_policy("__import__('helper').ARM")
    install_helper(2)
    first, second = client.nthreads()
    client.run(install_helper, 1, workers=[first])
    client.run(install_helper, 2, workers=[second])
    with pytest.warns(UserWarning, match=f"{first} is left out: it has another copy"):
        result = run("remote", client, policies={"mine:Mine": {}}, traces=["arm"])
    assert (result["arm"] == 2).all()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_a_worker_killed_midway_changes_nothing(run, client, monkeypatch):
    settings = {"horizon": 5000, "instances": 20, "seeds": 8}
    local, write, written = run("local", **settings), Store.write, []
    victim = next(iter(client.run(os.getpid).values()))

    def write_and_kill(*arguments):
        written.append(write(*arguments))
        if len(written) == 5:
            os.kill(victim, signal.SIGKILL)

    monkeypatch.setattr(Store, "write", write_and_kill)
    xr.testing.assert_equal(run("remote", client, **settings), local)
    assert len(written) == 40
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()
