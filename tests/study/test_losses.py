"""A study on a real scheduler ends, with its result or an error, whatever befalls the workers."""

import os
import signal
import sys
import types

import numpy as np
import pytest
import xarray as xr
from dask.config import set as dask_config

import onlinrel_jax as ol
from onlinrel_jax.study import cluster, roster
from onlinrel_jax.study.store import Store

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal"),
    pytest.mark.filterwarnings("ignore:the study is waiting"),  # On a slow machine.
]

TWELVE_PIECES = {"instances": 12, "seeds": 4}
DIES_IN = """
import os
from onlinrel_jax.study import remote
remote.{} = lambda *arguments: os._exit(1)
"""
HANGS_IN_THE_SURVEY = """
import threading, distributed
distributed.Worker.run = lambda *arguments, **options: threading.Event().wait()
"""


def once(monkeypatch, owner, name, accident, at=1):
    """The accident comes just before that call. Returns the calls."""
    real, calls = getattr(owner, name), []

    def call(*arguments):
        calls.append(arguments)
        if len(calls) == at:
            accident()
        return real(*arguments)

    monkeypatch.setattr(owner, name, call)
    return calls


def kill_the_worker(dask, and_replace=True):
    with dask.client() as client:
        (pid,) = client.run(os.getpid).values()
        os.kill(pid, signal.SIGKILL)
    if and_replace:
        dask.add_worker()


@pytest.mark.parametrize("nanny", [True, False], ids=["by its nanny", "by a later one"])
def test_the_only_worker_is_killed_and_replaced(run, dask, monkeypatch, nanny):
    local = run("local", **TWELVE_PIECES)
    dask.add_worker(nanny=nanny)
    written = once(monkeypatch, Store, "write", lambda: kill_the_worker(dask, not nanny), at=3)
    xr.testing.assert_equal(run("remote", dask.address, **TWELVE_PIECES), local)
    assert len(written) == 12


def test_workers_are_lost_in_the_survey_with_a_table_and_with_a_finished_piece(
    run, dask, monkeypatch
):
    features = np.random.default_rng(0).normal(size=(5000, 3, 2)).astype(np.float32)
    table = {"kind": "ArrayBandit", "features": features, "rewards": features[..., 0]}
    settings = {"environment": table, "instances": 1, "seeds": 24}
    local = run("local", **settings)
    dask.add_worker(DIES_IN.format("_objection"))
    surveys = once(monkeypatch, roster.Roster, "_survey", dask.add_worker)
    once(monkeypatch, cluster._Post, "send", lambda: kill_the_worker(dask), at=2)
    once(monkeypatch, cluster, "_fetched", lambda: kill_the_worker(dask))
    xr.testing.assert_equal(run("remote", dask.address, **settings), local)
    assert len({address for _, addresses in surveys for address in addresses}) == 4


@pytest.mark.parametrize("where", ["_objection", "Task.play"], ids=["survey", "piece"])
def test_a_study_that_kills_every_worker_is_an_error(run, dask, monkeypatch, where):
    for module in (cluster, roster):
        monkeypatch.setattr(module, "MOST_LOSSES", 1 + (where == "_objection"))
    dask.add_worker(DIES_IN.format(where), nanny=True)
    with pytest.raises(ol.SimulationError, match="workers keep dying"):
        run("remote", dask.address)


def test_a_wait_for_workers_is_reported_and_ends(run, dask, monkeypatch):
    monkeypatch.setattr(roster, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(roster, "_PATIENCE_IF_QUEUED", "1s")
    with (
        dask_config({"distributed.scheduler.no-workers-timeout": "2s"}),
        pytest.warns(UserWarning, match="waiting for a worker"),
        pytest.raises(ol.SimulationError, match="no worker for 2s"),
    ):
        run("remote", dask.address)
    with dask.client() as client, monkeypatch.context() as patch:
        patch.setattr(client, "cluster", types.SimpleNamespace(requested={"never starts"}))
        with pytest.raises(ol.SimulationError, match="no worker for 1s"):
            run("remote", client)


def test_a_worker_that_never_answers_is_left_out(run, dask, monkeypatch):
    monkeypatch.setattr(roster, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(roster, "_SURVEY_SECONDS", 1)
    dask.add_worker(HANGS_IN_THE_SURVEY)
    with (
        pytest.warns(UserWarning, match="left out|waiting"),
        pytest.raises(ol.SimulationError, match="gave no answer"),
    ):
        run("remote", dask.address)


def test_the_loss_of_the_scheduler_or_the_client_is_an_error(run, dask, monkeypatch):
    with dask.client() as client:
        pass
    with pytest.raises(ol.SettingError, match="client is closed"):
        run("remote", client)
    once(monkeypatch, roster.Roster, "update", dask.processes[0].kill, at=2)
    with pytest.raises(ol.SimulationError, match="the cluster was lost"):
        run("remote", dask.address)


def test_the_pieces_of_a_worker_that_stays_paused_go_to_another(run, dask, monkeypatch):
    def pause(dask_worker):
        dask_worker.memory_manager.memory_limit = 1000

    def pause_and_add():
        with dask.client() as client:
            client.run(pause)
        dask.add_worker()

    local = run("local", instances=40)
    monkeypatch.setattr(roster, "_PAUSED_SECONDS", 0)
    dask.add_worker()
    once(monkeypatch, Store, "write", pause_and_add)
    with pytest.warns(UserWarning, match="paused it for lack of memory"):
        xr.testing.assert_equal(run("remote", dask.address, instances=40), local)


def test_a_worker_with_too_low_a_memory_limit_is_refused(run, dask, monkeypatch):
    monkeypatch.setattr(roster, "_GRACE_SECONDS", 0)
    dask.add_worker("pass", "--memory-limit", "430MiB", nanny=True)
    with (
        pytest.warns(UserWarning, match="left out|waiting"),
        pytest.raises(ol.SimulationError, match=r"limit of 450.9 MB.*--memory-limit"),
    ):
        run("remote", dask.address)


def test_pieces_are_cut_to_fit_a_worker_s_memory_limit(run, dask):
    """Uncut, a tile of these runs takes more than the limit."""
    settings = {"instances": 16, "seeds": 1, "horizon": 4, "piece_runs": 16}
    settings["environment"] = {"dim": 2500, "arms": 3}
    dask.add_worker("pass", "--memory-limit", "1.2GB", nanny=True)
    with dask.client() as client:
        client.wait_for_workers(1)
        before = client.run(os.getpid)
        xr.testing.assert_allclose(run("remote", client, **settings), run("local", **settings))
        assert client.run(os.getpid) == before
