"""Real processes that are killed, share a folder or run out of disk."""

import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import run_python

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits"),
]


def study_file(folder, policies, top):
    tables = "".join(f"[policies.{name}]\n" for name in policies)
    environment = '[environment]\ndim = 2\narms = 3\nnoise = "bernoulli"\nlink = "logistic"'
    (path := folder / "study.toml").write_text(f"{top}\n{environment}\n{tables}")
    return path


def start(study, out):
    command = [sys.executable, "-m", "onlinrel_jax", "run", study, "--out", out, "--no-progress"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def pieces(out):
    return list(out.glob("pieces/*/[!.]*.npz"))


def test_a_study_survives_kills(tmp_path):
    names = ["OnLinRel", "SupLinRel", "LangevinTS", "SlidingWindowLinUCB", "BetaTS", "Uniform"]
    study = study_file(tmp_path, names, "horizon = 3000\ninstances = 60\nseeds = 4\npiece_runs = 4")
    out = tmp_path / "out"
    for enough, pause in [(1, 0), (20, 0.013)]:
        with start(study, out) as process:
            while len(pieces(out)) < enough:
                assert process.poll() is None
                time.sleep(0.002)
            time.sleep(pause)
            process.kill()
    stored = len(pieces(out))
    assert 20 <= stored < 60

    resumed = ol.Study.from_file(study).run(out, progress=False)
    assert resumed.attrs["new_runs"] == (60 - stored) * 4 * len(names)
    unbroken = ol.Study.from_file(study).run(tmp_path / "unbroken", progress=False)
    xr.testing.assert_equal(resumed, unbroken)


def test_two_processes_share_a_folder(tmp_path):
    study = study_file(tmp_path, ["LinUCB"], "horizon = 1000\nseeds = 400\npiece_runs = 4")
    out = tmp_path / "out"
    with start(study, out) as first, start(study, out) as second:
        assert (first.wait(), second.wait()) == (0, 0)
    assert ol.Study.from_file(study).cost(out).new_runs == 0
    alone = ol.Study.from_file(study).run(tmp_path / "alone", progress=False)
    xr.testing.assert_equal(ol.load(out / "result.nc"), alone)


def test_a_write_that_fails_loses_nothing(tmp_path):
    out = tmp_path / "out"
    top = "horizon = 200\npiece_runs = 4\nseeds = "
    earlier = ol.Study.from_file(study_file(tmp_path, ["LinUCB"], top + "4")).run(
        out, progress=False
    )
    study = study_file(tmp_path, ["LinUCB"], top + "100")

    def run_with_room_for(size):
        script = f"""
import resource, sys
from onlinrel_jax.cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
sys.exit(main(["run", {str(study)!r}, "--out", {str(out)!r}, "--no-progress"]))
"""
        done = run_python("-B", "-c", script, check=False)
        (line,) = done.stderr.splitlines()
        assert (done.returncode, "File too large" in line) == (1, True)
        xr.testing.assert_equal(ol.load(out / "result.nc"), earlier)
        assert not list(out.rglob(".*.partial.*"))
        return ol.Study.from_file(study).cost(out).new_runs

    assert run_with_room_for(10_000) == 96  # No piece fits.
    assert run_with_room_for(100_000) == 0  # The pieces fit, and the result does not.


def test_a_disk_without_room_is_refused_before_any_work(run, monkeypatch, compilations):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(ol.SettingError, match=r"1.0 kB free, and the study needs 2.9 kB"):
        run()
    assert not compilations
