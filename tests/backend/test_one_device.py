"""With `device="cpu"`, nothing is put on JAX's default device. Here that is an absent GPU."""

import jax
import jax.numpy as jnp
import pytest

import onlinrel_jax as ol
from onlinrel_jax.cli.main import main
from tests.helpers import simulate

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU"),
    pytest.mark.filterwarnings("ignore::UserWarning"),  # So few rounds settle nothing.
]

CPU = {"device": "cpu", "progress": False}
SEARCH = {"steps": 2, "pairs": 2, "held_out": 4} | CPU
STUDY = """
horizon = 10
instances = 4
[policies.LinUCB]
[sweep]
"policies.LinUCB.alpha" = [0.5, 1]
[pick_best]
instances = 4
"""


@pytest.fixture(autouse=True)
def absent_default():
    jax.config.update("jax_default_device", "gpu")  # For every thread.
    try:
        with pytest.raises(RuntimeError, match="gpu"):
            jnp.zeros(1)
        yield
    finally:
        jax.config.update("jax_default_device", None)


def resumed(*problem):
    part = simulate(*problem, until=5, keep_states=True, device="cpu")
    return simulate(*problem, resume=part, device="cpu")


CALLS = {
    "resume": resumed,
    "timed": lambda *problem: ol.simulate(*problem, timed=True, **CPU),
    "tune": lambda *problem: ol.tune(*problem, "alpha", instances=4, **SEARCH).result,
    "worst_case": lambda *problem: ol.worst_case(*problem, instances=4, **SEARCH).result,
    "pick_best": lambda _, *problem: (
        ol.pick_best(ol.grid(ol.LinUCB, alpha=[1, 2]), *problem, instances=4, **CPU).result
    ),
    "inspect_run": lambda *problem: ol.inspect_run(*problem, device="cpu"),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_keeps_to_the_cpu(name):
    assert CALLS[name](ol.LinUCB(), ol.LinearBandit(), 10)["regret"].max() > 0


def test_estimate_c_keeps_to_the_cpu():
    assert 0 < ol.estimate_c(ol.LinUCB(), ol.LinearBandit(), 10, instances=4, **CPU).c < 1


@pytest.mark.parametrize("flags", ["", "--dry-run", "--dry-run --scheduler 127.0.0.1:0"])
def test_a_study_keeps_to_the_cpu(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(STUDY)
    assert main(["run", "s.toml", "--device", "cpu", *flags.split()]) == 0
