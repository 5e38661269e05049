import json

import pandas as pd
import pytest

import onlinrel_jax as ol
from onlinrel_jax.cli.main import main
from tests.helpers import run_python


@pytest.mark.slow
def test_every_flag_reaches_the_result(tmp_path):
    flags = """--dim 3 --arms 4 --horizon 1e2 --delta 0.2 --features cube --fixed-arms
        --theta positive --theta-scale 2 --noise student --noise-df 4 --noise-sd 0.1 --explore ucb
        --residual --width-scale 0.5 --instances 3 --seeds 2 --root-seed 9 --record 10
        --dtype float64 --band quantile --level 0.8 --metric reward --no-progress"""
    done = run_python("-m", "onlinrel_jax", "figure2", "--out", "a b", *flags.split(), cwd=tmp_path)
    out = tmp_path / "a b"
    files = {"figure2.png", "figure2.pdf", "result.nc", "summary.csv"}
    assert {path.name for path in out.iterdir()} == files
    assert done.stderr == ""
    for text in [
        "80% quantile band",
        "K = 4 fixed arms",
        "(sd 0.1)",
        "highest ucb",
        "Compile time",
    ]:
        assert text in done.stdout

    result = ol.load(out / "result.nc")
    assert dict(result.sizes) == {"policy": 3, "instance": 3, "seed": 2, "round": 10}
    assert [result.attrs[name] for name in ("horizon", "root_seed", "dtype")] == [100, 9, "float64"]
    flagged = {"dim": 3, "arms": 4, "features": "cube", "fixed_arms": True, "theta": "positive"}
    flagged |= {"theta_scale": 2, "noise": "student", "noise_df": 4, "noise_sd": 0.1}
    assert flagged.items() <= json.loads(result.attrs["environment"]).items()
    shared = {"delta": 0.2, "width_scale": 0.5}
    assert json.loads(result.attrs["policies"]) == {
        "LinRel": {"kind": "LinRel", **shared},
        "OnLinRel": {"kind": "OnLinRel", "residual": True, **shared},
        "SupLinRel": {"kind": "SupLinRel", "explore": "ucb", **shared},
    }
    summary = ol.summarize(result, 0.8, kind="quantile", metric="reward")
    pd.testing.assert_frame_equal(pd.read_csv(out / "summary.csv", index_col="policy"), summary)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--delta 1.5", "delta"),
        ("--arms 0", "arms"),
        ("--horizon ten", "--horizon"),
        ("--level 95", "level"),
        ("--noise-variance -1", "--noise-variance"),
        ("--noise-sd nan", "noise_sd"),
        ("--noise-sd 1 --noise-variance 1", "not allowed with"),
        ("--instances 1e9", "TB"),
        ("--alpha 1", "--alpha"),
        ("--out file/inside", "cannot write"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(flags, named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    assert main(["figure2", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line
