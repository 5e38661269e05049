import numpy as np
import pandas as pd
import pytest

import onlinrel_jax as ol
from onlinrel_jax.cli.main import main


@pytest.mark.slow
def test_it_compares_policies_on_a_file(tmp_path, capsys):
    x = np.random.default_rng(0).normal(size=300)
    pd.DataFrame({"x": x, "id": range(300), "y": x > 0}).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    assert main(["evaluate", str(path), "--label=y", "--drop=id", f"--out={tmp_path}"]) == 0
    assert "300 rows, 2 features, 2 classes (False, True)" in capsys.readouterr().out
    mistakes = pd.read_csv(tmp_path / "summary.csv", index_col=0)["mean"]
    assert (mistakes.drop("Uniform") < mistakes["Uniform"] / 2).all()


def test_a_missing_file_is_one_line(tmp_path, capsys):
    assert main(["evaluate", str(tmp_path / "none.csv"), "--label", "-1"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "No such file" in line


@pytest.mark.slow
def test_it_judges_policies_and_an_agent_on_a_log(tmp_path, capsys):
    generator = np.random.default_rng(0)
    x, arm = generator.choice([-1, 1], (2, 2000))
    pd.DataFrame({"x": x, "a": arm, "r": 1 * (x == arm), "p": 0.5}).to_csv(
        path := tmp_path / "log.csv"
    )
    ol.Agent(ol.Uniform(), 1, 2, 10).save(agent := tmp_path / "agent.nc")
    flags = (
        "--arm a --reward r --propensity p --arms -1 1 --features x --policies Greedy --samples 1"
    )
    raw = [f"--no-{step}" for step in ("standardize", "intercept", "normalize")]
    words = ["evaluate", str(path), *flags.split(), *raw, f"--agents={agent}", f"--out={tmp_path}"]
    assert main(words) == 0
    values = pd.read_csv(tmp_path / "values.csv").query("estimator == 'snips'")
    assert values["mean"].tolist() == pytest.approx([(x == arm).mean(), 1, (x == arm).mean()])
    assert "Gain over the log's own policy" in capsys.readouterr().out
    assert (tmp_path / "differences.png").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label y --clip 5", "--clip is for a log"),
        ("--arm a --drop x", "--drop is for a labelled table"),
        ("--arm a --horizon 5", "--horizon is for a labelled table"),
    ],
)
def test_a_flag_that_would_be_passed_over_is_refused(flags, message, capsys):
    assert main(["evaluate", "none.csv", *flags.split()]) == 2
    assert message in capsys.readouterr().err
