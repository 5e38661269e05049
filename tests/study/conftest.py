import sys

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
