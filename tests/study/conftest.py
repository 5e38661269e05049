import contextlib
import json
import subprocess
import sys

import distributed
import psutil
import pytest

import onlinrel_jax as ol


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a small study with some changes, without drawing it."""
    monkeypatch.setattr("onlinrel_jax.study.study.report", lambda *arguments: None)

    def run(out="out", client=None, **changes):
        settings = {
            "horizon": 20,
            "instances": 3,
            "seeds": 5,
            "record": 4,
            "piece_runs": 4,
            "environment": {"dim": 2, "arms": 3},
            "policies": {"LinUCB": {}},
        }
        study = ol.Study(settings | changes, folder=tmp_path)
        return study.run(tmp_path / out, client=client, progress=False)

    return run


@pytest.fixture
def write_policy(tmp_path):
    """Writes a user's module, as if before a new process. Its policy always plays one arm."""

    def write(arm, comment=""):
        (tmp_path / "mine.py").write_text(f"""{comment}
import equinox as eqx
import onlinrel_jax as ol

def favourite():
    return {arm}

class Played(ol.SumMetric):
    def gain(self, step): return step.choice.arm

class Mine(ol.Policy):
    weight: float = 1.0
    window: int = eqx.field(static=True, default=1)

    def init(self, problem, key): return None
    def select(self, state, offer, key):
        return ol.Choice(favourite() * len([None] * self.window) * (self.weight > 0))
    def update(self, state, feedback): return None
""")
        sys.modules.pop("mine", None)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)  # Python dates it to the second.
        yield write
    sys.modules.pop("mine", None)


class Dask:
    """`dask scheduler` and `dask worker`, as processes of their own on loopback."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        file = folder / "scheduler.json"
        self.start("scheduler", "--port", "0", "--scheduler-file", file)
        with distributed.Client(scheduler_file=str(file), set_as_default=False, timeout=60):
            self.address = json.loads(file.read_text())["address"]

    def start(self, *arguments):
        on_loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-m", "dask", *map(str, arguments), *on_loopback]
        self.processes.append(subprocess.Popen(command, cwd=self.folder))

    def add_worker(self, preload="pass", *flags, nanny=False):
        flags += "--nthreads", 1, "--nanny" if nanny else "--no-nanny"
        self.start("worker", self.address, *flags, "--preload", preload + " ")

    def client(self):
        return distributed.Client(self.address, set_as_default=False)


@pytest.fixture
def dask(tmp_path_factory):
    dask = Dask(tmp_path_factory.mktemp("dask"))
    yield dask
    for process in dask.processes:
        if process.poll() is None:
            own = psutil.Process(process.pid)
            for member in [own, *own.children(recursive=True)]:  # A nanny's worker.
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()
