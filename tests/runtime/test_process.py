"""What only a process of its own can show."""

import os
import signal
import subprocess
import sys

import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import run_python, simulate

pytestmark = pytest.mark.slow


def test_import_and_help_start_no_back_end_and_change_no_setting():
    script = """
import jax, matplotlib
before = dict(jax.config.values), dict(dict.items(matplotlib.rcParams))
from onlinrel_jax.cli.main import main
try:
    main(["figure2", "--help"])
finally:
    assert before[0].items() <= jax.config.values.items()
    assert before[1] == dict(dict.items(matplotlib.rcParams))
"""
    # Starting a back end would fail on this platform.
    done = run_python("-c", script, env=os.environ | {"JAX_PLATFORMS": "none"})
    assert "--noise-sd" in done.stdout


def test_several_devices_give_the_result_of_one(tmp_path):
    script = f"""
import onlinrel_jax as ol
result = ol.simulate(ol.LinRel(), ol.LinearBandit(), 50, seeds=21, tile=4)
ol.save(result, {str(tmp_path / "devices.nc")!r})
"""
    run_python("-c", script, env=os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"})
    spread = ol.load(tmp_path / "devices.nc")
    assert spread.attrs["workers"] == 3
    alone = simulate(ol.LinRel(), ol.LinearBandit(), 50, seeds=21, tile=4)
    xr.testing.assert_allclose(spread, alone)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_run_that_would_take_days():
    script = """
import signal, onlinrel_jax as ol
signal.signal(signal.SIGINT, signal.default_int_handler)
ol.simulate(ol.OnLinRel(), ol.LinearBandit(), 10**9, seeds=1024, dtype="float64")
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        try:
            shown = b""
            while b"M/" not in shown:  # The bar has counted a million rounds.
                shown += (more := process.stderr.read1())
                assert more, shown
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
