import numpy as np
import pandas as pd
import pytest

import onlinrel_jax as ol
from onlinrel_jax.cli import reproduce
from onlinrel_jax.cli.main import main
from onlinrel_jax.papers.reproduction import Case, Entry, Value
from onlinrel_jax.papers.reproductions import REPRODUCTIONS
from tests.helpers import assert_within_errors, result_of

# The runs, and the largest error as a share of the value, so that agreement means something.
SIZES = {
    "figure2": (256, 0.04),
    "russo-van-roy": (400, 0.04),
    "russac": (32, 0.04),
    "ids": (512, 0.06),
    "bernoulli": (4000, 0.04),
    "exploration-free": (512, 0.08),
    "lingape": (16, 0.12),
    "gamification": (1000, 0.04),
    "rarely-switching": (64, 0.04),
    "logistic": (128, 0.2),
    "cascade": (16, 0.05),
    "longest-path": (48, 0.2),
    "unit-ball": (256, 0.02),
}
OF_TRIALS = {"z-test": 4, "adaptive-weights": 36}  # How many values each has.


@pytest.mark.slow
@pytest.mark.parametrize("name", [x for x in REPRODUCTIONS if x not in OF_TRIALS])
def test_it_agrees_with_an_independent_program(name, tmp_path, capsys):
    instances, largest_error = SIZES[name]
    assert main(["reproduce", name, f"--instances={instances}", f"--out={tmp_path}"]) == 0
    table = pd.read_csv(tmp_path / f"{name}.csv")
    other, other_se = (table[f"independent{x}"].fillna(table[f"published{x}"]) for x in ("", "_se"))
    error = np.hypot(table["se"], other_se)
    assert (abs(table["measured"] - other) < 3 * error).all()
    assert (error < largest_error * table["measured"]).all()
    words = capsys.readouterr().out.split()
    printed = pd.to_numeric(pd.Series(words), errors="coerce")
    assert all(np.isclose(printed, x, rtol=2e-3).any() for x in table["measured"])
    assert (tmp_path / f"{name}.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", OF_TRIALS)
def test_trials_agree_with_an_independent_program(name, tmp_path, capsys):
    assert main(["reproduce", name, "--instances=5000", f"--out={tmp_path}"]) == 0
    table, printed = pd.read_csv(tmp_path / f"{name}.csv"), capsys.readouterr().out
    assert len(table) == OF_TRIALS[name]
    error = np.hypot(table["se"], table["independent_se"])
    assert (abs(table["measured"] - table["independent"]) < 3 * error).all()
    assert (error < 0.008).all()
    assert all(f"{x:.3f} ±" in printed for x in table["measured"])
    assert (tmp_path / f"{name}.png").exists()


@pytest.mark.slow
def test_rarely_switching_has_the_published_number_of_batches():
    result = REPRODUCTIONS["rarely-switching"]().cases[0].run(instances=64, traces="batches")
    assert_within_errors(result["batches"].values[0, :, 0, -1], 36.1, expected_se=0.1)


@pytest.mark.slow
def test_all_gives_one_table(tmp_path, capsys, monkeypatch):
    two = {name: REPRODUCTIONS[name] for name in ("bernoulli", "rarely-switching")}
    monkeypatch.setattr(reproduce, "REPRODUCTIONS", two)
    assert main(["reproduce", "--all", "--instances=64", f"--out={tmp_path}"]) == 0
    assert "6 of 7 published values agree" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "all.csv")["agrees"].tolist() == ["yes"] * 6 + ["no"]
    assert (tmp_path / "rarely-switching" / "d=3" / "result.nc").exists()


@pytest.mark.parametrize(
    ("published", "verdict"),
    [
        (Value(104, 1), "yes"),
        (Value(104.5, 1), "no"),
        (Value(105), "yes"),
        (Value(106), "no"),
        (Value(), "unknown"),
    ],
)
def test_the_verdict_on_100_with_an_error_of_1(published, verdict):
    case = Case(ol.LinearBandit(), 1, 2, {"A": Entry(ol.Uniform(), published, Value())})
    assert case.table(result_of(np.reshape([99, 101], (1, 2, 1, 1))))["agrees"].item() == verdict


@pytest.mark.parametrize("words", [[], ["russac", "--all"]])
def test_it_needs_one_name_or_all(words, capsys):
    assert main(["reproduce", *words]) == 2
    assert "either --all or one name" in capsys.readouterr().err
