import pandas as pd
import pytest

from onlinrel_jax.cli.main import main

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "instances", "independent"),
    [("russo-van-roy", 400, [96.7, 194.8, 335.7]), ("russac", 32, [4162, 736, 1019])],
)
def test_it_agrees_with_an_independent_program(name, instances, independent, tmp_path, capsys):
    assert main(["reproduce", name, f"--instances={instances}", f"--out={tmp_path}"]) == 0
    table = pd.read_csv(tmp_path / f"{name}.csv")
    error = (table["se"] ** 2 + table["independent_se"] ** 2) ** 0.5
    assert (abs(table["measured"] - independent) < 3 * error).all()
    assert (error < 0.04 * table["measured"]).all()
    printed = capsys.readouterr().out
    assert all(f"{x:.1f}" in printed for x in table["measured"])
    assert (tmp_path / f"{name}.png").exists()
