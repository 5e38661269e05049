"""The command, with `dask scheduler` and `dask worker` as processes of their own on loopback."""

import subprocess
import sys
import types

import distributed
import equinox
import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from onlinrel_jax.study.pickling import pickled
from tests.helpers import Always, run_python

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]

STUDY = """
horizon = 200
instances = 64
seeds = 8
record = 4
[policies.LinUCB]
[policies."mine:Mine"]
"""
PRETEND_CORES = "from onlinrel_jax.backend import devices; devices.usable_cores = lambda: {}"
PRETEND_OLD = "from onlinrel_jax.vetting.fingerprint import software; software()['jax'] = '0.0'"


def command(dask):
    return ["-m", "onlinrel_jax", "run", "s.toml", "--no-progress", "--scheduler", dask.address]


def test_the_command_gives_the_local_result_in_pieces_that_suit_the_worker(
    dask, tmp_path, write_policy
):
    write_policy(1)
    (tmp_path / "s.toml").write_text(STUDY.replace("200", "20000").replace("64", "128"))
    dask.add_worker(PRETEND_CORES.format(16))
    run_python(*command(dask), cwd=tmp_path)
    local = ol.Study.from_file(tmp_path / "s.toml").run(tmp_path / "local", progress=False)
    xr.testing.assert_allclose(ol.load(tmp_path / "out/result.nc"), local)
    assert len(list(tmp_path.glob("out/pieces/*/*.npz"))) == 1  # 16 cores, with a tile each.


def test_a_fit_worker_may_join_after_an_unfit_one(dask, tmp_path, write_policy):
    write_policy(1)
    (tmp_path / "s.toml").write_text(STUDY)
    dask.add_worker(PRETEND_OLD)
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *command(dask)], **options) as head:
        assert any("is left out: it has jax 0.0" in line for line in head.stderr)
        dask.add_worker()
        assert head.wait(300) == 0


def test_a_table_is_sent_once(dask, tmp_path, monkeypatch):
    sent, submit = [], distributed.Client.submit

    def spy(client, function, *arguments, **options):
        sent.extend(len(x) for x in arguments if isinstance(x, bytes))
        return submit(client, function, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", spy)
    features = np.random.default_rng(0).normal(size=(50_000, 4, 8)).astype(np.float32)
    settings = {"horizon": 50, "seeds": 24, "piece_runs": 2, "policies": {"LinUCB": {}}}
    table = {"kind": "ArrayBandit", "features": features, "rewards": features[..., 0]}
    study = ol.Study(settings | {"environment": table, "sweep": {"root_seed": [0, 1]}})
    dask.add_worker()
    remote = study.run(tmp_path / "remote", client=dask.address, progress=False)
    xr.testing.assert_equal(remote, study.run(tmp_path / "local", progress=False))
    assert features.nbytes < sum(sent) < 1.5 * features.nbytes


def test_equinox_travels_by_name_wherever_it_is_installed(monkeypatch):
    monkeypatch.setattr("site.getsitepackages", list)
    cell = types.SimpleNamespace(environment=None, policies={"mine": Always()}, metrics={})
    payload, _ = pickled(types.SimpleNamespace(request=cell))
    assert b"_ModuleMeta" in payload
    assert equinox.__file__.removesuffix("__init__.py").encode() not in payload
