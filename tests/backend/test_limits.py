import sys

import pytest

from onlinrel_jax.backend import limits
from tests.helpers import run_python

VERSION_2 = {
    "membership": "0::/job/step",
    "job/memory.max": "9000",
    "job/memory.current": "5000",
    "job/memory.stat": "anon 4000\nactive_file 300\ninactive_file 700",
    "job/step/memory.max": "max",
}
THROTTLED = VERSION_2 | {"job/memory.max": "20000", "job/memory.high": "9000"}
VERSION_1_IN_A_CONTAINER = {
    "membership": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
    "memory/memory.limit_in_bytes": "9000",
    "memory/memory.usage_in_bytes": "5000",
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 1000",
}


@pytest.mark.parametrize("files", [VERSION_2, THROTTLED, VERSION_1_IN_A_CONTAINER])
def test_a_control_group_limits_memory(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    assert limits.free_memory() == 5000


def test_a_user_can_leave_cores_to_others(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert limits.usable_cores() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
@pytest.mark.slow
def test_a_request_past_ulimit_is_refused():
    script = """
import jax, psutil, onlinrel_jax as ol
jax.devices()
process = psutil.Process()
process.rlimit(psutil.RLIMIT_AS, [process.memory_info().vms + 10**9] * 2)
ol.simulate(ol.Uniform(), ol.LinearBandit(), 1000, instances=400_000)
"""
    assert "SettingError: 400,000 runs" in run_python("-c", script, check=False).stderr
